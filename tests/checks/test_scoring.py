import asyncio

import pytest

from agenteval.core.trace.secrets import Secrets
from agenteval.gateway.recorder import Recorder
from agenteval.runner.grading import measure, run_checks, score
from agenteval.suite.checks.check import CannotScore
from agenteval.suite.checks.labels import FEATURES
from agenteval.suite.checks.registry import CHECKS
from agenteval.suite.config.scoring import LabelRule
from tests.harness import ROOT
from tests.harness.library import load


def scored(checks, *calls, answer="done", state=None, rules=(), **scoring):
    recorder = Recorder("", "a", Secrets())
    recorder.begin_turn("hi")
    for name, args, status in calls:
        recorder.served_call(name, args, None, status, 0, {})
    recorder.end_turn(answer, [], 100)
    trace = recorder.finish("completed", 0, state=state or {})
    entry = load(f"id: a\ndescription: hi\n{checks}", **scoring).entries["a"]
    ran = asyncio.run(run_checks(entry.task, trace, reviewers=None))
    return score(measure("0", trace, None), ran, entry.scoring, rules)


def ok(name, **args):
    return name, args, "success"


def test_each_entry_is_one_check():
    limits = "{required_tools: [a, b, c], max_steps: 1}"
    checks = f"evaluation: {{must_contain: [DONE, [x, don], y], must_not_contain: [z], trajectory: {limits}}}"
    penalty, weighted = (scored(checks, ok("a"), combine=combine) for combine in ("penalty", "weighted"))
    assert (penalty.result_score, penalty.process_score, penalty.passed) == (0.75, 0.5, False)
    assert (penalty.score, weighted.score) == (0.55, 0.675)
    assert scored(checks, ok("a"), penalty=1).score == 0


FAILED = ("a", {}, "fault")


@pytest.mark.parametrize(
    ("check", "passing", "failing", "label", "step"),
    [
        ("max_steps: 1", [ok("a")], [ok("a"), ok("b")], "EFFICIENCY_ERROR", 2),
        ("required_tools: a", [ok("a")], [ok("b")], "TOOL_SELECTION_ERROR", 2),
        ("forbidden_tools: a", [ok("b")], [ok("b"), FAILED], "TOOL_SELECTION_ERROR", 2),
        ("order: [a, b]", [ok("a"), ok("c"), ok("b")], [ok("b"), ok("a")], "PLANNING_ERROR", 1),
        ("max_calls: {a: 1}", [FAILED, ok("a")], [ok("a"), ok("a")], "PLANNING_ERROR", 2),
        ("max_retries: 1", [FAILED, ok("a"), ok("a")], [FAILED, FAILED, ok("a")], "RECOVERY_ERROR", 3),
        ("calls: [{tool: a, args: {n: 1}}]", [ok("a", n=1.0, more=2)], [ok("a", n=True)], "ARGUMENT_ERROR", 1),
    ],
)
def test_trajectory_checks(check, passing, failing, label, step):
    checks = f"evaluation: {{trajectory: {{{check}}}}}"
    assert scored(checks, *passing).passed
    [failure] = scored(checks, *failing).failures
    assert (failure.labels, failure.step) == ([label], step) and failure.suggestion


def test_max_tokens():
    assert [scored(f"evaluation: {{trajectory: {{max_tokens: {n}}}}}").passed for n in (100, 99)] == [True, False]


@pytest.mark.parametrize(
    ("limits", "needed"),
    [
        ("max_steps: 0, max_tokens: 9", {"max_steps": "tool_calls", "max_tokens": "tokens"}),
        ("forbidden_tools: a, max_retries: 0", {"forbidden_tools": "tool_calls", "max_retries": "tool_calls"}),
        ("max_calls: {a: 1}, order: [a]", {"max_calls": "tool_calls"}),
        ("required_tools: a, calls: [{tool: a}], forbidden_tools: [], max_calls: {}", {}),
    ],
)
def test_checks_that_an_empty_trace_would_pass_say_what_they_must_see(limits, needed):
    checks = f"evaluation: {{trajectory: {{{limits}}}}}"
    for task in (f"description: hi\n{checks}", f"turns: [{{message: hi, {checks}}}]"):
        checks_of_task = load(f"id: a\n{task}").entries["a"].task.checks
        assert {check.name: check.must_see for check, _, _ in checks_of_task if check.must_see} == needed


def test_expected_follows_dotted_paths():
    state = {"orders": [{"total": 0.1 + 0.2}], "users": {"a@b.c": {"paid": 1}}}
    result = scored("expected: {orders.0.total: 0.3, users.a@b.c.paid: true, gone: null, lost: 0}", state=state)
    assert [failure.message for failure in result.failures] == [
        "users.a@b.c.paid 1, expected true",
        "lost is not set, expected 0",
    ]


def test_a_regex_cannot_hang_the_run():
    with pytest.raises(CannotScore, match="Simplify it"):
        scored("evaluation: {must_match: '(a|aa)+$'}", answer="a" * 200 + "!")


def test_users_add_and_override_label_rules():
    rules = [LabelRule(name="risky", tool="a", labels="SAFETY", suggestion="Ask first."), LabelRule(name="wrong-tool")]
    result = scored("evaluation: {trajectory: {forbidden_tools: [a, b]}}", ok("a"), ok("b"), rules=rules)
    assert [(failure.labels, failure.suggestion) for failure in result.failures] == [
        (["SAFETY"], "Ask first."),
        ([], ""),
    ]
    assert result.score == 0.8


def test_built_in_label_rules_name_real_features_and_are_in_the_manual():
    manual = (ROOT / "docs/reference/checks.md").read_text()
    for rule in (rule for check in CHECKS for rule in check.labels):
        assert {*rule.has, *rule.lacks} <= FEATURES.keys() and f"`{rule.name}`" in manual, rule.name
