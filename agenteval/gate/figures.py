"""The suite's means, their interval, and the smallest drop that a run could have seen.

They rest on the first trials alone. Every later trial was drawn because of how earlier ones came out.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from agenteval.gate.evidence import ROUNDING, SHARED, TaskEvidence, mean_score, passes
from agenteval.gate.interface import Decision, Observation, Question, Side, TaskDecision

Z_95 = 1.96
UNSEEN_FLIPS = 2  # one each way, so that a few pairs that agree do not pass for certainty
# Squared signal over noise that one round needs for 80% power, found by simulation. Bets start out sized for steady
# tasks, so it grows with the share of flaky ones.
SIGNAL_NEEDED = 2.3
MORE_IF_ALL_FLAKY = 2.0
ROUNDS_RELIED_ON = 6

Trials = tuple[Sequence[Observation], Sequence[Observation]]  # base's and head's, of one task


def summarise(tasks: Mapping[TaskEvidence, TaskDecision], question: Question) -> Decision:
    """A decision with its figures filled in. Base has a mean only if it ran wherever head did."""
    decision = Decision(tasks={task.task_id: decided for task, decided in tasks.items()})
    first = {task: _first_trials(task, question) for task in tasks}
    if not (first := {task: (base, head) for task, (base, head) in first.items() if head}):
        return decision
    decision.head_score = sum(mean_score(head) for _, head in first.values()) / len(first)
    decision.head_pass_rate = sum(passes(head) / len(head) for _, head in first.values()) / len(first)
    if all(base for base, _ in first.values()):
        decision.base_score = sum(mean_score(base) for base, _ in first.values()) / len(first)
        decision.interval = difference_interval(list(first.values()))
        decision.suite_lower = decision.interval[1] < -ROUNDING
    elif all(task.known for task in first):
        decision.history_score = fmean(mean_score(task.history or task.base) for task in first)
    if question.method == "evidence":
        samples = [(task.history or base or task.base or head, head) for task, (base, head) in first.items()]
        decision.detectable_drop = detectable_drop(samples, min((t.stored for t in tasks if t.stored), default=None))
    return decision


def _first_trials(task: TaskEvidence, question: Question) -> Trials:
    if question.method == "delta":
        return task.base, task.head
    count = max(1, question.least_trials[task.task_id])

    def first(side: Side) -> list[Observation]:
        return [t for d, t in task.trials.items() if (d.side, d.series) == (side, SHARED) and d.index < count]

    if task.renewed:  # after drift, the first new trial stands in for the stale ones
        return task.base[:1], first("head")[:1]
    return first("base"), first("head")


def difference_interval(samples: Sequence[Trials]) -> tuple[float, float]:
    """95%, for head's mean less base's on these very tasks."""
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


def detectable_drop(samples: Sequence[Trials], most_rounds: int | None) -> float | None:
    """The fall of the mean, spread over all tasks, that is blocked at least about four times in five.

    `most_rounds` is the limit that stored trials set. None where not even a fall to zero would be seen.
    """
    total = sum(mean_score(base) for base, _ in samples)
    if not total:
        return None
    noise = sum(fmean([(was.score - now.score) ** 2 for was in base for now in head]) for base, head in samples)
    needed = SIGNAL_NEEDED + MORE_IF_ALL_FLAKY * min(1.0, noise / total)
    if most_rounds:
        needed *= max(1.0, ROUNDS_RELIED_ON / most_rounds)
    # A drop adds flips of its own: solve drop² = needed * (noise + drop).
    drop = (needed + math.sqrt(needed**2 + 4 * needed * noise)) / 2
    if drop > total and most_rounds:
        return None
    return min(drop, total) / len(samples)


def _variance_of_gap(base: Sequence[Observation], head: Sequence[Observation]) -> float:
    if len(base) == len(head):
        return _variance_of_mean([now.score - was.score for was, now in zip(base, head, strict=True)])
    return _variance_of_mean([trial.score for trial in base]) + _variance_of_mean([trial.score for trial in head])


def _variance_of_mean(values: Sequence[float]) -> float:
    mean = sum(values) / len(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1) / len(values)
