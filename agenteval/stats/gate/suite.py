"""The sequential test for a drop that is spread over many tasks, none of which need be confirmed on its own.

Each round runs a new pair of many tasks. A pair in which head did worse multiplies the e-value by a factor above 1, and
one in which it did better by a factor equally far below 1. If nothing changed, both are equally likely, so the
e-value's expectation stays at 1. Rounds go on until the evidence is strong or has faded.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from agenteval.stats.gate.bayes_factors import BROAD_SCORE_FALLS, KEPT_SHARES, mean_exp, steadiness, suspicion_of_suite
from agenteval.stats.gate.evidence import (
    PAIR,
    SHARED_SERIES,
    Pair,
    TaskEvidence,
    all_below,
    level,
    mean_score,
    passes,
    together,
)

SUITE_SERIES = "suite"
SCORE_STEADINESS = 0.7  # used as the task's steadiness where a pair differs only in partial score
MAX_WEIGHT = 0.8  # of a gap in noisy scores, so that one wild score cannot undo all the evidence
MIN_SUSPICION = 0.5  # below this suspicion, the suite is not tested
MIN_SUSPICION_IF_QUICK = 10.0
MIN_FALL = 1.3  # how many standard errors a large suite must have fallen to be tested
LARGE_SUITE = 100  # tasks; a smaller suite needs less of a fall, as a real drop stands out less and the test is cheap
MIN_SUSPICION_TO_CONTINUE = 0.15
FUTILE_E_VALUE = 0.05
MAX_ROUNDS = 12
FIRST_ROUND = 50  # tasks; it doubles with each round
ROUNDS = tuple(FIRST_ROUND * 2**number for number in range(MAX_ROUNDS))
SMALL_ROUNDS = (12, 12, 12, 24)  # where most tasks fell, this few pairs usually show it
MOST_FELL = 0.4  # the share of the tasks by which those that fell must outnumber those that rose
MOST_FELL_STANDARD_ERRORS = 3.0  # chance does that in about one diff in 700
MIN_SHARE = 0.8  # a task gets another pair only if base has this share of the mean score
MAX_DROPS_PER_TASK = 3  # further drops are left to the task's own test, as they say nothing about the suite
MIN_E_VALUE_WITHOUT_STRONGEST = 4.0  # one bad round cannot block: the evidence must hold without it
DRIFT_STANDARD_ERRORS = 2.0


class SuiteEValue:
    """The evidence, gathered pair by pair, that head does worse than base across the suite.

    If no task is worse, the chance that `value` ever reaches x is at most 1/x, even if a pair's sides are correlated.
    """

    def __init__(self) -> None:
        self.drops: Counter[TaskEvidence] = Counter()
        self._rounds = [[0.0] * len(KEPT_SHARES)]  # each round's log factor, for each size of drop

    @property
    def value(self) -> float:
        return _e_value(self._rounds)

    @property
    def without_strongest_round(self) -> float:
        return _e_value(sorted(self._rounds, key=mean_exp)[:-1])

    async def run_round(self, tasks: Sequence[TaskEvidence], series: str) -> bool:
        """Run and add a new pair of each task. Returns whether the round changed the evidence."""
        steadinesses = [steadiness(task.known) for task in tasks]
        results = await together(task.run([PAIR], series) for task in tasks)
        self._rounds.append([0.0] * len(KEPT_SHARES))
        for task, steady, pairs in zip(tasks, steadinesses, results, strict=True):
            for pair in pairs:
                self.add_pair(task, pair, steady)
        return any(self._rounds[-1])

    def add_pair(self, task: TaskEvidence, pair: Pair, steady: float) -> None:
        """Update the evidence with one pair.

        A failure says more on a steady task, so the weight grows with `steady`, which must not depend on this pair.
        Where scores are noisy, a larger gap says more, so the weight grows with that.
        """
        drop = pair.drop(task.min_delta)
        if drop and self.drops[task] < MAX_DROPS_PER_TASK:
            self.drops[task] += drop
            for i, weight in enumerate(_weights(pair, steady, task.pooled_spread)):
                self._rounds[-1][i] += math.log1p(drop * weight)

    def log_ceiling(self, tasks: Sequence[TaskEvidence]) -> float:
        """The log of the most that more pairs of these tasks could make of the value. A drop at most doubles it."""
        return math.log(self.value) + math.log(2) * sum(MAX_DROPS_PER_TASK - self.drops[task] for task in tasks)

    def informative(self, tasks: Sequence[TaskEvidence]) -> list[TaskEvidence]:
        """The tasks worth another pair: those that head does not just replay, and where base has most to lose."""
        levels = {
            task: max(mean_score(task.known), passes(task.known) / len(task.known))
            for task in tasks
            if task.usable and not task.replayed and self.drops[task] < MAX_DROPS_PER_TASK
        }
        scoring = [value for value in levels.values() if value]
        least = MIN_SHARE * sum(scoring) / max(len(scoring), 1)
        return [task for task, value in levels.items() if value > least]


def _weights(pair: Pair, steady: float, spread: float) -> list[float]:
    """How far the pair moves the e-value, for each size of drop. Each is below 1, and the same if its sides swap."""
    if pair.base.passed == pair.head.passed:
        if spread:
            gap = abs(pair.base.score - pair.head.score) / spread
            return [min(math.tanh(fall * gap / 2), MAX_WEIGHT) for fall in BROAD_SCORE_FALLS]
        steady = SCORE_STEADINESS
    return [(1 - kept) / (1 + kept - 2 * kept * steady) for kept in KEPT_SHARES]


def _e_value(rounds: Sequence[Sequence[float]]) -> float:
    return mean_exp([sum(logs) for logs in zip(*rounds, strict=True)])


def most_fell(moves: Sequence[int], standard_errors: float = MOST_FELL_STANDARD_ERRORS) -> bool:
    """Whether falls (+1) far outnumber rises (-1) among these moves, one for each task."""
    return sum(moves) >= MOST_FELL * len(moves) and _standard_errors(moves) >= standard_errors


async def suite_regressed(
    tasks: Sequence[TaskEvidence], evidence: SuiteEValue, rounds: Sequence[int], alpha: float, *, quick: bool
) -> bool:
    """Whether new pairs confirm a drop across the suite. None are run unless the trials so far suggest one.

    `rounds` has the most tasks to run in each round. Calls that add to the same `evidence` are one sequential test, so
    `alpha` bounds their false alarms together.
    """
    min_fall = MIN_FALL * min(1, len(tasks) / LARGE_SUITE) ** 2
    least = MIN_SUSPICION_IF_QUICK if quick else MIN_SUSPICION
    touched = [task for task in tasks if task.usable and not task.replayed]
    if len(touched) < 2 or suspicion_of_suite(touched) < least or _standard_errors(map(_fall, touched)) <= min_fall:
        return False
    rounds_without_difference = 0
    for size in rounds:
        chosen = sorted(evidence.informative(touched), key=lambda task: task.asked("head", SUITE_SERIES))
        if evidence.log_ceiling(chosen) < -math.log(alpha):
            break
        if await evidence.run_round(chosen[:size], SUITE_SERIES):
            rounds_without_difference = 0
        else:
            rounds_without_difference += 1
        # The evidence must hold without its strongest round, in which head may have met a burst of bad answers.
        if evidence.value >= 1 / alpha and evidence.without_strongest_round >= MIN_E_VALUE_WITHOUT_STRONGEST:
            return lower_on_balance(touched)
        if (
            rounds_without_difference > 1
            or evidence.value < FUTILE_E_VALUE
            or suspicion_of_suite(touched) < MIN_SUSPICION_TO_CONTINUE
        ):
            break
    return False


def lower_on_balance(tasks: Sequence[TaskEvidence]) -> bool:
    """Whether the tasks lost more than they gained. The e-value favours steady tasks, so it does not show this."""
    return sum(map(_fall, tasks)) > 0


def _fall(task: TaskEvidence) -> float:
    """How far head is below base on this task.

    Trials that were run because head failed are left out. They would even out head's bad luck, but not base's.
    """
    planned = max(task.past.cached, task.asked("head"), task.stored or 0)
    unbiased = {
        key: trial
        for key, trial in task.trials.items()
        if key.series == SUITE_SERIES or (key.series == SHARED_SERIES and key.index < planned)
    }
    base = [trial for key, trial in unbiased.items() if key.side == "base"]
    head = [trial for key, trial in unbiased.items() if key.side == "head"]
    return level(task.history + base or task.base) - level(head or task.head)


def _standard_errors(falls: Iterable[float]) -> float:
    """How many standard errors the sum of the falls is above zero."""
    falls = list(falls)
    return sum(falls) / (math.hypot(*falls) or 1)


def base_has_drifted(tasks: Sequence[TaskEvidence]) -> bool:
    """Whether base's new trials are worse than its old ones across the suite.

    If so, the retried tasks forget their old trials, and those whose new trials are all lower are marked as drifted.
    """
    retried = [task for task in tasks if task.old_base and task.asked("base", SUITE_SERIES) and task.new_base]
    if _standard_errors(level(task.old_base) - level(task.new_base) for task in retried) <= DRIFT_STANDARD_ERRORS:
        return False
    for task in retried:
        task.drift = all_below(task.old_base, task.new_base, task.min_delta)
        task.forget_old_trials()
    return True
