"""What has been seen of each task, what counts as a difference, and the one place that asks the sampler for more."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agenteval.gate.interface import Draw, Sample, Sampler, Side

ROUNDING = 1e-9  # 1 - 0.95 is more than 0.05 in floating point

SHARED = ""
BASE: tuple[Side, ...] = ("base",)
HEAD: tuple[Side, ...] = ("head",)
PAIR: tuple[Side, ...] = ("base", "head")

MOST_FAILED_BATCHES = 2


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
        self._asked: dict[tuple[str, Side], int] = {}
        for sample in history:
            if sample.score is not None:
                self.history.append(Observation(sample.score, sample.passed, sample.calls_digest))
                self._earlier_commands.add(sample.drawn_by)
        self.old_base = list(self.history)  # with new_base: base's trials by whether they may predate drift

    @property
    def usable(self) -> bool:
        """More trials are worth asking for: one error may be a blip, but an outage or a spent budget stays."""
        return bool(self.base and self.head) and self.failed_batches < MOST_FAILED_BATCHES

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

    def add(self, draws: Sequence[Draw], samples: Sequence[Sample]) -> bool:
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
            self.pairs.append(Pair(trials[0], trials[1], fresh, passes(earlier), len(earlier)))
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
    failed = set()
    start = 0
    for task, sides in requests:
        end = start + len(sides)
        if not task.add(draws[start:end], samples[start:end]):
            failed.add(task)
        start = end
    for task in failed:
        task.failed_batches += 1
