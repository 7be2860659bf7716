"""Bayesian estimates that decide which tasks get more trials, and how much weight a result gets.

A task's "suspicion" is a Bayes factor: how much better a drop explains its trials than no change does. Pass rates are
modelled on a small grid of priors, and partial scores as normal. These estimates only steer. The tests in `confirm` and
`suite` are valid whatever they say, so a poor prior costs trials or power and never causes a false alarm.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

from agenteval.stats.gate.evidence import ROUNDING, TaskEvidence, mean_score, passes
from agenteval.stats.gate.interface import ScoredTrial

# The prior, as (pass rate, weight). Most tasks nearly always pass or nearly always fail.
PRIOR_PASS_RATES = ((0.02, 0.3), (0.2, 0.13), (0.5, 0.14), (0.8, 0.13), (0.98, 0.3))
# The drops in a single task that are worth finding, as (base's pass rate, head's pass rate).
FALLS = ((0.98, 0.02), (0.98, 0.3), (0.98, 0.55), (0.75, 0.04), (0.8, 0.25))
FALL_WEIGHTS = (0.25, 0.2, 0.45, 0.05, 0.05)

# The sizes of a drop across the suite: the share of base's passes that head keeps, or how far partial scores fall, in
# standard deviations.
KEPT_SHARES = (0.93, 0.86, 0.72, 0.35)
BROAD_SCORE_FALLS = (0.4, 0.6, 1.0, 1.8)

CLEARED = 0.5  # below this suspicion, a task gets no more trials
SUSPECT = 5.0  # from this suspicion on, a flaky task is reported as `lower` or `higher`

STALE_HISTORY = 0.1  # the chance that history says nothing about base as it is today
SCORE_SPREAD = 0.1  # the assumed standard deviation of partial scores, until trials show it
POOLED_TRIALS = 6  # the suite's spread takes its place, and counts as this many of the task's own trials
LEAST_POOLED_SPREAD = 0.05  # below this, the drops that are sought would be too small to matter
SCORE_FALLS = (1.5, 3.0)  # the drops in one task's partial score that are worth finding, in standard deviations
MAX_COUNTED = 60  # longer counts are scaled down to this, or their likelihoods would underflow

PassCount = tuple[int, int]  # passes, trials


def suspicion(task: TaskEvidence) -> float:
    """How much better a fall explains this task's trials than no change does: a Bayes factor."""
    return bayes_factor_of_drop(task.base, task.head, task.history, task.pooled_spread)


def suspicion_by_scores(task: TaskEvidence) -> float:
    """The same, by its partial scores alone. It is 0 if the task has none."""
    return _bayes_factor_by_scores(task.base, task.head, task.history, task.pooled_spread)


def bayes_factor_of_drop(
    before: Sequence[ScoredTrial], after: Sequence[ScoredTrial], history: Sequence[ScoredTrial] = (), pooled: float = 0
) -> float:
    """The Bayes factor for a drop from `before` to `after`, by passes or by partial scores, whichever is larger."""
    counts = _count(before), _count(after), _count(history)
    by_passes = _likelihood_of_drop(*counts) / _likelihood_of_kept_share(1, *counts)
    return max(by_passes, _bayes_factor_by_scores(before, after, history, pooled))


def _bayes_factor_by_scores(
    before: Sequence[ScoredTrial], after: Sequence[ScoredTrial], history: Sequence[ScoredTrial], pooled: float
) -> float:
    earlier = [*history, *before]
    if not earlier or not is_graded([*earlier, *after]):
        return 0
    with_history = mean_exp(_log_ratios_from_scores(earlier, after, SCORE_FALLS, pooled))
    without_history = mean_exp(_log_ratios_from_scores(before or earlier, after, SCORE_FALLS, pooled))
    return max(with_history, without_history * STALE_HISTORY)


def suspicion_of_suite(tasks: Sequence[TaskEvidence]) -> float:
    """The Bayes factor for a drop that is spread over all tasks."""
    by_task = [_log_ratios_of_broad_drop(task) for task in tasks]
    by_size_of_drop = [sum(logs) for logs in zip(*by_task, strict=True)]
    return mean_exp(by_size_of_drop or [0])


def _log_ratios_of_broad_drop(task: TaskEvidence) -> list[float]:
    """One task's log likelihood ratio against no change, for each size of a drop across the suite."""
    trials = task.known + task.head
    if passes(trials) in (0, len(trials)) and is_graded(trials):
        return _log_ratios_from_scores(task.known, task.head, BROAD_SCORE_FALLS, task.pooled_spread)
    counts = _count(task.base), _count(task.head), _count(task.history)
    unchanged = _likelihood_of_kept_share(1, *counts)
    return [math.log(_likelihood_of_kept_share(kept, *counts) / unchanged) for kept in KEPT_SHARES]


def mean_exp(logs: Sequence[float]) -> float:
    """The mean of ratios that are given as logarithms. Each is capped, so that it cannot overflow."""
    return sum(math.exp(min(log, 500)) for log in logs) / len(logs)


def is_graded(trials: Sequence[ScoredTrial]) -> bool:
    """Whether the scores say more than passed or failed."""
    return any(trial.score != trial.passed for trial in trials)


def steadiness(trials: Sequence[ScoredTrial]) -> float:
    """The chance that a task with these trials, having passed once more, passes again."""
    passed, count = _count(trials)
    once = _likelihood_of_kept_share(1, (passed + 1, count + 1), (0, 0), (0, 0))
    twice = _likelihood_of_kept_share(1, (passed + 2, count + 2), (0, 0), (0, 0))
    return twice / once


def _count(trials: Sequence[ScoredTrial]) -> PassCount:
    passed, count = passes(trials), len(trials)
    return (passed, count) if count <= MAX_COUNTED else (round(passed * MAX_COUNTED / count), MAX_COUNTED)


def _likelihood(rate: float, count: PassCount) -> float:
    passed, trials = count
    return rate**passed * (1 - rate) ** (trials - passed)


@lru_cache(maxsize=65536)
def _joint_likelihood(rate: float, later_rate: float, before: PassCount, after: PassCount, history: PassCount) -> float:
    """The likelihood of all the counts at these pass rates, allowing that the history may be stale."""
    unrelated = sum(weight * _likelihood(usual, history) for usual, weight in PRIOR_PASS_RATES)
    of_history = (1 - STALE_HISTORY) * _likelihood(rate, history) / unrelated + STALE_HISTORY
    return of_history * _likelihood(rate, before) * _likelihood(later_rate, after)


@lru_cache(maxsize=65536)
def _likelihood_of_drop(*counts: PassCount) -> float:
    return sum(weight * _joint_likelihood(*fall, *counts) for fall, weight in zip(FALLS, FALL_WEIGHTS, strict=True))


@lru_cache(maxsize=65536)
def _likelihood_of_kept_share(kept: float, before: PassCount, after: PassCount, history: PassCount) -> float:
    """The likelihood if head's pass rate is `kept` times base's. A share of 1 means no change."""
    return sum(
        weight * _joint_likelihood(rate, rate * kept, before, after, history) for rate, weight in PRIOR_PASS_RATES
    )


def _log_ratios_from_scores(
    before: Sequence[ScoredTrial], after: Sequence[ScoredTrial], falls: Sequence[float], pooled: float
) -> list[float]:
    """The log likelihood ratio against no change for each of `falls`, taking the scores to be normal."""
    assumed, trials = (pooled, POOLED_TRIALS) if pooled else (SCORE_SPREAD, 1)
    squares = trials * assumed**2 + _squares(before) + _squares(after)
    spread = math.sqrt(squares / (trials + len(before) + len(after) - 2))
    weight = 1 / (1 / len(before) + 1 / len(after))
    seen = (mean_score(before) - mean_score(after)) / spread
    return [weight * fall * (seen - fall / 2) for fall in falls]


def pooled_spread(tasks: Sequence[TaskEvidence]) -> float:
    """The standard deviation of a score over all these tasks, or 0 if their repeats are too few or all agree.

    It is measured within each side, so a change between the sides is not taken for noise.
    """
    sides = [trials for task in tasks for trials in (task.known, task.head)]
    repeats = sum(len(trials) - 1 for trials in sides)
    squares = sum(map(_squares, sides))
    if repeats < POOLED_TRIALS or squares < ROUNDING:
        return 0
    return max(math.sqrt(squares / repeats), LEAST_POOLED_SPREAD)


def _squares(trials: Sequence[ScoredTrial]) -> float:
    """The sum of the scores' squared distances from their mean."""
    mean = mean_score(trials)
    return sum([(trial.score - mean) ** 2 for trial in trials])
