import re

import pytest
import yaml

from agenteval.gateway.misses import RequestDifference
from agenteval.gateway.requests import Masks

ONE_PAIR = {"gate": {"method": "delta"}}
STAMPED = """\
import datetime
from llm import ask
def answer(message):
    return ask(f"{open('prompt.txt').read()} pat@example.com Now: {datetime.datetime.now().isoformat(timespec='%s')}")
"""
OWN_ADDRESS = """\
import os, llm
def OpenAI(base_url): os.environ.update(OPENAI_BASE_URL=base_url)
def answer(message):
    OpenAI(
        base_url="%s")
    return llm.ask("good")
"""


@pytest.fixture
def one(project):
    project.task("kind", "good")
    project.configure(**ONE_PAIR)
    return project


def suggested(text):
    return yaml.safe_load(re.search(r"`(cache: .*?)`", text)[1])


def test_the_diff_shows_a_timestamp_redacted_and_its_fix_works(one, upstream):
    upstream.reply = lambda body: "good"
    redact = [{"pattern": r"pat@example\.com"}]
    one.configure(redact=redact, **ONE_PAIR)
    one.write("agent.py", STAMPED % "microseconds")
    one.branch()
    one.write("unrelated.py", "")
    done = one.cli("diff")
    assert done.code == 0 and "model call 1 first differs at prompt.0.content" in done.err
    assert "example" not in done.err and ".com" not in done.err
    one.configure(redact=redact, **suggested(done.err), **ONE_PAIR)
    one.commit()
    one.write("other.py", "")
    done = one.json("diff", "HEAD")
    assert (done.code, done.json["usage"]["model_calls"], done.json["notices"]) == (0, 1, [])


def test_check_sees_whole_seconds_and_pays_once(one, upstream):
    one.task("kind", "good", as_written=["input.message"])
    one.write("agent.py", STAMPED % "seconds")
    done = one.cli("check")
    assert (done.code, len(upstream.requests)) == (0, 1)
    assert re.search("skipped +a second run is replayed +its requests vary", done.out)
    one.configure(**suggested(done.err))
    upstream.reply = lambda body: "good"
    done = one.cli("check")
    assert re.search("ok +a second run is replayed", done.out) and "defeats" not in done.err


def test_check_sees_an_id_drawn_at_import(one):
    one.write(
        "agent.py", "import uuid, llm\nID = str(uuid.uuid4())\ndef answer(m): return llm.chat([], user=ID)['content']"
    )
    assert "first differs at user" in one.cli("check").err


@pytest.mark.parametrize(("ignore", "code"), [([], 0), ([r"\d\d:\d\d:\d\d"], 4)])
def test_an_edited_time_is_no_timestamp_and_must_not_be_masked(one, ignore, code):
    one.configure(cache={"ignore": ignore}, **ONE_PAIR)
    one.write("prompt.txt", "good until 17:00:00")
    one.branch()
    one.write("prompt.txt", "good until 18:00:00")
    done = one.json("diff")
    assert (done.code, done.json["notices"], "cache.ignore hides an edit" in done.reasons) == (code, [], bool(code))


def test_a_reply_that_repeats_an_ignored_id_is_not_replayed(one):
    one.configure(cache={"ignore": "ticket [0-9a-f]{32}"})
    agent = (
        "import uuid, llm\ndef answer(m):\n  id = uuid.uuid4().hex\n  return 'good' * (id in llm.ask('ticket ' + id))"
    )
    one.write("agent.py", agent)
    one.cli("run")
    one.write("unrelated.py", "")
    assert one.only_trial()["passed"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("at 2030-01-01T10:00:00.1Z.", "at 2030-01-02T11:00:00.25Z."),
        ('{"id": "0b0e4a52-1c1d-4f57-9c3a-5d5e6f708192"}', '{"id": "1b0e4a52-1c1d-4f57-9c3a-5d5e6f708193"}'),
        ("Fri 9:00:01, run_1234567890123456", "Fri 10:00:02, run_1234567890abcdef"),
        ("1798229513.25", "1798229514.5"),
    ],
)
def test_the_suggested_patterns_make_two_requests_one(before, after):
    masks = Masks(list(RequestDifference("", before, after).patterns(str)))
    assert masks.canonical(before) == masks.canonical(after) != masks.canonical(after + " edited")


def test_a_client_that_the_hook_does_not_reach_is_listed(one, upstream):
    one.write("agent.py", OWN_ADDRESS % upstream.url)
    assert f"{upstream.url.split('/')[2]} (live)" in one.cli("check").out
    assert "settings (model) were not applied" in one.json("run", "--model", "big").reasons


@pytest.mark.parametrize("base_too", [False, True])
def test_a_limit_on_tokens_is_not_met_by_calls_that_go_unseen(one, upstream, base_too):
    one.configure(gate={"method": "delta", "max_increase": {"tokens": 0.5}})
    if base_too:
        one.write("agent.py", OWN_ADDRESS % upstream.url)
    one.branch()
    one.write("agent.py", OWN_ADDRESS % upstream.url + "# edited")
    done = one.json("diff")
    assert done.code == 4 and "gate.max_increase.tokens could not be checked" in done.reasons


def test_limits_that_a_bypass_blinds_are_not_ok_but_its_fix_is(one, upstream):
    one.task("kind", evaluation={"trajectory": {"forbidden_tools": ["refund"]}}, as_written=["refund"])
    sound = "import llm\ndef answer(m): return llm.ask(m)"
    one.write("agent.py", sound)
    one.branch()
    one.write("agent.py", OWN_ADDRESS % upstream.url)
    done = one.json("diff")
    assert done.code == 4 and "limits on tool calls or tokens in kind could not be checked" in done.reasons
    one.commit()
    one.write("agent.py", sound)
    mended = one.json("diff", "HEAD")
    assert mended.code == 0 and "base-calls-unseen" in mended.codes


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("**more}", "'extra': {'run': os.urandom(8).hex()}}", "differs in extra.run"),
        ('"Content-Type"', '"X-Run": os.urandom(8).hex(), "Content-Type"', "differs in the header x-run"),
    ],
)
def test_a_field_that_no_trace_keeps_is_named(one, old, new, named):
    one.write("llm.py", (one.path / "llm.py").read_text().replace(old, new))
    one.write("agent.py", "import llm, os\ndef answer(m): return llm.ask('good ' + os.environ['HOME'])")
    assert named in one.cli("check").err
