"""Scored trials and pairs, and what counts as a difference between them."""

from collections.abc import Sequence
from typing import NamedTuple

ROUNDING = 1e-9  # 1 - 0.95 is more than 0.05 in floating point


class Trial(NamedTuple):
    """A sample that was scored."""

    score: float
    passed: bool
    steps: str = ""


class Pair(NamedTuple):
    base: Trial
    head: Trial
    fresh: bool  # drawn together, and base's side is no part of the history that steered the gate
    earlier_passes: int  # base's record without this pair
    earlier_trials: int

    def drop(self, min_delta: float) -> int:
        """+1 where head did worse, -1 where it did better."""
        if self.base.passed != self.head.passed:
            return 1 if self.base.passed else -1
        return sign_beyond(self.base.score - self.head.score, min_delta)


def sign_beyond(gap: float, min_delta: float) -> int:
    return (gap > min_delta + ROUNDING) - (gap < -min_delta - ROUNDING)


def mean_score(trials: Sequence[Trial]) -> float:
    return sum([trial.score for trial in trials]) / len(trials)


def passes(trials: Sequence[Trial]) -> int:
    return sum([trial.passed for trial in trials])


def looks_worse(before: Sequence[Trial], after: Sequence[Trial], min_delta: float) -> bool:
    fewer_pass = passes(after) * len(before) < passes(before) * len(after)
    return fewer_pass or sign_beyond(mean_score(before) - mean_score(after), min_delta) > 0
