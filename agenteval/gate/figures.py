"""The suite's means, their interval, and the smallest drop that a run could have seen.

They rest on the least rounds alone. Every later trial was drawn because of how earlier ones came out.
"""

import math
from collections.abc import Sequence

from agenteval.gate.evidence import ROUNDING, Observation, Pair, mean_score, passes
from agenteval.gate.interface import Decision, TaskDecision

Z_95 = 1.96
UNSEEN_FLIPS = 2  # one each way, so that a few pairs that agree do not pass for certainty
# Squared signal over noise that one round needs for 80% power, found by simulation. Bets start out sized for steady
# tasks, so it grows with the share of flaky ones.
SIGNAL_NEEDED = 2.3
MORE_IF_ALL_FLAKY = 2.0
ROUNDS_RELIED_ON = 6

Sides = tuple[Sequence[Observation], Sequence[Observation]]


def sides_of(pairs: Sequence[Pair]) -> Sides:
    return [pair.base for pair in pairs], [pair.head for pair in pairs]


def summarise(tasks: dict[str, TaskDecision], samples: Sequence[Sides]) -> Decision:
    """A decision with its figures filled in, from base's and head's trials of each task that has both."""
    if not samples:
        return Decision(tasks=tasks, base_score=None, head_score=None, head_pass_rate=None, interval=None)
    interval = difference_interval(samples)
    return Decision(
        tasks=tasks,
        base_score=sum(mean_score(base) for base, _ in samples) / len(samples),
        head_score=sum(mean_score(head) for _, head in samples) / len(samples),
        head_pass_rate=sum(passes(head) / len(head) for _, head in samples) / len(samples),
        interval=interval,
        suite_lower=interval[1] < -ROUNDING,
    )


def difference_interval(samples: Sequence[Sides]) -> tuple[float, float]:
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


def detectable_drop(samples: Sequence[Sides], most_rounds: int | None) -> float | None:
    """The fall of the mean, spread over all tasks, that is blocked at least about four times in five.

    `most_rounds` is the limit that stored trials set. None where not even a fall to zero would be seen.
    """
    total = sum(mean_score(base) for base, _ in samples)
    if not total:
        return None
    noise = sum(sum((b.score - h.score) ** 2 for b, h in zip(*sides, strict=True)) / len(sides[0]) for sides in samples)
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
