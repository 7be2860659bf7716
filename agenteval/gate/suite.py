"""The suite test: whole rounds of pairs, until the evidence of a broad drop is strong or has faded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from agenteval.gate.decision import Question
from agenteval.gate.drift import base_has_drifted, contradicts
from agenteval.gate.figures import difference_interval, sides_of
from agenteval.gate.record import PAIR, SHARED, Record, draw_batch
from agenteval.gate.sampling import Sampler
from agenteval.gate.trial import Pair, mean_score, passes
from agenteval.gate.wager import Wager

RECHECK = "recheck"
MOST_ROUNDS = 10
GIVE_UP = 0.5
LEAST_SHARE = 0.6  # of the usual score, for a task to stay in later rounds
GIVE_UP_RECHECK = 0.1
WORTH_RECHECKING = 10.0
QUIET_ROUNDS = 2  # in a row, in which no further task differed
MOST_DROPS_PER_TASK = 3  # past this it is a case for the task's own test, and says nothing more about the suite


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
        while rounds < MOST_ROUNDS and quiet < QUIET_ROUNDS and self._undecided():
            quiet = 0 if self._round(self._informative(SHARED), SHARED) else quiet + 1
            rounds += 1
        drift = self._any_stale and self._looks_lower(first_pairs) and self._recheck()
        return SuiteResult(self._fresh.value >= self._enough and self._lower_on_balance(), drift)

    def _undecided(self) -> bool:
        return GIVE_UP <= self._all.value < (WORTH_RECHECKING if self._any_stale else self._enough)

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
            record.drift = contradicts(record.old_base, [pair.base for pair in new], self._min_delta, 1)
            record.keep_only(RECHECK, new)
        return True

    def _informative(self, series: str) -> list[Record]:
        """The tasks worth another round: those that head has touched, and where base has most to lose."""
        levels = {
            record: max(mean_score(known := record.history + record.base), passes(known) / len(known))
            for record in self._records
            if (record.stored is None or (series == SHARED and record.asked("base") < record.stored))
            and self._drops[record] < MOST_DROPS_PER_TASK
            and record.usable
            and not record.replayed
        }
        scoring = [level for level in levels.values() if level]
        least = LEAST_SHARE * sum(scoring) / max(len(scoring), 1)
        return [record for record, level in levels.items() if level > least]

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
