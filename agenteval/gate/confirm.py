"""The test of a single task: a bet on new pairs, so that what made it a suspect never counts against it."""

import asyncio
from collections.abc import Awaitable, Sequence

from agenteval.gate.belief import FALLS, odds_of_fall
from agenteval.gate.evidence import PAIR, Pair, TaskEvidence, looks_worse, lost_every_pass, mean_score, together

PAIRS_AT_ONCE = (3, 4, 5, 6, 10, 12)  # growing, so that few trials wait on each other
GIVE_UP = 0.06
WORTH_GOING_ON = 3.0  # suspicion
MOST_CONFIRMED = 3  # once the diff blocks


def _payoffs(rate: float, later_rate: float) -> dict[tuple[bool, bool], float]:
    """Each outcome's likelihood under a fall, over its likelihood under the mean of the two rates.

    With equal true rates the expectation is at most 1. Pairs that agree pay under 1, so coupling only lowers it.
    """
    mean = (rate + later_rate) / 2
    first = {True: rate / mean, False: (1 - rate) / (1 - mean)}
    second = {True: later_rate / mean, False: (1 - later_rate) / (1 - mean)}
    return {(was, now): first[was] * second[now] for was in first for now in second}


PAYOFFS = [_payoffs(*fall) for fall in FALLS]


class Confirmation:
    """The tests of a diff's suspects, in `direction` 1 for down or -1 for up.

    Each takes its share of `alpha` before its pairs are drawn, so that bounds the chance that any is wrongly confirmed.
    """

    def __init__(self, alpha: float, direction: int = 1) -> None:
        self.confirmed: set[TaskEvidence] = set()
        self.tested: list[TaskEvidence] = []
        self._alpha = alpha
        self._direction = direction

    async def test(self, tasks: Sequence[TaskEvidence]) -> None:
        await together([self._bet(task, self._next_share(task)) for task in tasks])

    async def test_in_turn(self, tasks: Sequence[TaskEvidence], broken: Sequence[Awaitable[bool]], most: int) -> None:
        """Test each task that turns out to look broken, until `most` are confirmed.

        A task's turn comes once those before it cannot fill that number, so timing does not decide who is tested.
        """
        running: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as group:
            for task, looks_broken in zip(tasks, broken, strict=True):
                if not await looks_broken:
                    continue
                while running and len(running) + len(self.confirmed) >= most:
                    _, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                if len(self.confirmed) < most:
                    running.add(group.create_task(self._bet(task, self._next_share(task))))

    def _next_share(self, task: TaskEvidence) -> float:
        """1/4, 3/20, 1/10, …, which add up to 1."""
        self.tested.append(task)
        return self._alpha * 3 / (len(self.tested) + 2) / (len(self.tested) + 3)

    async def _bet(self, task: TaskEvidence, alpha: float) -> None:
        down = self._direction > 0
        before, after = (task.base, task.head) if down else (task.head, task.base)
        bets = [1.0] * (2 * len(PAYOFFS))  # for each fall, one on passes and one on partial scores
        pairs: list[Pair] = []
        steps_that_moved = 0
        for count in PAIRS_AT_ONCE:
            # Drawn before the pairs are: a line with them in view would rig the bets.
            line = (mean_score(task.base or task.history) + mean_score(task.head)) / 2
            new = await task.draw([PAIR] * count, "confirm" if down else "gain")
            pairs += (new := new if down else [Pair(pair.head, pair.base) for pair in new])
            for was, now in new:
                outcomes = (was.passed, now.passed), (was.score > line, now.score > line)
                paid = [payoff[outcome] for outcome in outcomes for payoff in PAYOFFS]
                bets = [bet * factor for bet, factor in zip(bets, paid, strict=True)]
            value = sum(bets) / len(bets)
            # One step alone may have met a burst of bad answers.
            steps_that_moved += any(pair.drop(task.min_delta) > 0 for pair in new)
            sides = [pair.base for pair in pairs], [pair.head for pair in pairs]
            if value >= 1 / alpha and steps_that_moved > 1 and looks_worse(*sides, task.min_delta):
                self.confirmed.add(task)
                return
            odds = odds_of_fall(before, after, task.history if down else ())
            likely = value > 1 or odds >= WORTH_GOING_ON or lost_every_pass(before, after)
            if not (task.usable and likely and value >= GIVE_UP):
                return
