"""Why a check failed: rules over features of the trace. Labels are hints, and never decide a verdict."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from agenteval.checks.check import Check
from agenteval.checks.rules import writes_to
from agenteval.config import Feature, LabelRule
from agenteval.documents.parse import parse
from agenteval.results.reports import Failure
from agenteval.trace.records import Step, Trace


@cache
def _built_in() -> list[LabelRule]:
    [document] = parse("labels.yaml", (files("agenteval.checks") / "labels.yaml").read_bytes(), [])
    return [LabelRule.model_validate(rule) for rule in document.value]


def _features(check: Check, trace: Trace) -> dict[Feature, list[Step]]:
    """Each feature, with the steps that show it."""
    own_calls = [call for call in trace.calls if call["tool"] == check.tool]
    writes = writes_to(check.path, trace) if check.path else []
    last_calls = {call["tool"]: call for call in trace.calls}.values()
    return {
        "no_tool_calls": [] if trace.calls else trace.steps[-1:],
        "tool_called": own_calls,
        "tool_changed_state": [call for call in own_calls if call.get("state_diff")],
        "value_changed": writes,
        "value_overwritten": writes[1:],
        "duplicate_call": trace.duplicate_calls,
        "invalid_arguments": [call for call in last_calls if call["status"] == "invalid_arguments"],
        "unknown_tool": [call for call in trace.calls if call["status"] == "unknown_tool"],
        "parse_error": [call for call in trace.model_calls if call["status"] == "parse_error"],
        "unrecovered_failure": [call for call in last_calls if call["status"] in ("fault", "timeout")],
        "refused_call": [call for call in last_calls if call["status"] == "error"],
    }


def explain(check: Check, trace: Trace, own_rules: Sequence[LabelRule]) -> Failure:
    features = _features(check, trace.turn(check.turn))
    overridden = {rule.name for rule in own_rules}
    matching = [
        rule
        for rule in (*own_rules, *(rule for rule in _built_in() if rule.name not in overridden))
        if rule.labels
        and (not rule.check or check.kind in rule.check)
        and (not rule.tool or check.tool in rule.tool)
        and all(features[name] for name in rule.has)
        and not any(features[name] for name in rule.lacks)
    ]
    step = check.step
    # A check that points only at the answer is better explained by the step that led there.
    if matching and matching[0].has and step in (None, trace.turn(check.turn).last_answer["step_index"]):
        step = features[matching[0].has[0]][-1]["step_index"]
    return Failure(
        check=check.kind,
        message=f"turn {check.turn}: {check.message}" if check.turn else check.message,
        step=trace.end["step_index"] if step is None else step,
        labels=list(dict.fromkeys(label for rule in matching for label in rule.labels)),
        suggestion=next((rule.suggestion for rule in matching if rule.suggestion), ""),
    )
