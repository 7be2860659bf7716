"""The test of the suite: new pairs of many tasks, until the evidence of a broad drop is strong or has faded."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from agenteval.gate.belief import KEPT_SHARES, mean_growth, steadiness, suspicion_of_suite
from agenteval.gate.evidence import PAIR, SHARED, Pair, TaskEvidence, all_below, level, mean_score, passes, together

SUITE = "suite"  # the series
SCORE_STEADINESS = 0.7  # stands in where a pair differs only in partial score
WORTH_TESTING = 0.5  # suspicion of the suite
WORTH_TESTING_QUICKLY = 10.0
LEAST_FALL = 1.3  # in standard errors, for a large suite to be worth testing
LARGE_SUITE = 100  # in a smaller one a real drop stands out less, and the test costs less
WORTH_GOING_ON = 0.15
GIVE_UP = 0.05
MOST_ROUNDS = 12
FIRST_ROUND = 50  # tasks; it doubles with each round
LEAST_SHARE = 0.8  # of the usual score, for a task to be worth a pair
MOST_DROPS_PER_TASK = 3  # past this it is a case for the task's own test, and says nothing more about the suite
HOLDS_UP = 4.0  # the growth that an alarm must show without its strongest round
DRIFT_STANDARD_ERRORS = 2.0


class SuiteEValue:
    """A bet, pair after pair, that head does worse. An unchanged agent makes it a fair game, coupled or not.

    So with no task worse, the chance that it ever reaches x is at most 1/x.
    """

    def __init__(self) -> None:
        self.drops: Counter[TaskEvidence] = Counter()
        self._rounds = [[0.0] * len(KEPT_SHARES)]  # the logarithm of each round's growth, for each share

    @property
    def value(self) -> float:
        return _growth(self._rounds)

    @property
    def without_strongest_round(self) -> float:
        return _growth(sorted(self._rounds, key=mean_growth)[:-1])

    async def round(self, tasks: Sequence[TaskEvidence], series: str) -> bool:
        """Bet on a new pair of each task, and say whether any pair's sides differed."""
        stakes = [steadiness(task.known) for task in tasks]
        drawn = await together(task.draw([PAIR], series) for task in tasks)
        self._rounds.append([0.0] * len(KEPT_SHARES))
        for task, steady, pairs in zip(tasks, stakes, drawn, strict=True):
            for pair in pairs:
                self.bet(task, pair, steady)
        return any(self._rounds[-1])

    def bet(self, task: TaskEvidence, pair: Pair, steady: float) -> None:
        """A failure says more on a steady task, so more is staked there. `steady` must not depend on this pair."""
        if (drop := pair.drop(task.min_delta)) and self.drops[task] < MOST_DROPS_PER_TASK:
            self.drops[task] += drop
            steady = steady if pair.base.passed != pair.head.passed else SCORE_STEADINESS
            for i, kept in enumerate(KEPT_SHARES):
                self._rounds[-1][i] += math.log1p(drop * (1 - kept) / (1 + kept - 2 * kept * steady))

    def informative(self, tasks: Sequence[TaskEvidence]) -> list[TaskEvidence]:
        """The tasks worth another pair: those that head has touched, and where base has most to lose."""
        levels = {
            task: max(mean_score(known := task.known), passes(known) / len(known))
            for task in tasks
            if task.usable and not task.replayed and self.drops[task] < MOST_DROPS_PER_TASK
        }
        scoring = [value for value in levels.values() if value]
        least = LEAST_SHARE * sum(scoring) / max(len(scoring), 1)
        return [task for task, value in levels.items() if value > least]


def _growth(rounds: Sequence[Sequence[float]]) -> float:
    return mean_growth([sum(logs) for logs in zip(*rounds, strict=True)])


async def suite_regressed(tasks: Sequence[TaskEvidence], alpha: float, *, quick: bool) -> bool:
    least_fall = LEAST_FALL * min(1, len(tasks) / LARGE_SUITE) ** 2
    least = WORTH_TESTING_QUICKLY if quick else WORTH_TESTING
    touched = [task for task in tasks if task.usable and not task.replayed]
    if len(touched) < 2 or suspicion_of_suite(touched) < least or _standard_errors(map(_fall, touched)) <= least_fall:
        return False
    bets, quiet = SuiteEValue(), 0
    for number in range(MOST_ROUNDS):
        chosen = sorted(bets.informative(touched), key=lambda task: task.asked("head", SUITE))
        quiet = 0 if await bets.round(chosen[: FIRST_ROUND << number], SUITE) else quiet + 1
        # In one round alone, one side may have met a burst of bad answers.
        if bets.value >= 1 / alpha and bets.without_strongest_round >= HOLDS_UP:
            return lower_on_balance(touched)
        if quiet > 1 or bets.value < GIVE_UP or suspicion_of_suite(touched) < WORTH_GOING_ON:
            break
    return False


def lower_on_balance(tasks: Sequence[TaskEvidence]) -> bool:
    """The stakes favour steady tasks, but a suite that gained more than it lost has not regressed."""
    return sum(map(_fall, tasks)) > 0


def _fall(task: TaskEvidence) -> float:
    """Without the trials that followed a failure of head: they would even out its bad luck, and not base's."""
    fair = [(draw.side, trial) for draw, trial in task.trials.items() if draw.series in (SHARED, SUITE)]
    base, head = ([trial for its_side, trial in fair if its_side == side] for side in PAIR)
    return level(task.history + base or task.base) - level(head or task.head)


def _standard_errors(falls: Iterable[float]) -> float:
    """How far their sum is from zero."""
    falls = list(falls)
    return sum(falls) / (math.hypot(*falls) or 1)


def base_has_drifted(tasks: Sequence[TaskEvidence]) -> bool:
    """Whether base's new trials are worse than its old ones across the suite. Marks the tasks that show it plainly."""
    retried = [task for task in tasks if task.old_base and task.asked("base", SUITE) and task.new_base]
    if _standard_errors(level(task.old_base) - level(task.new_base) for task in retried) <= DRIFT_STANDARD_ERRORS:
        return False
    for task in retried:
        task.drift = all_below(task.old_base, task.new_base, task.min_delta)
        task.forget_old_trials()
    return True
