"""A bet, pair after pair, that head does worse. An unchanged agent makes it a fair game, coupled or not."""

import math

from agenteval.gate.belief import steadiness
from agenteval.gate.trial import Pair

KEPT_SHARES = (0.93, 0.86, 0.72, 0.35)  # one bet for each share of base's passes that head might keep
SCORE_STEADINESS = 0.7  # stands in where a pair differs only in partial score


class Wager:
    """An e-value: with no task worse, the chance that it ever reaches x is at most 1/x."""

    def __init__(self, min_delta: float) -> None:
        self._min_delta = min_delta
        self._logs = [0.0] * len(KEPT_SHARES)

    def bet(self, pair: Pair) -> None:
        drop = pair.drop(self._min_delta)
        if not drop:
            return
        # A failure says more on a task that always passed, so more is staked there.
        flipped = pair.base.passed != pair.head.passed
        steady = steadiness(pair.earlier_passes, pair.earlier_trials) if flipped else SCORE_STEADINESS
        for i, kept in enumerate(KEPT_SHARES):
            self._logs[i] += math.log1p(drop * (1 - kept) / (1 + kept - 2 * kept * steady))

    @property
    def value(self) -> float:
        return sum(math.exp(min(log, 500)) for log in self._logs) / len(self._logs)
