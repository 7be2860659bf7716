"""A function that returns data with no `output`, as classifiers, extractors and RAG apps do."""

import pytest

PYTHON = "from dataclasses import make_dataclass\nfrom pydantic import create_model\ndef answer(message): return {}"
RAG = "dict(answer={!r}, sources=['30 days'], retrieved=['returns.md'])"


@pytest.mark.parametrize(
    "data",
    [
        "{'intent': 'refund', 'state': {'code': 'TX'}, 'status': 'max_steps_reached', 'error': None}",
        "make_dataclass('Ticket', ['intent'])('refund')",
        "create_model('Ticket', intent=(str, ...))(intent='refund')",
    ],
)
def test_checks_that_name_a_field_need_no_setting(project, data):
    project.write("agent.py", PYTHON.format(data))
    project.task("right", evaluation={"label": {"is": "refund", "field": "intent"}})
    project.task("wrong", evaluation={"json": {"fields": {"intent": "billing"}}})
    done = project.json("run")
    assert (done.code, done.tasks["right"]["score"], done.tasks["wrong"]["passed"]) == (0, 1, 0)


def test_a_node_function_may_return_plain_data_but_not_any_object(project):
    code = "export const answer = ({message}) => message == 'map' ? new Map() : {intent: 'refund'}"
    project.write("agent.mjs", code)
    project.configure(agent={"node": "agent.mjs:answer", "answer": "intent"})
    project.task("plain", evaluation={"equals": "refund"})
    project.task("map", evaluation={"equals": "refund"})
    tasks = project.json("run").tasks
    assert tasks["plain"]["score"] == 1 and "returned Map" in tasks["map"]["runs"][0]["error"]


def test_a_word_in_the_sources_does_not_make_a_broken_answer_ok(project):
    project.write("agent.py", PYTHON.format(RAG.format("30 days")))
    project.task("kind", evaluation={"must_contain": "30 days", "retrieved": {"relevant": ["returns.md"]}})
    project.branch()
    project.write("agent.py", PYTHON.format(RAG.format("No idea.")))
    done = project.json("diff")
    [fix] = [finding["fix"] for finding in done.json["findings"] if finding["code"] == "reply-taken-whole"]
    assert done.code == 4 and '`answer: "answer"`' in fix

    project.configure(agent={"python": "agent:answer", "answer": "answer"})
    done = project.json("diff")
    assert (done.code, done.tasks["kind"]["base"]["score"]) == (1, 1)


@pytest.mark.parametrize(
    ("data", "error"),
    [("{'error': 'no quota'}", "no quota"), ("{'reply': 'good'}", 'Try `answer: "reply"`')],
)
def test_an_error_or_a_missing_answer_is_a_crash(project, data, error):
    project.write("agent.py", PYTHON.format(data))
    project.configure(agent={"python": "agent:answer", "answer": "answer"}, run={"retries": 0})
    project.task("kind", "good")
    trial = project.only_trial()
    assert trial["outcome"] == "crashed" and error in trial["error"]
