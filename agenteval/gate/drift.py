"""Telling a provider that changed from a commit that did: base is compared with its own stored trials."""

import math
from collections.abc import Sequence

from agenteval.gate.trial import Pair, Trial, mean_score, sign_beyond

PAIRS_TO_SHOW_DRIFT = 8  # fewer, and one lucky stored pass of a hard task would often look like drift
STANDARD_ERRORS = 2.0


def base_has_drifted(tasks: Sequence[tuple[Sequence[Pair], Sequence[Pair]]]) -> bool:
    """Whether base did worse across the suite in the new pairs. Takes (earlier pairs, new pairs) per task."""
    falls = []
    for earlier, new in tasks:
        if stored := [pair.base for pair in earlier if not pair.fresh]:
            falls.append(_level(stored) - _level([pair.base for pair in new]))
    return sum(falls) > STANDARD_ERRORS * math.sqrt(sum(fall**2 for fall in falls))


def contradicts(stored: Sequence[Trial], new: Sequence[Trial], min_delta: float, direction: int) -> bool:
    """Whether every new trial of a task is below (direction 1) or above (-1) every stored one."""
    return bool(stored and new) and all(
        ((old.passed - trial.passed) or sign_beyond(old.score - trial.score, min_delta)) == direction
        for trial in new
        for old in stored
    )


def _level(trials: Sequence[Trial]) -> float:
    return mean_score(trials) + sum(trial.passed for trial in trials) / len(trials)
