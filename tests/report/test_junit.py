from xml.etree import ElementTree

import pytest

from agenteval.commands.run import side_by_side
from agenteval.core import catalogue
from agenteval.core.results.reports import LibraryChanges, SuiteChange
from agenteval.ui.report.renderers import render
from tests.report.built import compared, diff, hostile, run, trial

FINE = [compared("fine", "unchanged", trial(1), trial(1))]


def marks(result):
    """As GitLab reads it: test cases, and the text inside them."""
    root = ElementTree.fromstring(render(result, "junit"))
    for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        assert int(root.get(count)) == len(root.findall(f".//{tag}"))
    return {case.get("name"): (case[0].tag, case[0].text) for case in root.iter("testcase")}


def test_only_a_confirmed_drop_fails_a_task():
    statuses = ("regressed", "lower", "flaky", "accepted", "new", "error")
    found = marks(diff([compared(status, status, trial(1), trial(0)) for status in statuses], "regressed"))
    assert [tag for tag, _ in found.values()] == ["failure", "system-out", "system-out", "skipped", "skipped", "error"]
    assert "refund is 349, expected 299 [STATE_ERROR]" in found["regressed"][1]


@pytest.mark.parametrize(
    ("result", "tag", "words"),
    [
        (
            diff(FINE, "regressed", suite=SuiteChange(regressed=True), reasons=["The suite is worse"]),
            "failure",
            "is worse",
        ),
        (diff(FINE, "regressed"), "failure", "REGRESSED"),
        (run({"fine": trial(1)}, verdict="regressed", reasons=["under the threshold"]), "failure", "threshold"),
        (diff([], "refused", library_changes=LibraryChanges(edited=["kind"])), "error", "tasks edited: kind"),
        (diff(FINE, "incomplete", reasons=["does not start"]), "error", "does not start"),
        (run({"fine": trial(1)}, verdict="incomplete"), "error", "INCOMPLETE"),
    ],
)
def test_a_verdict_other_than_ok_is_never_green(result, tag, words):
    found = marks(result)["suite verdict"]
    assert found[0] == tag and words in found[1]


@pytest.mark.parametrize(
    ("status", "verdict", "kind", "has_case"),
    [
        ("regressed", "regressed", catalogue.TRIALS_NOT_SCORED, False),
        ("regressed", "regressed", catalogue.METRIC_REGRESSED, True),
        ("error", "incomplete", catalogue.TRIALS_NOT_SCORED, False),
        ("error", "incomplete", catalogue.BEHAVIOUR_CHANGED, True),
    ],
)
def test_the_verdict_has_a_case_only_where_a_finding_would_give_it_without_the_tasks(status, verdict, kind, has_case):
    result = diff([compared("a", status, trial(1), trial(0))], verdict, findings=[kind("Its own reason.")])
    assert ("suite verdict" in marks(result)) == has_case
    assert "Its own reason." in render(result, "junit")


def test_a_failure_has_its_input_and_both_answers_and_an_error_has_its_cause_from_either_side():
    broke = compared("a", "regressed", trial(1, answer="Yes."), trial(0, answer="No."), input="May I?")
    found = marks(diff([broke, compared("b", "error", trial(None, "rate limit"), trial(1))], "regressed"))
    assert "input: May I?\nmain: Yes.\nHEAD: No." in found["a"][1]
    assert found["b"] == ("error", "not evaluated: rate limit")


def test_ok_adds_no_case():
    assert list(marks(diff(FINE))) == ["fine"]


def test_a_run_tells_failing_from_not_evaluated():
    found = marks(run({"a": trial(1), "b": trial(0.5), "c": trial(None, "rate limit")}, verdict="incomplete"))
    assert [tag for tag, _ in found.values()] == ["system-out", "failure", "error"]
    assert "rate limit" in found["c"][1]


def test_each_model_has_its_own_class():
    result = side_by_side([run({"a": trial(score)}, model=name) for name, score in (("big", 1), ("small", 0))])
    cases = ElementTree.fromstring(render(result, "junit")).iter("testcase")
    assert [(case.get("classname"), case[0].tag) for case in cases] == [
        ("agenteval.big.default", "system-out"),
        ("agenteval.small.default", "failure"),
    ]


def test_any_text_leaves_it_parseable(tmp_path):
    assert "退款" in marks(hostile(tmp_path))["suite verdict"][1]
