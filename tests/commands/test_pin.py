"""`pin` writes checks for what never varied, and those checks then block."""

import itertools
import json

import pytest
import yaml

from agenteval.stats.pinning import CHOOSING, CONFIRMING
from tests.harness.upstream import Raw, calls, script

TOOLS = """\
def lookup(order: str, note: str = ""):
    "Find an order."
    return {"late": True}

def credit(state, amount: float):
    "Give credit."
    state["credit"] = amount
    return {}

def cancel(order: str):
    "Cancel an order."
    return {}
"""
REPORTS = """\
def answer(message):
    calls = [{"name": "lookup", "arguments": {"order": "A-1"}}] if %s else []
    return {"output": "Done.", "trajectory": calls}
"""
LOOKS_UP = {"evaluation": {"trajectory": {"calls": [{"tool": "lookup", "args": {"order": "A-1"}}]}}}


@pytest.fixture
def shop(project, upstream):
    """The model words a note anew in each trial, and gives credit only while the prompt is "good"."""
    notes = itertools.count()

    def reply(body):
        wanted = [("lookup", {"order": "A-1", "note": f"n{next(notes)}"})]
        if body["messages"][0]["content"] == "good":
            wanted.append(("credit", {"amount": 5}))
        return script(calls(*wanted), '{"done": true}')(body)

    upstream.reply = reply
    project.write("tasks/_support/tools.py", TOOLS)
    project.write("tasks/_defaults.yaml", {"tools": ["lookup", "credit", "cancel"], "state": {"credit": 0, "n": 1}})
    project.write("questions.txt", "Where is A-1?\n")
    project.commit()
    return project


@pytest.fixture
def reporter(project):
    """An agent with no model, which reports one call."""
    project.write("agent.py", REPORTS % True)
    return project


def test_pinned_inputs_block_a_dropped_tool_and_a_second_pin_changes_nothing(shop, upstream):
    plan = shop.json("pin", "--inputs", "questions.txt", "--dry-run").json
    assert (plan["sides"][0]["to_run"], upstream.requests) == (CHOOSING + CONFIRMING, [])
    head = shop.git("rev-parse", "HEAD")
    assert "agenteval pin --inputs questions.txt" in shop.cli("diff", "HEAD", "--inputs", "questions.txt").out
    done = shop.cli("pin", "--inputs", "questions.txt")
    assert done.code == 0 and "commit the tasks on their own" in done.out, done
    [file] = (shop.path / "tasks/inputs").iterdir()
    written = file.read_text()
    assert "# Pinned by `agenteval pin`" in written and shop.git("rev-parse", "HEAD") == head
    assert yaml.safe_load(written) == {
        "id": file.stem,
        "description": "Where is A-1?",
        "expected": {"credit": 5},
        "evaluation": {
            "trajectory": {
                "calls": [{"tool": "lookup", "args": {"order": "A-1"}}, {"tool": "credit", "args": {"amount": 5}}],
                "forbidden_tools": ["cancel"],
                "max_calls": {"credit": 1},
            },
            "json": {"schema": {"type": "object", "required": ["done"], "properties": {"done": {"type": "boolean"}}}},
        },
    }
    again = shop.cli("pin", "--inputs", "questions.txt")
    assert (again.code, file.read_text()) == (0, written) and "Nothing to pin" in again.out
    assert shop.json("pin", file.stem).statuses == {file.stem: "has_checks"}

    shop.branch()
    assert shop.cli("diff").code == 0
    shop.write("prompt.txt", "stingy")
    for flags in ([], ["--inputs", "questions.txt"]):
        blocked = shop.json("diff", *flags)
        assert (blocked.code, blocked.statuses) == (1, {file.stem: "regressed"})


def test_rows_are_pinned_beside_their_sheet_and_block(reporter):
    sheet = reporter.write("tasks/faq/q.csv", b"\xef\xbb\xbfQuestion\r\nWhere?\r\n")
    template = reporter.write("tasks/faq/q.yaml", 'dataset: q.csv\ndescription: "{{ question }}"\n')
    assert list(reporter.json("pin").statuses.values()) == ["pinned"]
    sheet.write_bytes(sheet.read_bytes() + b"When?\r\n")
    before = sheet.read_bytes(), template.read_bytes()
    assert [task["path"] for task in reporter.json("pin").tasks.values()] == ["tasks/faq/q.pinned.yaml"]
    assert (sheet.read_bytes(), template.read_bytes()) == before
    reporter.branch()
    reporter.write("agent.py", REPORTS % "message == 'When?'")
    done = reporter.json("diff")
    assert (done.code, sorted(done.statuses.values())) == (1, ["regressed", "unchanged"])
    sheet.write_bytes(b"Question\nWhere to?\nWhen?\n")
    reworded = reporter.cli("run")
    assert reworded.code == 2 and "so these checks never run" in reworded.err


def test_a_task_that_others_share_is_left_alone_and_its_neighbour_is_pinned(reporter):
    text = "- &first\n  id: a\n  description: Hi  # why\n- <<: *first\n  id: b\n"
    file = reporter.write("tasks/core/all.yaml", text + "- <<: *first\n  id: c\n")
    reporter.configure(run={"sets": ["other"]})
    done = reporter.json("pin", "a", "b")
    assert (done.code, done.statuses) == (4, {"a": "not_written", "b": "pinned"})
    assert "anchor" in done.tasks["a"]["reason"] and "pinned-set-not-run" in done.codes
    assert file.read_text().startswith(text)
    assert [task.get("evaluation") for task in yaml.safe_load(file.read_text())] == [None, LOOKS_UP["evaluation"], None]


def test_plain_answers_have_nothing_steady_and_cost_only_the_first_trials(project):
    assert "`pin` or `coverage` with `--inputs" in project.cli("pin").err
    project.task("a")
    done = project.json("pin")
    assert (done.code, done.statuses, done.json["usage"]["trials"]) == (0, {"a": "nothing_steady"}, CHOOSING)
    assert project.cli("pin").out.endswith("Nothing was pinned, so no task gained a check.\n")


@pytest.mark.parametrize(("answer", "advised"), [("[1] Go in May.", False), ('{"month": "May"}', True)])
def test_a_diff_advises_pin_only_where_it_can_find_something(project, answer, advised):
    project.write("agent.py", f"def answer(message): return {answer!r}\n")
    project.task("a")
    project.commit()
    done = project.cli("diff", "HEAD")
    assert (done.code, "agenteval pin" in done.out) == (0, advised)


@pytest.mark.parametrize("fault", ["crash", "outage", "cap", "inherited check"])
def test_a_trial_that_went_wrong_pins_nothing(shop, upstream, fault):
    flags = ["--max-calls", 9] if fault == "cap" else []
    if fault == "crash":
        shop.write("agent.py", "def answer(message): raise ValueError('broken')\n")
    elif fault == "outage":
        upstream.reply = lambda body: Raw({"error": {"message": "no such key"}}, 401)
    elif fault == "inherited check":
        shop.write("tasks/inputs/_defaults.yaml", {"evaluation": {"must_contain": ["sorry"]}})
    done = shop.json("pin", "--inputs", "questions.txt", *flags)
    assert (done.code, list(done.statuses.values())) == (4, ["error"])
    assert not list(shop.path.glob("tasks/inputs/input_*"))


def test_keys_and_redacted_values_are_not_written(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "kq81-zzv-plum-77x")
    project.configure(redact=[{"field": "name"}, {"field": "pin", "action": "hash"}])
    arguments = {"order": "A-1", "name": "Quill", "who": "Quill", "pin": 1234, "with": "kq81-zzv-plum-77x"}
    reply = {"output": '{"pin": 1234}', "trajectory": [{"name": "lookup", "arguments": arguments}]}
    project.write("agent.py", f"def answer(message): return {json.dumps(reply)}\n")
    project.write("questions.txt", "Hello\nMy key is kq81-zzv-plum-77x\n")
    done = project.json("pin", "--inputs", "questions.txt")
    assert sorted(done.statuses.values()) == ["not_written", "pinned"] and "plum" not in done.out
    [file] = project.path.glob("tasks/inputs/*")
    shape = {"json": {"schema": {"type": "object", "required": ["pin"]}}}
    assert yaml.safe_load(file.read_text())["evaluation"] == LOOKS_UP["evaluation"] | shape
    assert project.only_trial()["passed"]
