"""Guesses that steer where trials and stakes go. A wrong guess costs trials or power, never a false alarm."""

import math
from collections.abc import Sequence
from functools import lru_cache

from agenteval.gate.evidence import Observation, TaskEvidence, mean_score, passes

# (pass rate, weight): most tasks nearly always pass or nearly always fail.
USUAL_RATES = ((0.02, 0.3), (0.2, 0.13), (0.5, 0.14), (0.8, 0.13), (0.98, 0.3))
# (base's rate, head's rate): the falls worth finding in a single task.
FALLS = ((0.98, 0.02), (0.98, 0.3), (0.98, 0.55), (0.75, 0.04), (0.8, 0.25))

CLEARED = 0.4  # suspicion under which a task is left alone
SUSPECT = 5.0  # and over which it looks changed

STALE_HISTORY = 0.1  # the chance that history says nothing about base as it is today
SCORE_SPREAD = 0.1  # of partial scores, until a task shows its own
SCORE_FALLS = (1.5, 3.0)  # in standard deviations
MOST_COUNTED = 100  # longer counts are scaled down to this, or their likelihoods would underflow

Count = tuple[int, int]  # passes, trials


def suspicion(task: TaskEvidence) -> float:
    """How much better a fall explains this task's trials than no change does: a Bayes factor."""
    return odds_of_fall(task.base, task.head, task.history)


def odds_of_fall(
    before: Sequence[Observation], after: Sequence[Observation], history: Sequence[Observation] = ()
) -> float:
    by_passes = _odds_from_passes(_count(before), _count(after), _count(history))
    earlier = [*history, *before]
    if is_graded([*earlier, *after]):
        return max(by_passes, _odds_from_scores(earlier, after), _odds_from_scores(before, after) * STALE_HISTORY)
    return by_passes


def is_graded(trials: Sequence[Observation]) -> bool:
    """Whether the scores say more than passed or failed."""
    return any(trial.score != trial.passed for trial in trials)


@lru_cache(maxsize=4096)
def steadiness(passed: int, trials: int) -> float:
    """The chance that a task with these counts, having passed once more, passes again."""
    count = _scaled(passed, trials)
    weights = [(rate, weight * rate * _likelihood(rate, count)) for rate, weight in USUAL_RATES]
    return sum(rate * weight for rate, weight in weights) / sum(weight for _, weight in weights)


def _count(trials: Sequence[Observation]) -> Count:
    return _scaled(passes(trials), len(trials))


def _scaled(passed: int, trials: int) -> Count:
    return (passed, trials) if trials <= MOST_COUNTED else (round(passed * MOST_COUNTED / trials), MOST_COUNTED)


def _likelihood(rate: float, count: Count) -> float:
    passed, trials = count
    return rate**passed * (1 - rate) ** (trials - passed)


@lru_cache(maxsize=65536)
def _odds_from_passes(before: Count, after: Count, history: Count) -> float:
    unrelated = sum(weight * _likelihood(rate, history) for rate, weight in USUAL_RATES)

    def fit(rate: float, later_rate: float) -> float:
        of_history = (1 - STALE_HISTORY) * _likelihood(rate, history) / unrelated + STALE_HISTORY
        return of_history * _likelihood(rate, before) * _likelihood(later_rate, after)

    fell = sum(fit(rate, later_rate) for rate, later_rate in FALLS) / len(FALLS)
    return fell / sum(weight * fit(rate, rate) for rate, weight in USUAL_RATES)


def _odds_from_scores(before: Sequence[Observation], after: Sequence[Observation]) -> float:
    was, now = mean_score(before), mean_score(after)
    squares = sum([(t.score - was) ** 2 for t in before]) + sum([(t.score - now) ** 2 for t in after])
    spread = math.sqrt((SCORE_SPREAD**2 + squares) / (len(before) + len(after) - 1))
    weight = 1 / (1 / len(before) + 1 / len(after))
    seen = (was - now) / spread
    return sum([math.exp(min(50, weight * fall * (seen - fall / 2))) for fall in SCORE_FALLS]) / len(SCORE_FALLS)
