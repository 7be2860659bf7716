"""What has been seen of each task, and the one place that asks the sampler for more."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from agenteval.gate.sampling import Draw, Sample, Sampler, Side

SHARED = ""
BASE: tuple[Side, ...] = ("base",)
HEAD: tuple[Side, ...] = ("head",)
PAIR: tuple[Side, ...] = ("base", "head")

ROUNDING = 1e-9  # 1 - 0.95 is more than 0.05 in floating point
MOST_FAILED_BATCHES = 2


class Trial(NamedTuple):
    """A sample that was scored."""

    score: float
    passed: bool
    steps: str = ""


class Pair(NamedTuple):
    base: Trial
    head: Trial
    fresh: bool  # drawn together, and base's side is no part of the history that steered the gate
    earlier_passes: int  # base's record without this pair
    earlier_trials: int

    def drop(self, min_delta: float) -> int:
        """+1 where head did worse, -1 where it did better."""
        if self.base.passed != self.head.passed:
            return 1 if self.base.passed else -1
        return sign_beyond(self.base.score - self.head.score, min_delta)


def sign_beyond(gap: float, min_delta: float) -> int:
    return (gap > min_delta + ROUNDING) - (gap < -min_delta - ROUNDING)


def mean_score(trials: Sequence[Trial]) -> float:
    return sum([trial.score for trial in trials]) / len(trials)


def passes(trials: Sequence[Trial]) -> int:
    return sum([trial.passed for trial in trials])


def looks_worse(before: Sequence[Trial], after: Sequence[Trial], min_delta: float) -> bool:
    fewer_pass = passes(after) * len(before) < passes(before) * len(after)
    return fewer_pass or sign_beyond(mean_score(before) - mean_score(after), min_delta) > 0


class Record:
    """One task's scored trials. A pair with an error on either side is left out whole."""

    def __init__(self, task_id: str, stored: int | None, history: Iterable[Sample] = ()) -> None:
        self.task_id = task_id
        self.stored = stored
        self.base: list[Trial] = []
        self.head: list[Trial] = []
        self.pairs: list[Pair] = []
        self.shown: list[Draw] = []
        self.history: list[Trial] = []  # less the trials that have since been drawn, so that none counts twice
        self.errored = False
        self.drift = False
        self._earlier_commands: set[str] = set()
        self._failed_batches = 0
        self._asked: dict[tuple[str, Side], int] = {}
        for sample in history:
            if sample.score is not None:
                self.history.append(Trial(sample.score, sample.passed, sample.steps))
                self._earlier_commands.add(sample.drawn_by)

    @property
    def usable(self) -> bool:
        """More trials are worth asking for: one error may be a blip, but an outage or a spent budget stays."""
        return bool(self.base and self.head) and self._failed_batches < MOST_FAILED_BATCHES

    @property
    def replayed(self) -> bool:
        """Every trial of head repeated one of base's, call for call and with the same result."""
        return bool(self.head) and all(trial.steps and trial in self.base for trial in self.head)

    def asked(self, side: Side, series: str = SHARED) -> int:
        return self._asked.get((series, side), 0)

    def keep_only(self, series: str, pairs: Sequence[Pair]) -> None:
        """Note drift, and forget all but these pairs of this series."""
        self.drift = True
        self.history = []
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
        trials = [Trial(sample.score, sample.passed, sample.steps) for sample in samples if sample.score is not None]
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
        if len(trials) == 2:
            fresh = not shared or (samples[0].drawn_by == samples[1].drawn_by and not seen_before)
            earlier = self.history + self.base
            self.pairs.append(Pair(trials[0], trials[1], fresh, passes(earlier), len(earlier)))
            self.head.append(trials[1])
        self.base.append(trials[0])
        return True


Request = tuple[Record, tuple[Side, ...]]


def draw_batch(sampler: Sampler, requests: Sequence[Request], series: str = SHARED) -> None:
    """Run the next trial or pair of each request, all in one call. A record may be named more than once."""
    if not requests:
        return
    draws = [record.next_draw(side, series) for record, sides in requests for side in sides]
    samples = sampler.draw(draws)
    failed = set()
    start = 0
    for record, sides in requests:
        end = start + len(sides)
        if not record.add(draws[start:end], samples[start:end]):
            failed.add(record)
        start = end
    for record in failed:
        record._failed_batches += 1
