"""A gate's decision, and the trials behind it, into the rows and figures of a diff."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

from agenteval.config import Gate
from agenteval.diffing import bypass
from agenteval.diffing.findings import Findings
from agenteval.engine.pairs import PairSampler
from agenteval.gate import Decision, Draw, Side
from agenteval.gate.increase import exceeds
from agenteval.results.reports import DiffResult, Scores, Suite, TaskDiff, TaskLabels, TaskResult, TrialResult
from agenteval.results.summary import measured, scores_of, summarize, task_result

USAGE_SERIES = "usage"
_MEASURES = {"tokens": "tokens", "steps": "steps", "latency": "latency_ms", "cost": "cost"}


def task_diff(labels: TaskLabels, status: str, base: Scores, head: Scores, drift: bool = False) -> TaskDiff:
    delta = None if base.score is None or head.score is None else round(head.score - base.score, 9)
    named = {name: getattr(labels, name) for name in TaskLabels.model_fields}
    return TaskDiff(**named, status=status, delta=delta, labels=head.labels, drift=drift, base=base, head=head)


def fill_in(
    result: DiffResult,
    decision: Decision,
    sampler: PairSampler,
    labels: Mapping[str, TaskLabels],
    rounds: Mapping[str, int],
) -> None:
    for task_id, decided in decision.tasks.items():
        base, head = (
            scores_of([sampler.trials[draw].result for draw in decided.shown if draw.side == side])
            for side in ("base", "head")
        )
        result.tasks.append(task_diff(labels[task_id], decided.status, base, head, decided.drift))
    # Only the least rounds: later ones were drawn because of how these came out.
    paired = _paired(sampler, labels, lambda draw: not draw.series and draw.index < rounds[draw.task_id])
    result.base.score, result.head.score = decision.base_score, decision.head_score
    result.base.summary, result.head.summary = summarize(paired["base"]), summarize(paired["head"])
    result.suite = Suite(
        interval=decision.interval,
        regressed=decision.suite_regressed,
        lower=decision.suite_lower,
        drift=decision.drift,
        detectable_drop=decision.detectable_drop,
    )
    if decision.base_score is not None and decision.head_score is not None:
        result.suite.delta = round(decision.head_score - decision.base_score, 9)


def _paired(
    sampler: PairSampler, labels: Mapping[str, TaskLabels], counts: Callable[[Draw], bool]
) -> dict[Side, list[TaskResult]]:
    """Each task's pairs in which both sides were scored."""
    runs: dict[Side, dict[str, list[TrialResult]]] = {"base": defaultdict(list), "head": defaultdict(list)}
    for draw, base in sampler.trials.items():
        head = sampler.trials.get(replace(draw, side="head")) if draw.side == "base" and counts(draw) else None
        if head and base.result.score is not None and head.result.score is not None:
            runs["base"][draw.task_id].append(base.result)
            runs["head"][draw.task_id].append(head.result)
    return {side: [task_result(labels[name], trials) for name, trials in tasks.items()] for side, tasks in runs.items()}


def note_increases(findings: Findings, gate: Gate, sampler: PairSampler, labels: Mapping[str, TaskLabels]) -> None:
    limits = gate.max_increase.model_dump(exclude_none=True)
    if not limits:
        return
    measured_apart = any(draw.series == USAGE_SERIES for draw in sampler.trials)
    paired = _paired(sampler, labels, lambda draw: draw.series == (USAGE_SERIES if measured_apart else ""))
    unseen = bypass.goes_around(sampler.subjects["head"], sampler.subjects.get("base"))
    for name, limit in limits.items():
        means = [[measured(task, _MEASURES[name]) for task in pair] for pair in zip(*paired.values(), strict=True)]
        pairs = [(base, head) for base, head in means if base is not None and head is not None]
        if not pairs or len(pairs) < len(means):
            need = "a `price` on the model, and token counts" if name == "cost" else "that figure from both sides"
            findings.untested.append(f"gate.max_increase.{name} could not be checked: it needs {need}.")
        elif unseen and not any(head for _, head in pairs):
            findings.untested.append(
                f"gate.max_increase.{name} could not be checked: no model call of head's was seen."
            )
        elif exceeds(pairs, limit, gate.alpha if gate.method == "evidence" else None):
            before, after = (sum(side) / len(pairs) for side in zip(*pairs, strict=True))
            findings.blocking.append(
                f"Mean {name} rose from {before:.4g} to {after:.4g}, past the limit of +{limit:.0%}."
            )


def _never_finished(scores: Scores) -> bool:
    return bool(scores.runs) and all(run.outcome in ("crashed", "timeout") for run in scores.runs)


def conclude(result: DiffResult, findings: Findings, strict: bool = False) -> None:
    statuses = [task.status for task in result.tasks]
    if result.suite.regressed:
        findings.blocking.append("The suite as a whole is worse, beyond what noise explains.")
    if strict and ("lower" in statuses or (result.suite.lower and "accepted" not in statuses)):
        findings.blocking.append("--strict blocks on drops that were seen but not confirmed.")
    if "error" in statuses and not findings.untested:
        findings.untested.append("Some tasks could not be evaluated.")
    if dead := [task.id for task in result.tasks if _never_finished(task.base) and _never_finished(task.head)]:
        count = f"{len(dead)} tasks, such as " * (len(dead) > 1)
        findings.notices.append(f"Both sides crash or time out on {count}{dead[0]}. See `agenteval show {dead[0]}`.")
    if not findings.untested and all(task.base.score == task.head.score == 0 for task in result.tasks):
        findings.untested.append(
            "Both sides score 0 on every task, so no regression could show. "
            f"See why with `agenteval show {result.tasks[0].id}`. "
            "If the cause lay outside git, such as a missing variable, run again with --no-cache."
        )
    result.tasks.sort(key=lambda task: task.id)
    findings.conclude(result, regressed="regressed" in statuses)
