"""The suite test: whole rounds of pairs, until the evidence of a broad drop is strong or has faded."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from agenteval.gate.belief import steadiness
from agenteval.gate.evidence import (
    HEAD,
    PAIR,
    SHARED,
    Pair,
    TaskEvidence,
    contradicts,
    draw_batch,
    level,
    mean_score,
    outlast_burst,
    passes,
)
from agenteval.gate.figures import difference_interval, sides_of
from agenteval.gate.interface import Question, Sampler
from agenteval.gate.suspects import rest_of_least_trials

KEPT_SHARES = (0.93, 0.86, 0.72, 0.35)  # one bet for each share of base's passes that head might keep
SCORE_STEADINESS = 0.7  # stands in where a pair differs only in partial score

RECHECK = "recheck"
MOST_ROUNDS = 10
GIVE_UP = 0.5
LEAST_SHARE = 0.6  # of the usual score, for a task to stay in later rounds
GIVE_UP_RECHECK = 0.1
WORTH_RECHECKING = 10.0
QUIET_ROUNDS = 2  # in a row, in which no further task differed
DRIFT_STANDARD_ERRORS = 2.0
MOST_DROPS_PER_TASK = 3  # past this it is a case for the task's own test, and says nothing more about the suite
HOLDS_UP = 10.0  # the growth that an alarm must show without its strongest round
SECOND_LOOK_TASKS = 30


class SuiteEValue:
    """A bet, pair after pair, that head does worse. An unchanged agent makes it a fair game, coupled or not.

    So with no task worse, the chance that it ever reaches x is at most 1/x.
    """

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

    def without(self, part: "SuiteEValue") -> float:
        """The value had these of its bets not been made."""
        return _mean_growth([log - other for log, other in zip(self._logs, part._logs, strict=True)])

    @property
    def value(self) -> float:
        return _mean_growth(self._logs)


def _mean_growth(logs: Sequence[float]) -> float:
    return sum(math.exp(min(log, 500)) for log in logs) / len(logs)


@dataclass
class SuiteResult:
    regressed: bool = False
    drift: bool = False


class SuiteTest:
    """Only pairs drawn together can raise the alarm, and never one round alone. The others call for a recheck."""

    def __init__(self, tasks: Sequence[TaskEvidence], question: Question, sampler: Sampler) -> None:
        self._tasks = [task for task in tasks if task.pairs]
        self._min_delta = question.min_delta
        self._sampler = sampler
        self._enough = 2 / question.alpha
        self._all = SuiteEValue(question.min_delta)
        self._fresh = SuiteEValue(question.min_delta)
        self._rounds = [SuiteEValue(question.min_delta)]  # the same bets, round by round
        self._any_stale = False
        self._drops: Counter[TaskEvidence] = Counter()

    def run(self) -> SuiteResult:
        """Go on from the least rounds, which the tasks hold already."""
        first_pairs = [list(task.pairs) for task in self._tasks]
        rounds = min((len(task.pairs) for task in self._tasks), default=0)
        moved = [self._bet(task, task.pairs) for task in self._tasks]
        quiet = 0 if any(moved) else rounds
        while rounds < MOST_ROUNDS and quiet < QUIET_ROUNDS and self._undecided():
            quiet = 0 if self._round(self._informative(SHARED), SHARED) else quiet + 1
            rounds += 1
        drift = self._any_stale and self._looks_lower(first_pairs) and self._recheck()
        alarm = self._fresh.value >= self._enough and self._lower_on_balance()
        return SuiteResult(alarm and self._holds_up(), drift)

    def _holds_up(self) -> bool:
        """Whether the drop shows outside its strongest round, in which one side may have met a burst of bad answers."""
        if all(task.stored is not None for task in self._tasks):
            return self._holds_up_beside_stored()
        for _ in range(MOST_ROUNDS):
            if not GIVE_UP_RECHECK <= self._without_strongest_round() < HOLDS_UP:
                break
            self._drops.clear()
            self._round(self._most_telling(self._informative(RECHECK)), RECHECK)
        return self._without_strongest_round() >= HOLDS_UP

    def _without_strongest_round(self) -> float:
        return self._fresh.without(max(self._rounds, key=lambda bets: bets.value))

    def _holds_up_beside_stored(self) -> bool:
        """Head ran alone, so a burst may have spanned every round. The drop must show again once that is over."""
        tasks = [task for task in self._tasks if task.usable and not task.copies]
        outlast_burst(self._sampler, self._most_telling(tasks), "head", SHARED)
        draw_batch(self._sampler, [request for task in tasks for request in rest_of_least_trials(task, 0)], SHARED)
        later = SuiteEValue(self._min_delta)
        for number in range(min(MOST_ROUNDS, max((len(task.base) for task in tasks), default=0) + 1)):
            counts = {task: len(task.head) for task in tasks if task.usable}
            draw_batch(self._sampler, [(task, HEAD) for task in counts], SHARED)
            for task, count in counts.items():
                if len(task.head) > count and not task.copies:
                    others = list(task.base)
                    stored = others.pop(number % len(others))
                    later.bet(Pair(stored, task.head[-1], False, passes(others), len(others)))
            if not GIVE_UP_RECHECK <= later.value < self._enough:
                break
        return later.value >= self._enough

    def _most_telling(self, tasks: Sequence[TaskEvidence]) -> list[TaskEvidence]:
        """Those that fell, and then those that base passes most steadily."""

        def promise(task: TaskEvidence) -> tuple[bool, float]:
            known = task.history + task.base
            return sum(pair.drop(self._min_delta) for pair in task.pairs) > 0, steadiness(passes(known), len(known))

        return sorted(tasks, key=promise, reverse=True)[:SECOND_LOOK_TASKS]

    def _undecided(self) -> bool:
        return GIVE_UP <= self._all.value < (WORTH_RECHECKING if self._any_stale else self._enough)

    def _looks_lower(self, first_pairs: Sequence[Sequence[Pair]]) -> bool:
        """An interval below zero counts too: the report would blame the commit for it."""
        if self._all.value >= WORTH_RECHECKING:
            return True
        return difference_interval([sides_of(pairs) for pairs in first_pairs])[1] < 0

    def _recheck(self) -> bool:
        """Run both sides anew, and say whether base has drifted."""
        seen = {t: len(t.pairs) for t in self._tasks if t.usable and t.stored is None and not t.replayed}
        chosen = list(seen)
        self._drops.clear()
        quiet = 0
        for _ in range(MOST_ROUNDS):
            quiet = 0 if self._round(chosen, RECHECK) else quiet + 1
            if quiet >= QUIET_ROUNDS or not GIVE_UP_RECHECK <= self._fresh.value < self._enough:
                break
            chosen = self._informative(RECHECK)
        split = {t: (t.pairs[:count], t.pairs[count:]) for t, count in seen.items() if t.pairs[count:]}
        if not base_has_drifted(list(split.values())):
            return False
        for task, (_, new) in split.items():
            task.drift = contradicts(task.old_base, [pair.base for pair in new], self._min_delta, 1)
            task.keep_only(RECHECK, new)
        return True

    def _informative(self, series: str) -> list[TaskEvidence]:
        """The tasks worth another round: those that head has touched, and where base has most to lose."""
        levels = {
            task: max(mean_score(known := task.history + task.base), passes(known) / len(known))
            for task in self._tasks
            if (task.stored is None or (series == SHARED and task.asked("base") < task.stored))
            and self._drops[task] < MOST_DROPS_PER_TASK
            and task.usable
            and not task.replayed
        }
        scoring = [value for value in levels.values() if value]
        least = LEAST_SHARE * sum(scoring) / max(len(scoring), 1)
        return [task for task, value in levels.items() if value > least]

    def _round(self, tasks: Sequence[TaskEvidence], series: str) -> bool:
        counts = [len(task.pairs) for task in tasks]
        self._rounds.append(SuiteEValue(self._min_delta))
        draw_batch(self._sampler, [(task, PAIR) for task in tasks], series)
        moved = [self._bet(task, task.pairs[count:]) for task, count in zip(tasks, counts, strict=True)]
        return any(moved)

    def _bet(self, task: TaskEvidence, pairs: Sequence[Pair]) -> bool:
        """Say whether this task's sides differed for the first time."""
        differed_before = task in self._drops
        for pair in pairs:
            drop = pair.drop(self._min_delta)
            if not drop or pair.copied or self._drops[task] >= MOST_DROPS_PER_TASK:
                continue
            self._drops[task] += drop
            self._all.bet(pair)
            # Where base cannot be run, its stored trials are all that there will ever be.
            if pair.fresh or task.stored is not None:
                self._fresh.bet(pair)
                self._rounds[-1].bet(pair)
            else:
                self._any_stale = True
        return task in self._drops and not differed_before

    def _lower_on_balance(self) -> bool:
        """The stakes favour steady tasks, but a suite that gained more than it lost has not regressed."""
        return sum(sum(p.drop(self._min_delta) for p in t.pairs) / len(t.pairs) for t in self._tasks) > 0


def base_has_drifted(tasks: Sequence[tuple[Sequence[Pair], Sequence[Pair]]]) -> bool:
    """Whether base did worse across the suite in the new pairs: then the provider changed, and not the commit.

    Takes (earlier pairs, new pairs) per task.
    """
    falls = []
    for earlier, new in tasks:
        if stored := [pair.base for pair in earlier if not pair.fresh]:
            falls.append(level(stored) - level([pair.base for pair in new]))
    return sum(falls) > DRIFT_STANDARD_ERRORS * math.sqrt(sum(fall**2 for fall in falls))
