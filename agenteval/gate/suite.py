"""The suite test: a bet, pair after pair, that head does worse. An unchanged agent makes it a fair game."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from agenteval.gate.belief import steadiness
from agenteval.gate.decision import Question
from agenteval.gate.drift import base_has_drifted
from agenteval.gate.figures import difference_interval, sides_of
from agenteval.gate.record import PAIR, SHARED, Pair, Record, draw_batch
from agenteval.gate.sampling import Sampler

RECHECK = "recheck"
KEPT_SHARES = (0.9, 0.8, 0.65, 0.3)  # one bet for each share of base's passes that head might keep
SCORE_STEADINESS = 0.7  # stands in where a pair differs only in partial score
MOST_ROUNDS = 10
GIVE_UP = 0.3
GIVE_UP_RECHECK = 0.1
WORTH_RECHECKING = 10.0
QUIET_ROUNDS = 2  # in a row, in which no further task differed
MOST_DROPS_PER_TASK = 3  # past this it is a case for the task's own test, and says nothing more about the suite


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


@dataclass
class SuiteResult:
    regressed: bool = False
    drift: bool = False


class SuiteTest:
    """Only pairs drawn together can raise the alarm. The others can only call for a recheck."""

    def __init__(self, records: Sequence[Record], question: Question, sampler: Sampler) -> None:
        self._records = [record for record in records if record.pairs]
        self._min_delta = question.min_delta
        self._sampler = sampler
        self._enough = 2 / question.alpha
        self._all = Wager(question.min_delta)
        self._fresh = Wager(question.min_delta)
        self._any_stale = False
        self._drops: Counter[Record] = Counter()

    def run(self) -> SuiteResult:
        """Go on from the least rounds, which the records hold already."""
        first_pairs = [list(record.pairs) for record in self._records]
        rounds = min((len(record.pairs) for record in self._records), default=0)
        moved = [self._bet(record, record.pairs) for record in self._records]
        quiet = 0 if any(moved) else rounds
        while rounds < MOST_ROUNDS and quiet < QUIET_ROUNDS and GIVE_UP <= self._all.value < self._enough:
            quiet = 0 if self._round(self._informative(SHARED), SHARED) else quiet + 1
            rounds += 1
        drift = self._any_stale and self._looks_lower(first_pairs) and self._recheck()
        return SuiteResult(self._fresh.value >= self._enough and self._lower_on_balance(), drift)

    def _looks_lower(self, first_pairs: Sequence[Sequence[Pair]]) -> bool:
        """An interval below zero counts too: the report would blame the commit for it."""
        if self._all.value >= WORTH_RECHECKING:
            return True
        return difference_interval([sides_of(pairs) for pairs in first_pairs])[1] < 0

    def _recheck(self) -> bool:
        """Run both sides anew, and say whether base has drifted."""
        seen = {r: len(r.pairs) for r in self._records if r.usable and r.stored is None and not r.replayed}
        chosen = list(seen)
        self._drops.clear()
        quiet = 0
        for _ in range(MOST_ROUNDS):
            quiet = 0 if self._round(chosen, RECHECK) else quiet + 1
            if quiet >= QUIET_ROUNDS or not GIVE_UP_RECHECK <= self._fresh.value < self._enough:
                break
            chosen = self._informative(RECHECK)
        split = {r: (r.pairs[:count], r.pairs[count:]) for r, count in seen.items() if r.pairs[count:]}
        if not base_has_drifted(list(split.values())):
            return False
        for record, (_, new) in split.items():
            record.keep_only(RECHECK, new)
        return True

    def _informative(self, series: str) -> list[Record]:
        """A task that never scored cannot fall, and one that head replayed has not been touched."""
        return [
            record
            for record in self._records
            if (record.stored is None or (series == SHARED and record.asked("base") < record.stored))
            and any(trial.score or trial.passed for trial in record.base + record.head + record.history)
            and self._drops[record] < MOST_DROPS_PER_TASK
            and record.usable
            and not record.replayed
        ]

    def _round(self, records: Sequence[Record], series: str) -> bool:
        counts = [len(record.pairs) for record in records]
        draw_batch(self._sampler, [(record, PAIR) for record in records], series)
        moved = [self._bet(record, record.pairs[count:]) for record, count in zip(records, counts, strict=True)]
        return any(moved)

    def _bet(self, record: Record, pairs: Sequence[Pair]) -> bool:
        """Say whether this task's sides differed for the first time."""
        differed_before = record in self._drops
        for pair in pairs:
            drop = pair.drop(self._min_delta)
            if not drop or self._drops[record] >= MOST_DROPS_PER_TASK:
                continue
            self._drops[record] += drop
            self._all.bet(pair)
            # Where base cannot be run, its stored trials are all that there will ever be.
            if pair.fresh or record.stored is not None:
                self._fresh.bet(pair)
            else:
                self._any_stale = True
        return record in self._drops and not differed_before

    def _lower_on_balance(self) -> bool:
        """The stakes favour steady tasks, but a suite that gained more than it lost has not regressed."""
        return sum(sum(p.drop(self._min_delta) for p in r.pairs) / len(r.pairs) for r in self._records) > 0
