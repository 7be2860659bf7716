import json
import sys

import pytest
from pydantic import ValidationError

from agenteval.core.trace.secrets import Secrets
from agenteval.core.url_patterns import url_fits
from agenteval.gateway.external_requests import ExternalRequest
from agenteval.gateway.requests import Masks
from agenteval.suite.config.agent import AgentConfig
from agenteval.suite.library.task import HttpReply
from tests.harness.outside import CLIENTS, TOUR, take_the_tour
from tests.harness.upstream import Raw

AGENT = """\
import os, urllib.request
def get(path, body=None, **headers):
    try:
        return urllib.request.urlopen(urllib.request.Request(%r + path, body, headers)).read().decode()
    except urllib.error.HTTPError as error:
        return f"HTTP {error.code}"
def answer(message):
    return %s
"""


@pytest.fixture
def calling(project, outside):
    def set_up(expression, record=True, **agent):
        project.write("agent.py", AGENT % (outside.url, expression))
        agent = {"python": "agent:answer", "record": [outside.host] if record else [], **agent}
        project.configure(agent=agent, gate={"method": "delta"}, run={"retries": 0})

    project.task("kind", "number")
    return set_up


def codes(done):
    return {finding["code"]: finding["effect"] for finding in done.json["findings"]}


def answer_in(project, *flags):
    return project.trace(project.only_trial(*flags))[-2]["text"]


@pytest.mark.parametrize(
    ("client", "agent"),
    [
        ("httpx2", {"python": "agent:answer"}),
        ("aiohttp", {"python": "agent:answer"}),
        ("urllib", {"command": [sys.executable, "agent.py"]}),
    ],
)
def test_each_client_is_recorded_answered_and_traced(project, upstream, outside, client, agent):
    project.write("agent.py", CLIENTS[client] + TOUR.format(outside=outside.url, model=upstream.url))
    take_the_tour(project, upstream, outside, agent)


def test_the_sides_share_answers_and_repeats_are_separate_samples(project, outside, calling):
    calling('get("/a") + get("/a")')
    project.branch()
    calling('get("/a") + get("/a") + ""')
    done = project.json("diff", "--trials", "2")
    sides = (done.tasks["kind"][side]["runs"][:2] for side in ("base", "head"))
    base, head = ([project.trace(trial)[-2]["text"] for trial in trials] for trials in sides)
    numbers = {part for text in base for part in text.split("}") if part}
    assert (done.code, base, len(numbers)) == (0, head, 4)


def test_a_failure_is_an_error_and_is_not_cached_unless_the_agent_gets_past_it(project, outside, calling):
    calling('"number " + get("/a")')
    outside.reply = lambda request: Raw(status=401)
    done = project.json("run")
    assert (done.code, done.tasks["kind"]["score"]) == (4, None) and "refused the agent's request" in done.reasons
    statuses = iter([503, 200])
    outside.reply = lambda request: Raw(b"number", next(statuses))
    calling('next(text for text in map(get, ["/a"] * 3) if "HTTP" not in text)')
    assert answer_in(project) == "number"
    calling('get("/a")')
    assert answer_in(project, "--offline") == "number"
    calling('"number " + get("/b")')
    assert f"a call to {outside.host} is not in the cache" in project.json("run", "--offline").reasons


def test_an_edited_http_entry_changes_the_hash_and_runs_the_trial_again(project, outside, calling):
    calling('get("/a?q=1") + get("/b")', record=False)
    hashes = {project.json("tasks").tasks["kind"]["hash"]}
    for number in (1, 2):
        project.task("kind", "number", http=[{"url": f"{outside.url}/a", "json": {"number": number}}])
        done = project.json("run")
        assert project.trace(done.tasks["kind"]["runs"][0])[-2]["text"] == f'{{"number": {number}}}HTTP 404'
        hashes.add(done.tasks["kind"]["hash"])
    assert (len(hashes), outside.received, codes(done)["http-unmatched"]) == (3, [], "note")
    project.task("kind", "number", http=[])
    assert project.json("tasks").tasks["kind"]["hash"] in hashes


def test_a_client_out_of_reach_is_refused_and_is_never_ok(project, outside, calling):
    calling(f'[__import__("socket").create_connection("{outside.host}".split(":")), "number"][1]')
    done = project.json("run")
    assert (done.code, outside.received) == (4, []) and "cannot record or answer" in done.reasons


def test_answers_that_cannot_take_effect_are_not_ok(project, outside, calling):
    project.task("kind", "number", http=[{"url": f"{outside.url}/a"}])
    for agent in ({"command": ["echo", "number"]}, {"url": f"{outside.url}/chat"}):
        project.configure(agent={**agent, "record": ["example.invalid"]})
        found = codes(project.json("run"))
        assert found["http-not-applied"] == found["record-not-applied"] == "incomplete"
    calling('str(os.system("true")) + "number"')
    project.configure(agent={"python": "agent:answer", "record": ["example.invalid"]})
    assert codes(project.json("run"))["host-not-recorded"] == "note"
    calling('"number" + get("/typo")', record=False)
    assert "/typo, and got HTTP 404" in project.json("run").reasons
    calling('"number"\nget("/a")')
    found = codes(project.json("run"))
    assert (found["http-not-applied"], found["outside-calls-live"]) == ("incomplete", "note")
    calling('"number"', record=False)
    assert codes(project.json("run"))["http-unused"] == "note"


def test_check_lists_the_hosts_and_suggests_recording_them(project, outside, calling):
    calling('get("/private-path")', record=False)
    done = project.cli("check")
    assert done.code == 0 and f"{outside.host} (live)" in done.out and f"`record: [{outside.host}]`" in done.err
    assert "private-path" not in json.dumps(project.trace(project.only_trial()))
    calling('get("/a")', record=False, direct=[outside.host])
    assert "outside-calls-live" not in codes(project.json("run"))


def key_of(path="/a", content=b"", method="POST", **headers):
    return ExternalRequest(method, "https://a.invalid", path, headers, content, Secrets()).described(Masks([])).sent


def test_what_is_in_the_key():
    form = "multipart/form-data; boundary="
    assert key_of(content=b"--x1 a", **{"content-type": form + "x1"}) == key_of(
        content=b"--x2 a", **{"content-type": form + "x2"}
    )
    assert key_of(content=b'{"api_key": "1", "q": 2}') == key_of(content=b'{"q":2,"api_key":"2"}')
    assert key_of(**{"x-rapidapi-key": "1", "cookie": "1"}) == key_of(**{"x-rapidapi-key": "2", "cookie": "2"})
    paths = ["/a", "/a?key=1", "/a?key=2", "/a?pageToken=1", "/a?pageToken=2"]
    others = [key_of(method="PUT"), key_of(accept="text/csv"), key_of(content=b"\xff"), key_of(content=b"\xfe")]
    assert len({*map(key_of, paths), *others}) == 9


@pytest.mark.parametrize(
    ("pattern", "fits"),
    [
        ("https://API.a.invalid:443/v1/s", True),
        ("https://*.a.invalid/*", True),
        ("https://api.a.invalid/v1/s?q=a b*", True),
        ("https://api.a.invalid/v1/s?q=c*", False),
        ("https://api.a.invalid/v1", False),
        ("https://a.invalid/*", False),
        ("http://api.a.invalid/*", False),
    ],
)
def test_url_patterns(pattern, fits):
    assert url_fits("https://api.a.invalid/v1/s?q=a+b&n=[1]", HttpReply(url=pattern).url) == fits


def test_hosts_as_people_type_them():
    assert AgentConfig(python="a:b", record="https://API.a.invalid:443/").record == ["api.a.invalid"]
    for wrong in ({"record": ["a.invalid/search"]}, {"record": ["*"]}, {"record": ["a.b"], "direct": ["*.b"]}):
        with pytest.raises(ValidationError):
            AgentConfig(python="a:b", **wrong)
    for wrong in ({"url": "a.invalid/x"}, {"url": "https://a.invalid*"}, {"url": "http://a", "json": 1, "text": ""}):
        with pytest.raises(ValidationError):
            HttpReply(**wrong)
