"""What has been seen of each task, what counts as a difference, and the one place that asks the sampler for more."""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from agenteval.gate.interface import Draw, Observation, Sample, Sampler, Side

ROUNDING = 1e-9  # 1 - 0.95 is more than 0.05 in floating point

SHARED = ""
Sides = tuple[Side, ...]
BASE: Sides = ("base",)
HEAD: Sides = ("head",)
PAIR: Sides = ("base", "head")

ENOUGH_KNOWN = 3  # trials that came out alike, to show more than luck
MOST_FAILED_BATCHES = 2
MOST_COPIED_BATCHES = 2
LONGEST_BURST = 30  # bad answers in a row that are put down to the provider
LOW_SCORE = 0.6  # a pass with no more than this leaves as much room for a fall as a failure does
T = TypeVar("T")


class Pair(NamedTuple):
    base: Observation
    head: Observation

    def drop(self, min_delta: float) -> int:
        """+1 where head did worse, -1 where it did better."""
        return (self.base.passed - self.head.passed) or sign_beyond(self.base.score - self.head.score, min_delta)


def sign_beyond(gap: float, min_delta: float) -> int:
    return (gap > min_delta + ROUNDING) - (gap < -min_delta - ROUNDING)


def mean_score(trials: Sequence[Observation]) -> float:
    return sum([trial.score for trial in trials]) / len(trials)


def passes(trials: Sequence[Observation]) -> int:
    return sum([trial.passed for trial in trials])


def level(trials: Sequence[Observation]) -> float:
    """Falls with the scores, and with the passes."""
    return mean_score(trials) + passes(trials) / len(trials)


def looks_worse(before: Sequence[Observation], after: Sequence[Observation], min_delta: float) -> bool:
    fewer_pass = passes(after) * len(before) < passes(before) * len(after)
    return fewer_pass or sign_beyond(mean_score(before) - mean_score(after), min_delta) > 0


def lost_every_pass(before: Sequence[Observation], after: Sequence[Observation]) -> bool:
    """However often it failed `before`, as it may have by bad luck or in a burst."""
    return passes(before) >= ENOUGH_KNOWN and not passes(after)


def is_perfect(trials: Sequence[Observation]) -> bool:
    return all(trial.passed and trial.score >= 1 for trial in trials)


def all_poor(trials: Sequence[Observation]) -> bool:
    return all(not trial.passed or trial.score <= LOW_SCORE for trial in trials)


def all_below(before: Sequence[Observation], after: Sequence[Observation], min_delta: float) -> bool:
    """Whether there are trials of both kinds, and every one `after` is below every one `before`."""
    return bool(before and after) and all(Pair(old, new).drop(min_delta) > 0 for new in after for old in before)


class TaskEvidence:
    """One task's scored trials. A pair with an error on either side is left out whole."""

    def __init__(self, task_id: str, sampler: Sampler, min_delta: float) -> None:
        self.task_id = task_id
        self.min_delta = min_delta
        self.stored = sampler.stored_only(task_id)
        self.past = sampler.history(task_id)
        # Stored trials that must serve as evidence cannot also steer the bets.
        self.history = list(self.past.scores) if self.stored is None else []
        self.trials: dict[Draw, Observation] = {}
        self.base: list[Observation] = []
        self.head: list[Observation] = []
        self.old_base: list[Observation] = []  # those from earlier commands, which may predate drift
        self.new_base: list[Observation] = []
        self.errored = False
        self.crashed = False
        self.drift = False  # new base trials contradict the old ones
        self.renewed = False  # the old ones have been set aside
        self.copies = 0  # trials or pairs that repeated an answer which the agent had kept
        self._failed_batches = 0
        self._copied_batches = 0  # those that brought nothing but copies
        self._model_results: set[tuple[Side, bool]] = set()  # whether it passed, for each trial that called a model
        self._asked: Counter[tuple[Side, str]] = Counter()
        self._old_draws: set[Draw] = set()
        self._sampler = sampler

    @property
    def known(self) -> list[Observation]:
        """All that speaks for base."""
        return self.history + self.base

    @property
    def usable(self) -> bool:
        """More trials are worth asking for: one error may be a blip, but an outage or a spent budget stays."""
        return bool(self.head and self.known) and self._failed_batches < MOST_FAILED_BATCHES and not self.only_copies

    @property
    def only_copies(self) -> bool:
        return self._copied_batches >= MOST_COPIED_BATCHES

    @property
    def replayed(self) -> bool:
        """Every trial of head repeated one of base's, call for call and with the same result."""
        return bool(self.head) and all(trial.calls_digest and trial in self.base for trial in self.head)

    @property
    def varies(self) -> bool:
        """Whether results differ within a side."""
        for trials in filter(None, (self.base or self.history, self.head)):
            scores = [trial.score for trial in trials]
            if 0 < passes(trials) < len(trials) or sign_beyond(max(scores) - min(scores), self.min_delta):
                return True
        return False

    def asked(self, side: Side, series: str = SHARED) -> int:
        return self._asked[side, series]

    def next_draws(self, wanted: Iterable[Sides], series: str = SHARED) -> list[Draw]:
        draws = []
        for side in (side for sides in wanted for side in sides):
            draws.append(Draw(self.task_id, side, self._asked[side, series], series))
            self._asked[side, series] += 1
        return draws

    async def draw(self, wanted: Sequence[Sides], series: str = SHARED) -> list[Pair]:
        """Run these trials and pairs at once. Returns the pairs that may serve as evidence."""
        if not (draws := self.next_draws(wanted, series)):
            return []
        drawn = list(zip(draws, await self._sampler.sample(draws), strict=True))
        # First, since any trial of a batch may be the one that the others copied.
        self._model_results |= {(d.side, s.passed) for d, s in drawn if s.calls_digest and s.score is not None}
        pairs, failed, copies, rest = [], False, 0, iter(drawn)
        for sides in wanted:
            own = [next(rest) for _ in sides]
            if any(sample.score is None for _, sample in own):
                failed = self.errored = True
                continue
            trials = [self._add(draw, sample) for draw, sample in own]
            # A copy made no model call, yet came out as a trial that did. Giving up where the model passes is none.
            if any(s.made_no_call and (d.side, s.passed) in self._model_results for d, s in own):
                copies += 1
            elif sides == PAIR:
                pairs.append(Pair(*trials))
        self._failed_batches += failed
        self._copied_batches += copies == len(wanted)
        self.copies += copies
        return pairs

    def _add(self, draw: Draw, sample: Sample) -> Observation:
        self.trials[draw] = trial = Observation(sample.score or 0.0, sample.passed, sample.calls_digest)
        if draw.side == "head":
            self.head.append(trial)
            self.crashed |= sample.crashed
            return trial
        cached = draw.series == SHARED and draw.index < self.past.cached
        if cached or (trial.calls_digest and trial in self.history):
            self._old_draws.add(draw)
            self.old_base.append(trial)
            if trial in self.history:
                self.history.remove(trial)  # so that it does not count twice
        else:
            self.new_base.append(trial)
        self.base.append(trial)
        return trial

    def forget_old_trials(self) -> None:
        """After drift, they describe a provider that is no longer there."""
        self.trials = {draw: trial for draw, trial in self.trials.items() if draw not in self._old_draws}
        self.base, self.old_base, self.history, self.renewed = list(self.new_base), [], [], True


async def together(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    async with asyncio.TaskGroup() as group:
        running = [group.create_task(one) for one in work]
    return [one.result() for one in running]


async def outlast_burst(tasks: Sequence[TaskEvidence], side: Sides, series: str) -> None:
    """Run one side until a burst of bad answers that has begun must be over. For where no pair can show one."""
    shares = Counter(tasks[number % len(tasks)] for number in range(LONGEST_BURST if tasks else 0))
    await together(task.draw([side] * count, series) for task, count in shares.items())
