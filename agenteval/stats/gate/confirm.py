"""The sequential test that confirms a change in a single task.

It uses only new pairs of trials, so the bad luck that made a task a suspect never counts against it. The evidence is an
e-value: a product of likelihood ratios, one for each pair, averaged over several sizes of drop. If nothing changed, the
chance that it ever reaches 1/alpha is at most alpha (Ville's inequality), so it may be checked after every batch.
"""

import asyncio
from collections.abc import Awaitable, Sequence

from agenteval.stats.gate.bayes_factors import FALLS, bayes_factor_of_drop
from agenteval.stats.gate.evidence import PAIR, Pair, TaskEvidence, looks_worse, lost_every_pass, mean_score, together

BATCH_SIZES = (3, 4, 5, 6, 10, 12, 20)  # in pairs; they grow, so that a long test needs few batches in a row
FUTILE_E_VALUE = 0.06  # below this, the test stops without confirming
MIN_SUSPICION_TO_CONTINUE = 3.0
MAX_CONFIRMED = 3  # how many tasks are confirmed once the diff is known to block
# A brief test goes on only while each pair multiplies the evidence by this much, as the pairs of a plain break do.
BRISK_GROWTH = 1.7


def _likelihood_ratios(rate: float, later_rate: float) -> dict[tuple[bool, bool], float]:
    """For each (base passed, head passed), its likelihood under a drop over that under the mean of the two rates.

    If the true rates are equal, the ratio's expectation is at most 1. A pair whose sides agree has a ratio below 1, so
    correlation between the sides can only lower the expectation.
    """
    mean = (rate + later_rate) / 2
    first = {True: rate / mean, False: (1 - rate) / (1 - mean)}
    second = {True: later_rate / mean, False: (1 - later_rate) / (1 - mean)}
    return {(was, now): first[was] * second[now] for was in first for now in second}


LIKELIHOOD_RATIOS = [_likelihood_ratios(*fall) for fall in FALLS]


class Confirmation:
    """Tests a diff's suspects, for a drop if `direction` is 1 and for a gain if it is -1.

    Each task is allotted its share of `alpha` before its pairs are run, so `alpha` bounds the chance that any task is
    wrongly confirmed.
    """

    def __init__(self, alpha: float, direction: int = 1) -> None:
        self.confirmed: set[TaskEvidence] = set()
        self.tested: list[TaskEvidence] = []
        self.given_up: set[TaskEvidence] = set()  # tested briefly, and neither confirmed nor cleared
        self._alpha = alpha
        self._shares = 0
        self._direction = direction

    async def test(self, tasks: Sequence[TaskEvidence], *, briefly: bool = False) -> None:
        """Test the tasks at once. With `briefly`, give up on any whose confirmation would take many pairs."""
        await together([self._test_task(task, self._allot_alpha(task), briefly=briefly) for task in tasks])

    async def test_in_turn(self, tasks: Sequence[TaskEvidence], broken: Sequence[Awaitable[bool]], every: bool) -> None:
        """Test each task that turns out to look broken, until `MAX_CONFIRMED` are confirmed or, with `every`, all.

        A task's turn comes once those before it cannot fill that number, so timing does not decide who is tested.
        A runaway's trials are dear, so it is tested only while no other task is, and none is confirmed.
        """
        running: set[asyncio.Task[None]] = set()
        async with asyncio.TaskGroup() as group:
            for task, looks_broken in zip(tasks, broken, strict=True):
                if not await looks_broken:
                    continue
                limit = len(tasks) if every else 1 if task.ran_away else MAX_CONFIRMED
                while running and len(running) + len(self.confirmed) >= limit:
                    _, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                if len(self.confirmed) < limit:
                    running.add(group.create_task(self._test_task(task, self._allot_alpha(task))))

    def _allot_alpha(self, task: TaskEvidence) -> float:
        """Record the task as tested and return its share of alpha."""
        self.tested.append(task)
        return self.next_share()

    def next_share(self) -> float:
        """The share of alpha for one more test. The shares 1/4, 3/20, 1/10, … add up to 1."""
        self._shares += 1
        return self._alpha * 3 / (self._shares + 2) / (self._shares + 3)

    async def _test_task(self, task: TaskEvidence, alpha: float, *, briefly: bool = False) -> None:
        """Run batches of pairs until the change is confirmed, or more pairs are unlikely to confirm it."""
        down = self._direction > 0
        before, after = (task.base, task.head) if down else (task.head, task.base)
        # Each size of drop has two e-values: one for passes and one for partial scores.
        e_values = [1.0] * (2 * len(LIKELIHOOD_RATIOS))
        pairs: list[Pair] = []
        batches_with_a_drop = 0
        for size in BATCH_SIZES:
            # The test is valid only if the threshold for a high score is fixed before the batch is run.
            threshold = (mean_score(task.base or task.history) + mean_score(task.head)) / 2
            batch = await task.run([PAIR] * size, "confirm" if down else "gain")
            if not down:
                batch = [Pair(pair.head, pair.base) for pair in batch]
            pairs += batch
            for pair in batch:
                passed = (pair.base.passed, pair.head.passed)
                scored_high = (pair.base.score > threshold, pair.head.score > threshold)
                factors = [ratios[passed] for ratios in LIKELIHOOD_RATIOS]
                factors += [ratios[scored_high] for ratios in LIKELIHOOD_RATIOS]
                e_values = [value * factor for value, factor in zip(e_values, factors, strict=True)]
            e_value = sum(e_values) / len(e_values)

            # One batch cannot confirm a drop on its own, because it may have met a burst of bad answers.
            batches_with_a_drop += any(pair.drop(task.min_delta) > 0 for pair in batch)
            sides = [pair.base for pair in pairs], [pair.head for pair in pairs]
            if e_value >= 1 / alpha and batches_with_a_drop > 1 and looks_worse(*sides, task.min_delta):
                self.confirmed.add(task)
                return
            suspicion = bayes_factor_of_drop(before, after, task.history if down else (), task.pooled_spread)
            promising = e_value > 1 or suspicion >= MIN_SUSPICION_TO_CONTINUE or lost_every_pass(before, after)
            if not (task.usable and promising and e_value >= FUTILE_E_VALUE):
                return
            # A task that has not fallen in any new pair is about to be cleared, which is worth finishing.
            slow = batches_with_a_drop > 0 and e_value < BRISK_GROWTH ** len(pairs)
            if briefly and slow and not lost_every_pass(before, after):
                self.given_up.add(task)
                return
