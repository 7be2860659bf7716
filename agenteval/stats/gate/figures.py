"""The figures reported with a verdict: the suite's means, their interval, and the smallest detectable drop.

The means and the interval use only each task's first trials. Later trials were run because of how the earlier ones came
out, so including them would bias the figures. The interval is a normal approximation for these very tasks, not for a
population of tasks that they might have been sampled from.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from agenteval.stats.gate.evidence import ROUNDING, SHARED_SERIES, Pair, TaskEvidence, mean_score, passes
from agenteval.stats.gate.interface import Decision, GateQuestion, ScoredTrial, Side, TaskDecision

Z_95 = 1.96
UNSEEN_FLIPS = 2  # imagined flips, one each way, so that a few agreeing pairs do not give an interval of zero width
# The squared signal-to-noise ratio that one round needs for 80% power, found by simulation. The suite test at first
# weights every task as if it were steady, so it needs more signal as the share of flaky tasks grows.
SIGNAL_NEEDED = 2.3
MORE_IF_ALL_FLAKY = 2.0
ROUNDS_RELIED_ON = 6  # with fewer rounds than this, the signal must be stronger in proportion


class TaskTrials(NamedTuple):
    """One task's trials on each side."""

    base: Sequence[ScoredTrial]
    head: Sequence[ScoredTrial]


def summarise(tasks: Mapping[TaskEvidence, TaskDecision], question: GateQuestion) -> Decision:
    """A decision with its figures filled in. Base has a mean only if it ran wherever head did."""
    decision = Decision(tasks={task.task_id: decided for task, decided in tasks.items()})
    first = {task: _first_trials(task, question) for task in tasks}
    first = {task: trials for task, trials in first.items() if trials.head}
    if not first:
        return decision
    samples = list(first.values())
    decision.head_score = sum(mean_score(trials.head) for trials in samples) / len(samples)
    decision.head_pass_rate = sum(passes(trials.head) / len(trials.head) for trials in samples) / len(samples)
    if all(trials.base for trials in samples):
        decision.base_score = sum(mean_score(trials.base) for trials in samples) / len(samples)
        decision.interval = difference_interval(samples)
        decision.suite_lower = decision.interval[1] < -ROUNDING
    elif all(task.known for task in first):
        # History may come from older code, so base's own trials count wherever it has any.
        decision.history_score = fmean(mean_score(task.base or task.history) for task in first)
    if question.method == "evidence":
        # Where nothing is known of base, head's own trials are the best guess at it.
        estimates = [
            TaskTrials(task.history or base or task.base or head, head) for task, (base, head) in first.items()
        ]
        max_rounds = min((task.stored for task in tasks if task.stored), default=None)
        decision.detectable_drop = detectable_drop(estimates, max_rounds)
    return decision


def first_pairs(task: TaskEvidence, question: GateQuestion) -> list[Pair]:
    """The task's pairs that were run whatever their results."""
    return list(map(Pair, *_first_trials(task, question)))


def _first_trials(task: TaskEvidence, question: GateQuestion) -> TaskTrials:
    if question.method == "delta":
        return TaskTrials(task.base, task.head)
    count = max(1, question.least_trials[task.task_id])

    def first(side: Side) -> list[ScoredTrial]:
        return [
            trial
            for key, trial in task.trials.items()
            if key.side == side and key.series == SHARED_SERIES and key.index < count
        ]

    if task.old_trials_dropped:  # after drift, base's first new trial replaces the stale ones
        return TaskTrials(task.base[:1], first("head")[:1])
    return TaskTrials(first("base"), first("head"))


def difference_interval(samples: Sequence[tuple[Sequence[ScoredTrial], Sequence[ScoredTrial]]]) -> tuple[float, float]:
    """The 95% confidence interval for head's mean minus base's, given each task's (base, head) trials."""
    # Head replayed every call of base, so there is no noise in the difference.
    if all(base == head and all(trial.calls_digest for trial in head) for base, head in samples):
        return 0.0, 0.0
    gaps = [mean_score(head) - mean_score(base) for base, head in samples]
    centre = sum(gaps) / len(gaps)
    variance = 0.0
    for (base, head), gap in zip(samples, gaps, strict=True):
        trials = min(len(base), len(head))
        # One trial cannot tell a task's noise from its change, so all of its distance from the rest counts as noise.
        variance += (gap - centre) ** 2 if trials == 1 else _variance_of_gap(base, head)
        variance += UNSEEN_FLIPS / trials**2 / len(samples)
    margin = Z_95 * math.sqrt(variance) / len(samples)
    return max(-1.0, centre - margin), min(1.0, centre + margin)


def detectable_drop(samples: Sequence[TaskTrials], max_rounds: int | None) -> float | None:
    """The drop in the mean, spread over all tasks, that would be blocked at least about four times in five.

    `max_rounds` is the limit set by the number of stored trials, if any. Returns None if not even a drop to zero would
    be detected.
    """
    total = sum(mean_score(base) for base, _ in samples)
    if not total:
        return None
    noise = sum(_mean_squared_gap(trials) for trials in samples)
    needed = SIGNAL_NEEDED + MORE_IF_ALL_FLAKY * min(1.0, noise / total)
    if max_rounds:
        needed *= max(1.0, ROUNDS_RELIED_ON / max_rounds)
    # A drop adds flips of its own: solve drop² = needed * (noise + drop).
    drop = (needed + math.sqrt(needed**2 + 4 * needed * noise)) / 2
    if drop > total and max_rounds:
        return None
    return min(drop, total) / len(samples)


def _mean_squared_gap(trials: TaskTrials) -> float:
    return fmean([(was.score - now.score) ** 2 for was in trials.base for now in trials.head])


def _variance_of_gap(base: Sequence[ScoredTrial], head: Sequence[ScoredTrial]) -> float:
    if len(base) == len(head):
        return _variance_of_mean([now.score - was.score for was, now in zip(base, head, strict=True)])
    return _variance_of_mean([trial.score for trial in base]) + _variance_of_mean([trial.score for trial in head])


def _variance_of_mean(values: Sequence[float]) -> float:
    mean = sum(values) / len(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1) / len(values)
