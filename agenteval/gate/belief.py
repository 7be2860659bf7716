"""Guesses that steer where trials and stakes go. A wrong guess costs trials or power, never a false alarm."""

import math
from collections.abc import Sequence
from functools import lru_cache

from agenteval.gate.evidence import TaskEvidence, mean_score, passes
from agenteval.gate.interface import Observation

# (pass rate, weight): most tasks nearly always pass or nearly always fail.
USUAL_RATES = ((0.02, 0.3), (0.2, 0.13), (0.5, 0.14), (0.8, 0.13), (0.98, 0.3))
# (base's rate, head's rate): the falls worth finding in a single task.
FALLS = ((0.98, 0.02), (0.98, 0.3), (0.98, 0.55), (0.75, 0.04), (0.8, 0.25))
FALL_WEIGHTS = (0.25, 0.2, 0.45, 0.05, 0.05)

# A broad drop: the share of base's passes that head keeps, or the fall of partial scores in standard deviations.
KEPT_SHARES = (0.93, 0.86, 0.72, 0.35)
BROAD_SCORE_FALLS = (0.2, 0.4, 0.8, 1.6)

CLEARED = 0.5  # suspicion under which a task is left alone
SUSPECT = 5.0  # and over which it looks changed

STALE_HISTORY = 0.1  # the chance that history says nothing about base as it is today
SCORE_SPREAD = 0.1  # of partial scores, until a task shows its own
SCORE_FALLS = (1.5, 3.0)  # in standard deviations
MOST_COUNTED = 60  # longer counts are scaled down to this, or their likelihoods would underflow

Count = tuple[int, int]  # passes, trials


def suspicion(task: TaskEvidence) -> float:
    """How much better a fall explains this task's trials than no change does: a Bayes factor."""
    return odds_of_fall(task.base, task.head, task.history)


def odds_of_fall(
    before: Sequence[Observation], after: Sequence[Observation], history: Sequence[Observation] = ()
) -> float:
    counts = _count(before), _count(after), _count(history)
    by_passes = _fit_of_fall(*counts) / _fit_of_share(1, *counts)
    earlier = [*history, *before]
    if not earlier or not is_graded([*earlier, *after]):
        return by_passes
    by_scores = [_logs_from_scores(known, after, SCORE_FALLS) for known in (earlier, before or earlier)]
    return max(by_passes, mean_growth(by_scores[0]), mean_growth(by_scores[1]) * STALE_HISTORY)


def suspicion_of_suite(tasks: Sequence[TaskEvidence]) -> float:
    """The same for a drop that is spread over all tasks."""
    return mean_growth([sum(logs) for logs in zip(*map(_logs_of_broad_drop, tasks), strict=True)] or [0])


def _logs_of_broad_drop(task: TaskEvidence) -> list[float]:
    trials = task.known + task.head
    if passes(trials) in (0, len(trials)) and is_graded(trials):
        return _logs_from_scores(task.known, task.head, BROAD_SCORE_FALLS)
    counts = _count(task.base), _count(task.head), _count(task.history)
    return [math.log(_fit_of_share(kept, *counts) / _fit_of_share(1, *counts)) for kept in KEPT_SHARES]


def mean_growth(logs: Sequence[float]) -> float:
    return sum(math.exp(min(log, 500)) for log in logs) / len(logs)


def is_graded(trials: Sequence[Observation]) -> bool:
    """Whether the scores say more than passed or failed."""
    return any(trial.score != trial.passed for trial in trials)


def steadiness(trials: Sequence[Observation]) -> float:
    """The chance that a task with these trials, having passed once more, passes again."""
    passed, count = _count(trials)
    once, twice = (_fit_of_share(1, (passed + more, count + more), (0, 0), (0, 0)) for more in (1, 2))
    return twice / once


def _count(trials: Sequence[Observation]) -> Count:
    passed, count = passes(trials), len(trials)
    return (passed, count) if count <= MOST_COUNTED else (round(passed * MOST_COUNTED / count), MOST_COUNTED)


def _likelihood(rate: float, count: Count) -> float:
    passed, trials = count
    return rate**passed * (1 - rate) ** (trials - passed)


@lru_cache(maxsize=65536)
def _fit(rate: float, later_rate: float, before: Count, after: Count, history: Count) -> float:
    unrelated = sum(weight * _likelihood(usual, history) for usual, weight in USUAL_RATES)
    of_history = (1 - STALE_HISTORY) * _likelihood(rate, history) / unrelated + STALE_HISTORY
    return of_history * _likelihood(rate, before) * _likelihood(later_rate, after)


@lru_cache(maxsize=65536)
def _fit_of_fall(*counts: Count) -> float:
    return sum(weight * _fit(*fall, *counts) for fall, weight in zip(FALLS, FALL_WEIGHTS, strict=True))


@lru_cache(maxsize=65536)
def _fit_of_share(kept: float, before: Count, after: Count, history: Count) -> float:
    return sum(weight * _fit(rate, rate * kept, before, after, history) for rate, weight in USUAL_RATES)


def _logs_from_scores(
    before: Sequence[Observation], after: Sequence[Observation], falls: Sequence[float]
) -> list[float]:
    """As logarithms, one for each fall."""
    was, now = mean_score(before), mean_score(after)
    squares = sum([(t.score - was) ** 2 for t in before]) + sum([(t.score - now) ** 2 for t in after])
    spread = math.sqrt((SCORE_SPREAD**2 + squares) / (len(before) + len(after) - 1))
    weight = 1 / (1 / len(before) + 1 / len(after))
    seen = (was - now) / spread
    return [weight * fall * (seen - fall / 2) for fall in falls]
