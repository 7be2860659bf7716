"""Confirming suspects on new pairs. What made a task a suspect is never counted as evidence against it."""

import math
from collections.abc import Sequence

from agenteval.gate.belief import FALLS, odds_of_fall
from agenteval.gate.decision import Question
from agenteval.gate.drift import PAIRS_TO_SHOW_DRIFT, contradicts
from agenteval.gate.record import PAIR, Record, draw_batch
from agenteval.gate.sampling import Sampler
from agenteval.gate.trial import Pair, Trial, looks_worse, mean_score

MOST_PAIRS = 40
GIVE_UP = 0.1
LARGEST_CLAIM = 100.0  # on the shared alpha, so that one glaring suspect does not starve the others
SLOTS = 10  # trials that usually run at once


def _payoffs(rate: float, later_rate: float) -> dict[tuple[bool, bool], float]:
    """Each outcome's likelihood under a fall, over its likelihood under the mean of the two rates.

    With equal true rates the expectation is at most 1. Pairs that agree pay under 1, so coupling only lowers it.
    """
    mean = (rate + later_rate) / 2
    first = {True: rate / mean, False: (1 - rate) / (1 - mean)}
    second = {True: later_rate / mean, False: (1 - later_rate) / (1 - mean)}
    return {(was, now): first[was] * second[now] for was in first for now in second}


PAYOFFS = [_payoffs(*fall) for fall in FALLS]


class Case:
    """The e-value that one task moved in `direction`: 1 for down, -1 for up."""

    def __init__(self, record: Record, direction: int, min_delta: float) -> None:
        self.record = record
        self.pairs: list[Pair] = []
        self._direction = direction
        self._min_delta = min_delta
        self._seen = len(record.pairs)
        self._by_passes = [1.0] * len(FALLS)
        self._by_scores = [1.0] * len(FALLS)
        self._midpoint = self._find_midpoint()

    @property
    def value(self) -> float:
        return (sum(self._by_passes) + sum(self._by_scores)) / (2 * len(FALLS))

    @property
    def odds(self) -> float:
        history = self.record.history if self._direction > 0 else ()
        return odds_of_fall(*self._ordered(self.record.base, self.record.head), history)

    @property
    def large_enough(self) -> bool:
        sides = self._ordered([pair.base for pair in self.pairs], [pair.head for pair in self.pairs])
        return looks_worse(*sides, self._min_delta)

    @property
    def contradicts_stored(self) -> bool:
        record = self.record
        return contradicts(record.old_base, record.new_base + record.head, self._min_delta, self._direction)

    def take_new_pairs(self) -> None:
        for pair in self.record.pairs[self._seen + len(self.pairs) :]:
            self.pairs.append(pair)
            was, now = (pair.base, pair.head) if self._direction > 0 else (pair.head, pair.base)
            for i, payoff in enumerate(PAYOFFS):
                self._by_passes[i] *= payoff[was.passed, now.passed]
                self._by_scores[i] *= payoff[was.score > self._midpoint, now.score > self._midpoint]
        # Moved only after the bets are settled: a line drawn with the pair in view would rig them.
        self._midpoint = self._find_midpoint()

    def _find_midpoint(self) -> float:
        return (mean_score(self.record.base) + mean_score(self.record.head)) / 2

    def _ordered(self, base: list[Trial], head: list[Trial]) -> tuple[list[Trial], list[Trial]]:
        return (base, head) if self._direction > 0 else (head, base)


def confirm(
    records: Sequence[Record], question: Question, sampler: Sampler, *, alpha: float, cleared: float, direction: int
) -> set[str]:
    """The ids of the tasks that moved. The chance that any of them did not is at most `alpha`."""
    series = "confirm" if direction > 0 else "gain"
    cases = [Case(record, direction, question.min_delta) for record in records]
    claims = {case: math.sqrt(min(max(case.odds, 1.0), LARGEST_CLAIM)) for case in cases}
    total = sum(claims.values())
    confirmed = set()
    while cases:
        at_once = 2 if 4 * len(cases) <= SLOTS else 1
        draw_batch(sampler, [(case.record, PAIR) for case in cases for _ in range(at_once)], series)
        still_open = []
        for case in cases:
            record = case.record
            case.take_new_pairs()
            if case.value >= total / (claims[case] * alpha) and case.large_enough:
                confirmed.add(record.task_id)
            elif case.contradicts_stored and len(case.pairs) >= PAIRS_TO_SHOW_DRIFT:
                record.drift = True
                record.keep_only(series, case.pairs)
            elif record.usable and record.asked("head", series) < MOST_PAIRS:
                promising = case.value >= GIVE_UP and (case.odds >= cleared or case.value > 1)
                if promising or case.contradicts_stored:
                    still_open.append(case)
        cases = still_open
    return confirmed
