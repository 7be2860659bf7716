"""Collects each task's trials, and defines what counts as a difference between base and head.

Only `TaskEvidence.run` asks the sampler for trials, so the rules on what counts are in one place. A pair with an error
on either side is dropped whole, since keeping the other half would bias the comparison. A "copy" is a repeat in which
the agent returned an answer that it had kept, without calling a model. It is not an independent sample, so the tests do
not count it.
"""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from agenteval.stats.gate.interface import Sample, SampleKey, Sampler, ScoredTrial, Side

ROUNDING = 1e-9  # 1 - 0.95 is more than 0.05 in floating point

SHARED_SERIES = ""  # the series that all commands share; see `SampleKey`
Sides = tuple[Side, ...]  # what to run: one trial of one side, or a pair
BASE: Sides = ("base",)
HEAD: Sides = ("head",)
PAIR: Sides = ("base", "head")

MIN_CONSISTENT_TRIALS = 3  # this many trials with the same result are taken to be more than luck
MAX_FAILED_BATCHES = 2
MAX_COPIED_BATCHES = 2
LONGEST_BURST = 30  # the most bad answers in a row that are blamed on the provider
LOW_SCORE = 0.6  # a pass with at most this score could hide a drop, as a failure could
T = TypeVar("T")


class Pair(NamedTuple):
    """A trial of base and a trial of head that are compared with each other."""

    base: ScoredTrial
    head: ScoredTrial

    def drop(self, min_delta: float) -> int:
        """+1 where head did worse, -1 where it did better."""
        return (self.base.passed - self.head.passed) or sign_beyond(self.base.score - self.head.score, min_delta)


def sign_beyond(gap: float, min_delta: float) -> int:
    """The sign of `gap`, or 0 if it is within `min_delta` of zero."""
    return (gap > min_delta + ROUNDING) - (gap < -min_delta - ROUNDING)


def mean_score(trials: Sequence[ScoredTrial]) -> float:
    return sum([trial.score for trial in trials]) / len(trials)


def passes(trials: Sequence[ScoredTrial]) -> int:
    return sum([trial.passed for trial in trials])


def level(trials: Sequence[ScoredTrial]) -> float:
    """The mean score plus the pass rate: one number that drops when either of them does."""
    return mean_score(trials) + passes(trials) / len(trials)


def looks_worse(before: Sequence[ScoredTrial], after: Sequence[ScoredTrial], min_delta: float) -> bool:
    fewer_pass = passes(after) * len(before) < passes(before) * len(after)
    return fewer_pass or sign_beyond(mean_score(before) - mean_score(after), min_delta) > 0


def lost_every_pass(before: Sequence[ScoredTrial], after: Sequence[ScoredTrial]) -> bool:
    """Whether the task passed several times `before` and never `after`.

    Failures `before` are ignored, because they may have been bad luck or a burst of bad answers.
    """
    return passes(before) >= MIN_CONSISTENT_TRIALS and not passes(after)


def is_perfect(trials: Sequence[ScoredTrial]) -> bool:
    return all(trial.passed and trial.score >= 1 for trial in trials)


def all_zero(trials: Sequence[ScoredTrial]) -> bool:
    return not any(trial.passed or trial.score for trial in trials)


def all_poor(trials: Sequence[ScoredTrial]) -> bool:
    return all(not trial.passed or trial.score <= LOW_SCORE for trial in trials)


def all_below(before: Sequence[ScoredTrial], after: Sequence[ScoredTrial], min_delta: float) -> bool:
    """Whether there are trials of both kinds, and every one `after` is below every one `before`."""
    return bool(before and after) and all(Pair(old, new).drop(min_delta) > 0 for new in after for old in before)


class TaskEvidence:
    """The scored trials of one task, and the means to run more of them."""

    def __init__(self, task_id: str, sampler: Sampler, min_delta: float, *, checked: bool = True) -> None:
        self.task_id = task_id
        self.checked = checked  # if not, a trial passes by finishing
        self.min_delta = min_delta
        self.stored = sampler.stored_only(task_id)
        self.past = sampler.history(task_id)
        # Where base cannot be run, its stored trials are the evidence, so they must not also serve as history.
        self.history = list(self.past.scores) if self.stored is None else []
        self.trials: dict[SampleKey, ScoredTrial] = {}
        self.base: list[ScoredTrial] = []
        self.head: list[ScoredTrial] = []
        # Base's trials from earlier commands, which may predate a drift of the provider.
        self.old_base: list[ScoredTrial] = []
        self.new_base: list[ScoredTrial] = []
        self.errored = False
        self.unscored: list[SampleKey] = []  # the trials of pairs that wait for a person's score
        self.crashed = False
        self.ran_away = False  # a trial of head was stopped as a runaway
        self.retried: set[SampleKey] = set()  # the trials whose first attempt crashed or timed out
        self.saved_by_retry = False  # such a trial of head then finished
        self.drift = False  # new base trials contradict the old ones
        self.old_trials_dropped = False  # `forget_old_trials` was called
        self.copies = 0  # trials or pairs that repeated an answer which the agent had kept
        self.pooled_spread = 0.0  # the standard deviation of a partial score across the suite, once that is measured
        self._failed_batches = 0
        self._copied_batches = 0  # batches in which every trial was a copy
        self._model_results: set[tuple[Side, bool]] = set()  # the (side, passed) of each trial that called a model
        self._asked: Counter[tuple[Side, str]] = Counter()
        self._old_keys: set[SampleKey] = set()
        self._sampler = sampler

    @property
    def known(self) -> list[ScoredTrial]:
        """Everything that is known about base: its history and its trials in this comparison."""
        return self.history + self.base

    @property
    def usable(self) -> bool:
        """Whether more trials are worth asking for. One error may be a blip, but an outage or a spent budget lasts."""
        return bool(self.head and self.known) and self._failed_batches < MAX_FAILED_BATCHES and not self.only_copies

    @property
    def only_copies(self) -> bool:
        return self._copied_batches >= MAX_COPIED_BATCHES

    @property
    def called_a_model(self) -> bool:
        return bool(self._model_results)

    @property
    def replayed(self) -> bool:
        """Whether every trial of head repeated one of base's, call for call and with the same result."""
        return bool(self.head) and all(trial.calls_digest and trial in self.base for trial in self.head)

    @property
    def varies(self) -> bool:
        """Whether results differ within a side."""
        for trials in filter(None, (self.base or self.history, self.head)):
            scores = [trial.score for trial in trials]
            if 0 < passes(trials) < len(trials) or sign_beyond(max(scores) - min(scores), self.min_delta):
                return True
        return False

    def asked(self, side: Side, series: str = SHARED_SERIES) -> int:
        """How many trials of this side and series have been asked for, including any that ended in an error."""
        return self._asked[side, series]

    def next_keys(self, wanted: Iterable[Sides], series: str = SHARED_SERIES) -> list[SampleKey]:
        """Reserve the next unused key for each trial in `wanted`."""
        keys = []
        for sides in wanted:
            for side in sides:
                keys.append(SampleKey(self.task_id, side, self._asked[side, series], series))
                self._asked[side, series] += 1
        return keys

    async def run(self, wanted: Sequence[Sides], series: str = SHARED_SERIES) -> list[Pair]:
        """Run these trials and pairs at once. Returns the pairs that may serve as evidence."""
        keys = self.next_keys(wanted, series)
        if not keys:
            return []
        samples = await self._sampler.sample(keys)
        if not self.checked:
            samples = [replace(sample, score=1.0, passed=True) if sample.unscored else sample for sample in samples]
        results = list(zip(keys, samples, strict=True))
        # Model calls are noted before looking for copies, since any trial of the batch may be the original.
        for key, sample in results:
            if sample.calls_digest and sample.score is not None:
                self._model_results.add((key.side, sample.passed))

        pairs = []
        failed = False
        copies = 0
        remaining = iter(results)
        for sides in wanted:
            group = [next(remaining) for _ in sides]
            if any(sample.score is None for _, sample in group):
                failed = True
                if any(sample.score is None and not sample.unscored for _, sample in group):
                    self.errored = True
                else:
                    self.unscored += [key for key, _ in group]
                continue
            trials = [self._add(key, sample) for key, sample in group]
            if any(self._is_copy(key.side, sample) for key, sample in group):
                copies += 1
            elif sides == PAIR:
                pairs.append(Pair(*trials))
        self._failed_batches += failed
        self._copied_batches += copies == len(wanted)
        self.copies += copies
        return pairs

    def _is_copy(self, side: Side, sample: Sample) -> bool:
        """Whether the trial made no model call, yet had the same result as one that did.

        An agent that gives up without a call, on a task that it passes with one, has really failed.
        """
        return sample.made_no_call and (side, sample.passed) in self._model_results

    def _add(self, key: SampleKey, sample: Sample) -> ScoredTrial:
        self.trials[key] = trial = ScoredTrial(sample.score or 0.0, sample.passed, sample.calls_digest)
        if sample.retried:
            self.retried.add(key)
        if key.side == "head":
            self.head.append(trial)
            self.ran_away |= sample.ran_away
            self.saved_by_retry |= sample.retried and not sample.crashed
            self.crashed |= sample.crashed
            return trial
        cached = key.series == SHARED_SERIES and key.index < self.past.cached
        if cached or (trial.calls_digest and trial in self.history):
            self._old_keys.add(key)
            self.old_base.append(trial)
            if trial in self.history:
                self.history.remove(trial)  # so that it does not count twice
        else:
            self.new_base.append(trial)
        self.base.append(trial)
        return trial

    def forget_old_trials(self) -> None:
        """Drop the history and base's old trials. After drift, they no longer describe how the provider behaves."""
        self.trials = {key: trial for key, trial in self.trials.items() if key not in self._old_keys}
        self.base = list(self.new_base)
        self.old_base = []
        self.history = []
        self.old_trials_dropped = True


async def together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run the coroutines concurrently and return their results in order. If one fails, the rest are cancelled."""
    async with asyncio.TaskGroup() as group:
        running = [group.create_task(one) for one in work]
    return [one.result() for one in running]


async def wait_out_burst(tasks: Sequence[TaskEvidence], side: Sides, series: str) -> None:
    """Run `LONGEST_BURST` trials of one side, spread over the tasks, so that any burst of bad answers is over.

    This is for cases where comparing the two sides of a pair cannot reveal a burst.
    """
    await run_spread(tasks, side, LONGEST_BURST, series)


async def run_spread(tasks: Sequence[TaskEvidence], sides: Sides, total: int, series: str) -> None:
    """Run `total` trials or pairs, shared evenly among the tasks."""
    shares = Counter(tasks[number % len(tasks)] for number in range(total if tasks else 0))
    await together(task.run([sides] * count, series) for task, count in shares.items())
