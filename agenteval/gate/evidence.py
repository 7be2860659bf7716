"""What has been seen of each task, what counts as a difference, and the one place that asks the sampler for more."""

from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from typing import NamedTuple

from agenteval.gate.interface import Draw, Sample, Sampler, Side

ROUNDING = 1e-9  # 1 - 0.95 is more than 0.05 in floating point

SHARED = ""
BASE: tuple[Side, ...] = ("base",)
HEAD: tuple[Side, ...] = ("head",)
PAIR: tuple[Side, ...] = ("base", "head")

MOST_FAILED_BATCHES = 2
MOST_COPIED_BATCHES = 2
LONGEST_BURST = 30  # bad answers in a row that are put down to the provider


class Observation(NamedTuple):
    """A trial that was scored, as the statistics see it."""

    score: float
    passed: bool
    calls_digest: str = ""


class Pair(NamedTuple):
    base: Observation
    head: Observation
    fresh: bool  # drawn together, and base's side is no part of the history that steered the gate
    earlier_passes: int  # base's counts without this pair
    earlier_trials: int
    copied: bool = False  # a side repeated an answer that it had kept, so the pair is no evidence

    def drop(self, min_delta: float) -> int:
        """+1 where head did worse, -1 where it did better."""
        if self.base.passed != self.head.passed:
            return 1 if self.base.passed else -1
        return sign_beyond(self.base.score - self.head.score, min_delta)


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


def contradicts(stored: Sequence[Observation], new: Sequence[Observation], min_delta: float, direction: int) -> bool:
    """Whether every new trial of a task is below (direction 1) or above (-1) every stored one."""
    return bool(stored and new) and all(
        ((old.passed - trial.passed) or sign_beyond(old.score - trial.score, min_delta)) == direction
        for trial in new
        for old in stored
    )


Drawn = tuple[Sequence[Draw], Sequence[Sample]]  # one trial, or one pair


class TaskEvidence:
    """One task's scored trials. A pair with an error on either side is left out whole."""

    def __init__(self, task_id: str, stored: int | None, history: Iterable[Sample] = ()) -> None:
        self.task_id = task_id
        self.stored = stored
        self.base: list[Observation] = []
        self.head: list[Observation] = []
        self.pairs: list[Pair] = []
        self.shown: list[Draw] = []
        self.history: list[Observation] = []  # less the trials that have since been drawn, so that none counts twice
        self.errored = False
        self.drift = False  # new base trials contradict the stored ones
        self.renewed = False  # the stored trials have been set aside
        self.new_base: list[Observation] = []
        self._earlier_commands: set[str] = set()
        self.failed_batches = 0
        self.copies = 0
        self.copied_batches = 0  # those that brought nothing but copies
        self._model_results: set[tuple[Side, bool]] = set()  # whether it passed, for each trial that called a model
        self._asked: dict[tuple[str, Side], int] = {}
        for sample in history:
            if sample.score is not None:
                self.history.append(Observation(sample.score, sample.passed, sample.calls_digest))
                self._earlier_commands.add(sample.drawn_by)
        self.old_base = list(self.history)  # with new_base: base's trials by whether they may predate drift

    @property
    def usable(self) -> bool:
        """More trials are worth asking for: one error may be a blip, but an outage or a spent budget stays."""
        return bool(self.base and self.head) and self.failed_batches < MOST_FAILED_BATCHES and not self.only_copies

    @property
    def only_copies(self) -> bool:
        return self.copied_batches >= MOST_COPIED_BATCHES

    @property
    def replayed(self) -> bool:
        """Every trial of head repeated one of base's, call for call and with the same result."""
        return bool(self.head) and all(trial.calls_digest and trial in self.base for trial in self.head)

    def varies(self, min_delta: float) -> bool:
        """Whether results differ within a side."""
        for trials in (self.base, self.head):
            if len(trials) > 1:
                scores = [trial.score for trial in trials]
                if 0 < passes(trials) < len(trials) or sign_beyond(max(scores) - min(scores), min_delta):
                    return True
        return False

    def asked(self, side: Side, series: str = SHARED) -> int:
        return self._asked.get((series, side), 0)

    def keep_only(self, series: str, pairs: Sequence[Pair]) -> None:
        """Forget all but these pairs of this series."""
        self.renewed = True
        self.history = []
        self.old_base = []
        self.pairs = list(pairs)
        self.base = [pair.base for pair in pairs]
        self.head = [pair.head for pair in pairs]
        self.shown = [draw for draw in self.shown if draw.series == series]

    def next_draw(self, side: Side, series: str) -> Draw:
        index = self._asked.get((series, side), 0)
        self._asked[series, side] = index + 1
        return Draw(self.task_id, side, index, series)

    def add_batch(self, batch: Sequence[Drawn]) -> None:
        for draws, samples in batch:  # first, since any trial of a batch may be the one that the others copied
            for draw, sample in zip(draws, samples, strict=True):
                if sample.calls_digest and sample.score is not None:
                    self._model_results.add((draw.side, sample.passed))
        copies_before = self.copies
        scored = [self._add(draws, samples) for draws, samples in batch]
        self.failed_batches += not all(scored)
        self.copied_batches += self.copies - copies_before == len(batch)

    def _is_copy(self, draw: Draw, sample: Sample) -> bool:
        """With no model call, it came out as a trial that made one. Giving up where the model passes is no copy."""
        return sample.made_no_call and (draw.side, sample.passed) in self._model_results

    def _add(self, draws: Sequence[Draw], samples: Sequence[Sample]) -> bool:
        """Take in one trial or one pair, and say whether it was scored."""
        trials = [
            Observation(sample.score, sample.passed, sample.calls_digest)
            for sample in samples
            if sample.score is not None
        ]
        if len(trials) < len(samples):
            self.errored = True
            return False
        self.shown += draws
        copied = any(map(self._is_copy, draws, samples))
        self.copies += copied
        if draws[0].side == "head":
            self.head += trials
            return True
        shared = draws[0].series == SHARED
        seen_before = shared and samples[0].drawn_by in self._earlier_commands
        if seen_before and trials[0] in self.history:
            self.history.remove(trials[0])
        fresh = not shared or (samples[0].drawn_by == samples[-1].drawn_by and not seen_before)
        if not seen_before:
            (self.new_base if fresh else self.old_base).append(trials[0])
        if len(trials) == 2:
            earlier = self.history + self.base
            self.pairs.append(Pair(trials[0], trials[1], fresh, passes(earlier), len(earlier), copied))
            self.head.append(trials[1])
        self.base.append(trials[0])
        return True


Request = tuple[TaskEvidence, tuple[Side, ...]]


def draw_batch(sampler: Sampler, requests: Sequence[Request], series: str = SHARED) -> None:
    """Run the next trial or pair of each request, all in one call. A task may be named more than once."""
    if not requests:
        return
    draws = [task.next_draw(side, series) for task, sides in requests for side in sides]
    samples = sampler.draw(draws)
    batches: dict[TaskEvidence, list[Drawn]] = {}
    start = 0
    for task, sides in requests:
        end = start + len(sides)
        batches.setdefault(task, []).append((draws[start:end], samples[start:end]))
        start = end
    for task, batch in batches.items():
        task.add_batch(batch)


def outlast_burst(sampler: Sampler, tasks: Sequence[TaskEvidence], side: Side, series: str) -> None:
    """Run one side until a burst of bad answers that has begun must be over. For where no pair can show one."""
    draw_batch(sampler, [(task, (side,)) for task in islice(cycle(tasks), LONGEST_BURST)], series)
