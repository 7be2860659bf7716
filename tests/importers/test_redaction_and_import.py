import json

import pytest
import yaml

from tests.harness.upstream import calls, echo, script

PRIVATE = ("pat@example.com", "4111-1111", "Rue Haute")


def test_scoring_sees_raw_values_and_nothing_outside_the_private_store_does(project, upstream):
    project.configure(redact=[{"field": "email", "action": "hash"}, {"pattern": r"\d{4}-\d{4}"}], run={"retries": 0})
    customer = {"email": PRIVATE[0], "card": PRIVATE[1], "home": {"street": PRIVATE[2]}}
    keys = {"tools": [{"name": "look", "replies": [{"result": customer}]}], "redact": [{"field": "home"}]}
    project.task("sees", *PRIVATE, **keys)
    project.task("fails", evaluation={"must_not_contain": list(PRIVATE), "human": "Fine?"}, **keys)
    project.task("crashes", "x", **keys)
    project.write(
        "agent.py",
        (project.path / "agent.py")
        .read_text()
        .replace("    return", "    assert message != 'crashes', reply\n    return"),
    )
    upstream.reply = lambda body: script(calls(("look", {})), echo(body))(body)
    outputs = [
        project.cli("baseline", "save", "-o", "out.json"),
        *(project.cli("show", name, "--full") for name in ("fails", "crashes")),
    ]
    tasks = {task["id"]: task for task in json.loads((project.path / "out.json").read_text())["tasks"]}
    assert [tasks[name]["passed"] for name in ("sees", "fails", "crashes")] == [1, 0, 0]

    written = [
        *project.path.glob(".agenteval/runs/**/*.json*"),
        project.path / "out.json",
        *project.path.glob("baselines/*"),
    ]
    public = "".join([*(done.out + done.err for done in outputs), *(path.read_text() for path in written)])
    assert not any(value in public for value in PRIVATE)
    trace = project.trace(tasks["sees"]["runs"][0])
    result = next(step["result"] for step in trace if step["type"] == "tool_call")
    assert result["card"] == result["home"] == "[redacted]" and result["email"].startswith("[hash:")
    assert result["email"] in trace[-2]["text"]


def test_a_field_called_name_hides_customers_and_not_tools(project, upstream):
    project.configure(redact=[{"field": "name"}])
    upstream.reply = script(calls(("look", {"name": "Al"})), "Also, Al is here")
    project.task(
        "kind", tools=[{"name": "look", "replies": [{}]}], evaluation={"trajectory": {"forbidden_tools": "look"}}
    )
    trial = project.only_trial()
    assert (trial["answer"], trial["failures"][0]["message"]) == (
        "Also, [redacted] is here",
        "look was called (forbidden)",
    )


def test_a_value_is_hidden_as_python_quotes_it_too(project):
    project.configure(redact=[{"field": "name"}])
    project.write("agent.py", "def answer(message, context): return f'got {context}'")
    project.task("kind", "got", input={"message": "hi", "context": {"name": 'O\'Shop "Q"'}})
    assert project.only_trial()["answer"] == "got {'name': '[redacted]'}"


CONVERSATION = [
    {"role": "system", "content": "policy"},
    {"role": "user", "content": [{"type": "text", "text": "I am pat@example.com"}]},
    calls(("find", {"email": "pat@example.com", "code": "1e3"})),
    {"role": "tool", "tool_call_id": "call_0", "content": '{"zip": "010", "note": "a\\u0085b", "ok": "no"}'},
    {"role": "assistant", "content": "Found you."},
    {"role": "user", "content": "no"},
    {"role": "assistant", "content": "Fine."},
    {"role": "user", "content": "Bye"},
]
LOGS = {
    "log.json": json.dumps(CONVERSATION).encode("utf-16"),
    "wrapped.json": json.dumps({"data": [{"messages": CONVERSATION}]}, indent=1).encode("utf-8-sig"),
    "log.jsonl": f"{json.dumps({'messages': CONVERSATION})}\r\n\r\n{json.dumps({'traj': CONVERSATION})}".encode(),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log_becomes_a_redacted_draft_that_replays(project, name):
    assert "Wrote 1 draft task" in project.cli("import", project.write(f"../{name}", LOGS[name])).out
    [file] = project.path.glob("tasks/regression/*.yaml")
    draft = yaml.safe_load(file.read_text())
    [reply] = draft["tools"][0]["replies"]
    assert reply["result"] == {"zip": "010", "note": "a\x85b", "ok": "no"} and '"1e3"' in file.read_text()
    assert [turn["message"] for turn in draft["turns"]] == [f"I am {reply['args']['email']}", "no"]
    assert "pat@" not in file.read_text()
    assert project.cli("check").code == 0


def test_import_keeps_edits_and_writes_nothing_from_a_broken_log(project):
    log = project.write("../log.jsonl", json.dumps(CONVERSATION) + "\n{oops")
    done = project.cli("import", log)
    assert done.code == 2 and "log.jsonl:2: not valid JSON" in done.err and not (project.path / "tasks").exists()
    log.write_text(json.dumps(CONVERSATION) + '\n{"other": 1}')
    assert "conversation 2 is in no known format" in project.cli("import", log).err
    [file] = project.path.glob("tasks/regression/*.yaml")
    file.write_text("edited")
    assert "1 had been imported before" in project.cli("import", log).out and file.read_text() == "edited"
