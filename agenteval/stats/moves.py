"""Tells the real moves in a task's recorded score from those that may well be luck. It runs no trial."""

from collections.abc import Sequence
from itertools import chain, pairwise

from agenteval.stats.gate.bayes_factors import bayes_factor_of_drop
from agenteval.stats.gate.evidence import mean_score
from agenteval.stats.gate.interface import ScoredTrial

_LEAST_ODDS = 20.0  # about what a failure after three passes gives. One trial against one gives 7.


def beyond_luck(by_commit: Sequence[Sequence[ScoredTrial]], moves: Sequence[int]) -> list[int]:
    """Which of `moves` are unlikely to be luck. Each is an index into `by_commit`, the task's trials, oldest first.

    A move is weighed on all trials since the last such move, and on those that follow until the score moves again. One
    that takes back a clear move counts too, or the reader would think that the task had stayed where it went.
    """
    found = [0]
    clear_change = 0.0
    for at, until in pairwise([*moves, len(by_commit)]):
        before, after = _distinct(by_commit[found[-1] : at]), _distinct(by_commit[at:until])
        change = mean_score(by_commit[at]) - mean_score(by_commit[at - 1])
        higher, lower = (after, before) if change > 0 else (before, after)
        is_clear = bayes_factor_of_drop(higher, lower) >= _LEAST_ODDS
        if is_clear or change * clear_change < 0:
            found.append(at)
        clear_change = change if is_clear else 0.0
    return found[1:]


def _distinct(by_commit: Sequence[Sequence[ScoredTrial]]) -> list[ScoredTrial]:
    """A trial counts once, however many commits replayed it."""
    return list({trial.calls_digest or number: trial for number, trial in enumerate(chain(*by_commit))}.values())
