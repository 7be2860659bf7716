"""Checks into result, process and final scores."""

from collections.abc import Iterable, Sequence

from agenteval.checks.check import Check
from agenteval.checks.judge import judge_score
from agenteval.checks.labels import explain
from agenteval.checks.rules import answer_checks, state_checks
from agenteval.checks.trajectory import trajectory_checks
from agenteval.config import LabelRule, Price
from agenteval.library.loading import Entry
from agenteval.results.reports import Failure, JudgeScore, TrialResult
from agenteval.trace.records import Trace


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


def score_failed(measured: TrialResult, trace: Trace, label_rules: Sequence[LabelRule]) -> TrialResult:
    check = Check("timeout" if trace.outcome == "timeout" else "crash", False, measured.error or trace.outcome)
    return as_failed(measured, explain(check, trace, label_rules))


def as_failed(result: TrialResult, failure: Failure) -> TrialResult:
    return result.model_copy(update={"score": 0.0, "result_score": 0.0, "process_score": 0.0, "failures": [failure]})


def score_finished(
    measured: TrialResult,
    entry: Entry,
    trace: Trace,
    label_rules: Sequence[LabelRule],
    other_rules: Sequence[Check] = (),
    judged: list[JudgeScore] | None = None,
) -> TrialResult:
    """`other_rules` come from the user's scorers and from people. Raises CannotScore."""
    task, settings = entry.task, entry.scoring
    rules = [*state_checks(task.expected, trace), *other_rules]
    process: list[Check] = []
    for turn, evaluation in task.evaluations():
        seen = trace.turn(turn)
        rules += _of_turn(turn, answer_checks(evaluation, seen))
        process += _of_turn(turn, trajectory_checks(evaluation.trajectory, seen))
    if trace.outcome == "max_steps_reached":
        process.append(Check("step_limit", False, "stopped at the step limit"))
    failed = [check for check in (*process, *rules) if not check.passed]

    result, by_judge = _share_passed(rules), None
    if judged:
        by_judge = round(judge_score(judged, task.rubric), 6)
        result = (1 - settings.judge_weight) * result + settings.judge_weight * by_judge
        if settings.judge_pass is not None and by_judge < settings.judge_pass:
            worst = min(judged, key=lambda given: given.score)
            message = f"judge {by_judge:.2f} (least {settings.judge_pass:.2f}); {worst.dimension}: {worst.reason}"
            failed.append(Check("judge", False, message, trace.last_answer["step_index"]))
    if settings.combine == "penalty":
        score = max(0, result - settings.penalty * sum(not check.passed for check in process))
    else:
        score = settings.result_weight * result + (1 - settings.result_weight) * _share_passed(process)
    return measured.model_copy(
        update={
            "score": round(float(score), 6),
            "result_score": round(result, 6),
            "process_score": round(_share_passed(process), 6),
            "judge_score": by_judge,
            "judge": judged or [],
            "passed": not failed,
            "failures": [explain(check, trace, label_rules) for check in failed],
        }
    )


def _of_turn(turn: int | None, checks: Iterable[Check]) -> Iterable[Check]:
    return checks if turn is None else (check._replace(turn=turn) for check in checks)


def _share_passed(checks: Sequence[Check]) -> float:
    return sum(check.passed for check in checks) / len(checks) if checks else 1.0
