"""From a task and a raw trace to result, process and final scores, and the reason for each failure."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from agenteval.checks.check import Check, Evidence, Label, Needs, Result, Reviewers
from agenteval.checks.labels import explain
from agenteval.checks.registry import checks_of
from agenteval.config import LabelRule, Price, Scoring
from agenteval.library.task import Task
from agenteval.results.reports import Failure, TrialResult
from agenteval.trace.records import Trace


class Ran(NamedTuple):
    check: Check[Any]
    seen: Evidence
    result: Result


def measure(key: str, trace: Trace, price: Price | None) -> TrialResult:
    """All that can be said of a trial without its checks."""
    calls = trace.model_calls
    tokens_in, tokens_out = (sum(call[side] or 0 for call in calls) for side in ("input_tokens", "output_tokens"))
    return TrialResult(
        key=key,
        outcome=trace.outcome,
        score=None,
        error=trace.end.get("error"),
        answer=trace.last_answer["text"],
        steps=len(trace.calls),
        tokens=trace.tokens,
        latency_ms=trace.end["latency_ms"],
        cost=price.of(tokens_in, tokens_out) if price and trace.tokens == tokens_in + tokens_out else None,
        tool_errors=sum(not call["success"] for call in trace.calls),
        duplicate_calls=len(trace.duplicate_calls),
        parse_errors=sum(call["status"] == "parse_error" for call in calls),
    )


async def run_checks(task: Task, trace: Trace, reviewers: Reviewers) -> list[Ran]:
    """Of a trial that did not finish, only the outcome is checked. Raises CannotScore."""
    evidence = {turn: _evidence(trace, turn) for turn, _ in task.evaluations()}
    stated = checks_of(task) if trace.finished else checks_of(task, Needs.OUTCOME)
    turns = list(evidence)
    return [
        Ran(check, evidence[turn], result)
        for check, turn, wanted in sorted(stated, key=lambda one: (one.check.needs, turns.index(one.turn)))
        for result in await check.ask(wanted, evidence[turn], reviewers)
    ]


def _evidence(trace: Trace, turn: int | None) -> Evidence:
    part = trace.turn(turn)
    return Evidence(
        turn=turn,
        answer=part.last_answer["text"],
        answered_at=part.last_answer["step_index"],
        steps=part.steps,
        calls=part.calls,
        duplicate_calls=part.duplicate_calls,
        tokens=part.tokens,
        end=trace.end,
    )


def score(measured: TrialResult, ran: Sequence[Ran], settings: Scoring, own_rules: Sequence[LabelRule]) -> TrialResult:
    failures = [_failure(one, own_rules) for one in ran if not one.result.passed]
    if measured.outcome in ("crashed", "timeout"):
        return as_failed(measured, failures[0])

    rules, process, grades = [], [], []
    for check, _, given in ran:
        if given.grade is not None:
            grades.append(given.grade)
        elif check.needs in (Needs.TRAJECTORY, Needs.OUTCOME):
            process.append(given.passed)
        else:
            rules.append(given.passed)
    result, process_score = fmean(rules or [True]), fmean(process or [True])
    by_judge = fmean(grades) if grades else None
    if by_judge is not None:
        result = (1 - settings.judge_weight) * result + settings.judge_weight * by_judge
    if settings.combine == "penalty":
        final = max(0.0, result - settings.penalty * process.count(False))
    else:
        final = settings.result_weight * result + (1 - settings.result_weight) * process_score
    return measured.model_copy(
        update={
            "score": round(final, 6),
            "result_score": round(result, 6),
            "process_score": round(process_score, 6),
            "judge_score": by_judge,
            "passed": not failures,
            "failures": failures,
        }
    )


def as_failed(result: TrialResult, failure: Failure) -> TrialResult:
    return result.model_copy(update={"score": 0.0, "result_score": 0.0, "process_score": 0.0, "failures": [failure]})


def _failure(failed: Ran, own_rules: Sequence[LabelRule]) -> Failure:
    check, seen, result = failed
    own = [
        Label(rule.name, rule.labels, rule.suggestion, rule.has, rule.lacks)
        for rule in own_rules
        if (not rule.check or check.name in rule.check) and (not rule.tool or result.tool in rule.tool)
    ]
    replaced = {rule.name for rule in own_rules}
    matching, step = explain(result, seen, own + [rule for rule in check.labels if rule.name not in replaced])
    return Failure(
        check=check.name,
        message=f"turn {seen.turn}: {result.message}" if seen.turn else result.message,
        step=step,
        labels=list(dict.fromkeys(label for rule in matching for label in rule.labels)),
        suggestion=next((rule.suggestion for rule in matching if rule.suggestion), ""),
    )
