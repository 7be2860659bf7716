"""Do the scores say enough, and are they within the gate's limits?"""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from agenteval.commands.diff.result import MEASURED, Figures, paired
from agenteval.commands.guards.running import see_why
from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.observations import Seen
from agenteval.core.results.reports import PastScores, Scores, TaskDiff, TaskLabels, TrialResult
from agenteval.core.results.summary import measured, never_ran
from agenteval.core.wording import plural, shorten
from agenteval.stats.gate import findings_of
from agenteval.stats.gate.increase import exceeds
from agenteval.suite.config.gate import Gate

if TYPE_CHECKING:  # `run` uses this module too, and should not have to import the diff's modules
    from agenteval.commands.diff.comparison import Comparison

_CAUSES_LISTED = 3
_MOST_NAMED = 20
_MEASURES = {"tokens": "tokens", "steps": "steps", "latency": "latency_ms", "cost": "cost"}


def trials_were_scored(comparison: Comparison) -> Iterator[Finding]:
    return unscored_trials(comparison.trials.values())


def unscored_trials(trials: Iterable[TrialResult]) -> Iterator[Finding]:
    causes = Counter(trial.error for trial in trials if trial.is_error).most_common()
    if others := sum(count for _, count in causes[_CAUSES_LISTED:]):
        causes[_CAUSES_LISTED:] = [("they have other causes, which `agenteval show` gives.", others)]
    for cause, count in causes:
        trials_were = "1 trial" if count == 1 else f"{count} trials"
        yield catalogue.TRIALS_NOT_SCORED(f"{trials_were} could not be evaluated: {cause}", fix="")


def gate_found_nothing(comparison: Comparison) -> Iterable[Finding]:
    return findings_of(comparison.decision, strict=comparison.plan.strict) if comparison.decision else []


def retries_hide_no_crashes(comparison: Comparison) -> Iterator[Finding]:
    counts = comparison.decision.more_retries if comparison.decision else None
    if counts is None:
        return
    trial = next(trial for trial in comparison.head.trials_with(Seen.RETRIED) if trial.finished)
    cause = shorten(trial.hide(min(trial.observations.subjects(Seen.RETRIED))), 300)
    of_head = f"Head crashed or timed out on its first attempt in {counts.head} of {counts.trials} trials"
    example = f"In {trial.entry.id}: {cause.rstrip('.')}."
    if counts.base is None:
        fix = "Fix the crash. Or set run.retries to 0 and save the baseline again, so that its scores count crashes."
        yield catalogue.BASE_NEEDED(f"{of_head}, and a baseline does not say how often base did. {example}", fix)
    else:
        yield catalogue.CRASHES_MORE(f"{of_head}, and base in {counts.base}. {example}")


def what_was_spared(comparison: Comparison) -> Iterator[Finding]:
    plan, decision = comparison.plan, comparison.decision
    if decision and (lower := decision.unconfirmed):
        message = f"The diff blocks anyway, so it left {plural(len(lower), 'more lower task')} unconfirmed."
        chosen = "".join(f" --task {shlex.quote(name)}" for name in lower) if len(lower) <= _MOST_NAMED else ""
        yield catalogue.NOT_CONFIRMED(message, f"To confirm them: {plan.command} --confirm-all{chosen}")
    if decision and plan.quick and plan.gate.method == "evidence":
        skipped = [name for name, task in decision.tasks.items() if task.status == "skipped"]
        message = "This quick diff ran one trial of each task that passed."
        if skipped:
            names = shorten(", ".join(skipped), 200)
            message += f" It skipped {plural(len(skipped), 'task')} on which base scores 0: {names}."
        yield catalogue.QUICK_DIFF(message, f"For a closer look: {plan.command}")


def head_meets_thresholds(comparison: Comparison) -> Iterable[Finding]:
    if "suite" in comparison.plan.accepted:
        return []
    return missed_thresholds(comparison.plan.gate, comparison.scores.head, comparison.scores.share_scored)


def missed_thresholds(gate: Gate, figures: Figures, share_scored: float | None) -> Iterator[Finding]:
    if share_scored is None:
        if gate.threshold or gate.min_pass_rate:
            yield catalogue.THRESHOLD_UNCHECKED("No selected task has a check, so the threshold could not be tested.")
        return
    limits = (("mean score", figures.score, gate.threshold), ("pass rate", figures.pass_rate, gate.min_pass_rate))
    for name, value, least in limits:
        # It blocks only if even full marks on the tasks with no score could not have saved it.
        if value is not None and least is not None and value * share_scored + 1 - share_scored < least - 1e-9:
            message = f"The {name}, {value:.3f}, is under the threshold of {least:g}."
            yield catalogue.UNDER_THRESHOLD(message)


def usage_is_within_limits(comparison: Comparison) -> Iterator[Finding]:
    gate, limits = comparison.plan.gate, comparison.plan.gate.max_increase.model_dump(exclude_none=True)
    if not limits or comparison.decision is None or "suite" in comparison.plan.accepted:
        return
    series = MEASURED if any(key.series == MEASURED for key in comparison.trials) else ""
    sides = paired(comparison.trials, {task.id: task for task in comparison.scores.tasks}, lambda d: d.series == series)
    for name, limit in limits.items():
        means = [[measured(task, _MEASURES[name]) for task in pair] for pair in zip(*sides, strict=True)]
        pairs = [(base, head) for base, head in means if base is not None and head is not None]
        unchecked = f"gate.max_increase.{name} could not be checked"
        if not pairs or len(pairs) < len(means):
            need = "a `price` on the model, and token counts" if name == "cost" else "that figure from both sides"
            yield catalogue.USAGE_UNKNOWN(f"{unchecked}: it needs {need}.", fix="")
        elif comparison.head.silent and not any(head for _, head in pairs):
            yield catalogue.USAGE_UNKNOWN(f"{unchecked}: no model call of head's was seen.", fix="")
        elif exceeds(pairs, limit, gate.alpha if gate.method == "evidence" else None):
            before, after = (sum(side) / len(pairs) for side in zip(*pairs, strict=True))
            message = f"Mean {name} rose from {before:.4g} to {after:.4g}, past the limit of +{limit:.0%}."
            yield catalogue.USAGE_ROSE(message)


def tasks_could_show_a_drop(comparison: Comparison) -> Iterator[Finding]:
    if any(side and (side.start_failure or side.never_finished) for side in (comparison.base, comparison.head)):
        return _all_score_zero(comparison.scores.tasks)  # that has a finding of its own, and is no task's fault
    return tasks_that_show_nothing(comparison.scores.tasks, {trial.entry.id for trial in comparison.head.finished})


def tasks_that_show_nothing(tasks: Sequence[TaskDiff], finished_later: Container[str] = ()) -> Iterator[Finding]:
    """Reports the tasks that cannot catch a regression.

    `known_failure` only changes which finding is given. The gate never reads it, so it cannot hide a regression.
    """
    nothing_scores = list(_all_score_zero(tasks))
    yield from nothing_scores
    for task in tasks:
        base, head, name = task.base, task.head, task.id
        before = task.history or base
        if task.status == "skipped":
            continue
        if task.known_failure:
            if head.passed or not before.passed:
                yield from known_failure(task, head)
        elif never_ran(base.runs, head.runs) and name not in finished_later:
            fix = f"{see_why(name)} If that is expected, label it `known_failure: REASON`."
            message = f"Both sides crash or time out on {name}, so it was not tested."
            yield catalogue.BOTH_SIDES_CRASH(message, fix, task=name)
        elif (
            task.status in ("error", "unscored", "new", "regressed")
            or base.pending
            or head.pending
            or nothing_scores
            or not task.checked
        ):
            continue
        elif task.sheet and not task.critical:
            continue  # every dataset has rows that the agent gets wrong
        elif not (before.passed or head.passed):
            message = f"{name} fails on both sides ({_passes(before)} passed, then {_passes(head)})."
            yield catalogue.NEVER_PASSES(message, task=name)
        elif task.status == "flaky":
            message = f"{name} is too flaky to catch a regression ({_passes(before)} passed, then {_passes(head)})."
            yield catalogue.TASK_FLAKY(message, task=name)


def known_failure(task: TaskLabels, scores: Scores) -> Iterator[Finding]:
    if not task.known_failure or scores.score is None:
        return
    if scores.passed:
        message = f"{task.id} is labelled a known failure, but passed {_passes(scores)}."
        yield catalogue.KNOWN_FAILURE_PASSES(message, task=task.id)
    else:
        message = f"{task.id} is a known failure: {shorten(task.known_failure, 200)}"
        yield catalogue.KNOWN_FAILURE(message, task=task.id)


def _all_score_zero(tasks: Sequence[TaskDiff]) -> Iterator[Finding]:
    tasks = [task for task in tasks if task.checked and task.status != "unscored"]
    if tasks and all(
        (task.history or task.base).score == 0 and (task.head.score == 0 or task.status == "skipped") for task in tasks
    ):
        fix = f"{see_why(tasks[0].id)} If the provider had a bad hour, run the diff again, online."
        yield catalogue.ALL_SCORE_ZERO("Both sides score 0 on every task, so no regression could show.", fix)


def _passes(scores: Scores | PastScores) -> str:
    if isinstance(scores, PastScores):
        return f"{scores.passed} of {scores.trials} earlier trials"
    return f"{scores.passed} of {scores.scored}"
