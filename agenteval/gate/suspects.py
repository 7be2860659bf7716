"""The test of single tasks: find the suspects, then confirm them.

Screening draws single trials, on the side that is in doubt, until each task is cleared or stands out. Confirmation
draws new pairs, so what made a task a suspect is never counted as evidence against it.
Where base cannot be run, an exact test compares more trials of head with the stored ones.
"""

import math
from collections.abc import Sequence

from agenteval.gate.belief import CLEARED, FALLS, is_graded, odds_of_fall, suspicion
from agenteval.gate.evidence import (
    BASE,
    HEAD,
    LONGEST_BURST,
    PAIR,
    SHARED,
    Observation,
    Pair,
    Request,
    TaskEvidence,
    contradicts,
    draw_batch,
    level,
    looks_worse,
    mean_score,
    outlast_burst,
    passes,
    sign_beyond,
)
from agenteval.gate.interface import Question, Sampler

MOST_LOOKS = 6
BASE_CHANCES = 3  # or one unlucky cached trial would hide a breakage for good
NEW_CHANCE = "chance"
LOW_SCORE = 0.6  # a pass with no more than this leaves as much room for a fall as a failure does
SMALL_SUITE = 40
WORTH_CONFIRMING = 2.0  # suspicion, once the looks have run out
STANDS_OUT = 15.0  # suspicion at which more looks would only put off the confirmation

MOST_PAIRS = 40
GIVE_UP = 0.1
LARGEST_CLAIM = 100.0  # on the shared alpha, so that one glaring suspect does not starve the others
PAIRS_TO_SHOW_DRIFT = 8  # fewer, and one lucky stored pass of a hard task would often look like drift
SLOTS = 10  # trials that usually run at once

LEAST_HEAD_TRIALS = 12
MOST_HEAD_TRIALS = 40
TRIALS_AFTER_BURST = 4


def clearing_level(tasks: int) -> float:
    """In a small suite each task is likelier to be the one that changed, and another look costs little."""
    return CLEARED * min(1.0, max(tasks / SMALL_SUITE, 0.125))


def screen(tasks: Sequence[TaskEvidence], sampler: Sampler, cleared: float, drift_series: str, chances: int) -> None:
    """Tasks whose stored trials are known to be stale go on in `drift_series`. Base has `chances` to pass."""
    for _ in range(MOST_LOOKS):
        requests = [request for task in tasks if task.usable for request in _next_look(task, cleared, chances)]
        draw_batch(sampler, [request for request in requests if not request[0].renewed], SHARED)
        draw_batch(sampler, [request for request in requests if request[0].renewed], drift_series)
        tasks = list(dict.fromkeys(task for task, _ in requests))


def suspects(tasks: Sequence[TaskEvidence], min_delta: float) -> list[TaskEvidence]:
    """The tasks to confirm, worst first."""
    found = [task for task in tasks if task.usable and not task.replayed and _is_suspect(task, min_delta)]
    return sorted(found, key=suspicion, reverse=True)


def wrongly_excused(tasks: Sequence[TaskEvidence], sampler: Sampler, min_delta: float) -> list[TaskEvidence]:
    """Of tasks that are no suspects, those where head always did badly, and base does better in a new trial.

    Base's bad results may all be replays of one bad moment, even under a version that has never run. Only a series of
    this comparison's own is sure to be new. Head then gets the same trial, which it replays if it asks the same.
    """
    counts = {task: len(task.base) for task in tasks if task.usable and all(map(_is_poor, task.head))}
    draw_batch(sampler, [(task, BASE) for task in counts], NEW_CHANCE)

    def base_did_better(task: TaskEvidence) -> bool:
        return contradicts(task.base[counts[task] :], task.head, min_delta, 1)

    better = list(filter(base_did_better, counts))
    draw_batch(sampler, [(task, HEAD) for task in better], NEW_CHANCE)
    return list(filter(base_did_better, better))


def _is_poor(trial: Observation) -> bool:
    return not trial.passed or trial.score <= LOW_SCORE


def _is_suspect(task: TaskEvidence, min_delta: float) -> bool:
    worse = looks_worse(task.base, task.head, min_delta)
    if worse and not task.varies(min_delta):
        return True  # whatever history says, nothing seen here speaks against a fall
    if contradicts(task.old_base, task.new_base + task.head, min_delta, 1):
        return True  # the commit or the provider: new pairs tell which
    if not worse and not (task.history and looks_worse(task.history + task.base, task.head, min_delta)):
        return False
    return suspicion(task) >= WORTH_CONFIRMING


def _next_look(task: TaskEvidence, cleared: float, chances: int) -> list[Request]:
    known = task.history + task.base
    head_passed = passes(task.head)
    if not head_passed and not passes(known) and len(known) < chances:
        return [(task, BASE)] * (chances - len(known))
    if task.replayed:
        # Replaying a failure shows nothing about the path that succeeds, so head follows base until that passes.
        if head_passed or not passes(known):
            return []
        if passes(task.base):
            return [(task, HEAD)] * (len(task.base) - len(task.head))
        return [(task, BASE)] * (chances - len(task.base))
    if not cleared <= suspicion(task) < STANDS_OUT:
        return []
    spotless = head_passed == len(task.head) and not is_graded(task.head)
    return [(task, HEAD if spotless or len(task.head) < len(known) else BASE)]


def _payoffs(rate: float, later_rate: float) -> dict[tuple[bool, bool], float]:
    """Each outcome's likelihood under a fall, over its likelihood under the mean of the two rates.

    With equal true rates the expectation is at most 1. Pairs that agree pay under 1, so coupling only lowers it.
    """
    mean = (rate + later_rate) / 2
    first = {True: rate / mean, False: (1 - rate) / (1 - mean)}
    second = {True: later_rate / mean, False: (1 - later_rate) / (1 - mean)}
    return {(was, now): first[was] * second[now] for was in first for now in second}


PAYOFFS = [_payoffs(*fall) for fall in FALLS]


class TaskEValue:
    """The e-value that one task moved in `direction`: 1 for down, -1 for up."""

    def __init__(self, task: TaskEvidence, direction: int, min_delta: float) -> None:
        self.task = task
        self.pairs: list[Pair] = []
        self._direction = direction
        self._min_delta = min_delta
        self._seen = len(task.pairs)
        self.rounds_that_moved = 0
        known = task.history + task.base
        self._was_steady = direction > 0 and len(known) > 1 and not any(map(_is_poor, known))
        self._trials_since_moved = 0  # of all tasks
        self._by_passes = [1.0] * len(FALLS)
        self._by_scores = [1.0] * len(FALLS)
        self._midpoint = _midpoint(task.base, task.head)

    @property
    def value(self) -> float:
        return (sum(self._by_passes) + sum(self._by_scores)) / (2 * len(FALLS))

    @property
    def odds(self) -> float:
        history = self.task.history if self._direction > 0 else ()
        return odds_of_fall(*self._ordered(self.task.base, self.task.head), history)

    @property
    def large_enough(self) -> bool:
        sides = self._ordered([pair.base for pair in self.pairs], [pair.head for pair in self.pairs])
        return looks_worse(*sides, self._min_delta)

    @property
    def contradicts_stored(self) -> bool:
        task = self.task
        return contradicts(task.old_base, task.new_base + task.head, self._min_delta, self._direction)

    @property
    def may_be_in_burst(self) -> bool:
        """Head still fails a task that base passed steadily. If base now fails too, that may soon be over."""
        return self._was_steady and self._trials_since_moved <= LONGEST_BURST and all(map(_is_poor, self.task.head))

    def take_new_pairs(self, trials_in_round: int) -> None:
        new = [pair for pair in self.task.pairs[self._seen :] if not pair.copied]
        self._seen = len(self.task.pairs)
        self.pairs += new
        moved = any(pair.drop(self._min_delta) == self._direction for pair in new)
        self.rounds_that_moved += moved
        self._trials_since_moved = 0 if moved else self._trials_since_moved + trials_in_round
        for pair in new:
            was, now = (pair.base, pair.head) if self._direction > 0 else (pair.head, pair.base)
            for i, payoff in enumerate(PAYOFFS):
                self._by_passes[i] *= payoff[was.passed, now.passed]
                self._by_scores[i] *= payoff[was.score > self._midpoint, now.score > self._midpoint]
        # Moved only after the bets are settled: a line drawn with the pair in view would rig them.
        self._midpoint = _midpoint(self.task.base, self.task.head)

    def _ordered(self, base: list[Observation], head: list[Observation]) -> tuple[list[Observation], list[Observation]]:
        return (base, head) if self._direction > 0 else (head, base)


def confirm(
    tasks: Sequence[TaskEvidence], question: Question, sampler: Sampler, *, alpha: float, cleared: float, direction: int
) -> set[str]:
    """The ids of the tasks that moved. The chance that any of them did not is at most `alpha`."""
    series = "confirm" if direction > 0 else "gain"
    tests = [TaskEValue(task, direction, question.min_delta) for task in tasks]
    claims = {test: math.sqrt(min(max(test.odds, 1.0), LARGEST_CLAIM)) for test in tests}
    total = sum(claims.values())
    confirmed = set()
    while tests:
        at_once = 2 if 4 * len(tests) <= SLOTS else 1
        draw_batch(sampler, [(test.task, PAIR) for test in tests for _ in range(at_once)], series)
        still_open = []
        for test in tests:
            task = test.task
            test.take_new_pairs(2 * at_once * len(tests))
            if test.value >= total / (claims[test] * alpha) and test.large_enough and test.rounds_that_moved > 1:
                confirmed.add(task.task_id)
            elif test.contradicts_stored and len(test.pairs) >= PAIRS_TO_SHOW_DRIFT and not test.may_be_in_burst:
                task.drift = True
                task.keep_only(series, test.pairs)
            elif task.usable and task.asked("head", series) < MOST_PAIRS:
                promising = test.value >= GIVE_UP and (test.odds >= cleared or test.value > 1)
                if promising or test.contradicts_stored or test.may_be_in_burst:
                    still_open.append(test)
        tests = still_open
    return confirmed


def rest_of_least_trials(task: TaskEvidence, least: int) -> list[Request]:
    """What is left of the stored trials, and of head's least number, once the pairs are drawn."""
    if not task.stored:
        return []
    return [(task, BASE)] * (task.stored - task.asked("base")) + [(task, HEAD)] * (least - task.asked("head"))


def judge_stored(
    tasks: Sequence[TaskEvidence], question: Question, sampler: Sampler, alpha_each: float
) -> tuple[set[str], dict[str, str]]:
    """The ids that regressed, and the passes of each task that looks broken but cannot be confirmed."""
    # Fixed before head's results are known and tested once, so stopping early can only clear a task.
    planned = {task: _head_trials_needed(len(task.base), alpha_each) for task in tasks if task.usable}
    doubtful = list(planned)
    while doubtful := [t for t in doubtful if t.usable and t.asked("head") < planned[t] and _in_doubt(t)]:
        # Doubling keeps the batches few.
        more = {t: min(t.asked("head"), planned[t] - t.asked("head")) for t in doubtful}
        draw_batch(sampler, [(task, HEAD) for task in doubtful for _ in range(more[task])])
    regressed, undecided = set(), {}
    for task, count in planned.items():
        if task.asked("head") < count or task.copies or not looks_worse(task.base, task.head, question.min_delta):
            continue
        if _p_value(task.base, task.head) <= alpha_each:
            regressed.add(task.task_id)
        elif _looks_broken(task, question.min_delta):
            sides = (task.base, task.head)
            undecided[task.task_id] = " → ".join(f"{passes(trials)}/{len(trials)}" for trials in sides)
    passing = _recover(sampler, [task for task in planned if task.task_id in regressed or task.task_id in undecided])
    return regressed - passing, {name: counts for name, counts in undecided.items() if name not in passing}


def _recover(sampler: Sampler, tasks: Sequence[TaskEvidence]) -> set[str]:
    """The ids of those that are back at base's level once any burst is over. No trial of base was there to meet it."""
    outlast_burst(sampler, tasks, "head", SHARED)
    later = {task: len(task.head) for task in tasks}
    draw_batch(sampler, [(task, HEAD) for task in tasks for _ in range(TRIALS_AFTER_BURST)])
    return {
        task.task_id
        for task, count in later.items()
        if task.head[count:] and level(task.head[count:]) > (level(task.base) + level(task.head[:count])) / 2
    }


def _midpoint(base: Sequence[Observation], head: Sequence[Observation]) -> float:
    return (mean_score(base) + mean_score(head)) / 2


def _in_doubt(task: TaskEvidence) -> bool:
    return not task.replayed and odds_of_fall(task.base, task.head) >= CLEARED


def _head_trials_needed(stored: int, alpha: float) -> int:
    """Enough to confirm an outright break, with room for a stray result where that is affordable."""
    for bound in (alpha / (stored + 1) ** 2, alpha):
        for trials in range(LEAST_HEAD_TRIALS, MOST_HEAD_TRIALS + 1):
            if 1 / math.comb(stored + trials, stored) <= bound:
                return trials
    return LEAST_HEAD_TRIALS


def _p_value(base: Sequence[Observation], head: Sequence[Observation]) -> float:
    """Fisher's exact test. What counts as high is read from the pooled trials, blind to their sides."""
    pooled = [*base, *head]
    high = [trial.passed for trial in pooled]
    if len(set(high)) == 1:
        scores = [trial.score for trial in pooled]
        cut = min(sorted(set(scores)), key=lambda line: abs(sum(score > line for score in scores) - len(base)))
        high = [score > cut for score in scores]
    highs, in_base = sum(high), sum(high[: len(base)])
    as_extreme = sum(math.comb(len(base), k) * math.comb(len(head), highs - k) for k in range(in_base, highs + 1))
    return as_extreme / math.comb(len(pooled), highs)


def _looks_broken(task: TaskEvidence, min_delta: float) -> bool:
    """Base mostly passed and head hardly ever does, or every score of head is below every stored one."""
    lost_passes = passes(task.base) > len(task.base) / 2 and passes(task.head) < len(task.head) / 12
    gap = min(trial.score for trial in task.base) - max(trial.score for trial in task.head)
    return lost_passes or sign_beyond(gap, min_delta) > 0
