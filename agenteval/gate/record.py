"""What has been seen of each task, and the one place that asks the sampler for more."""

from collections.abc import Iterable, Sequence

from agenteval.gate.sampling import Draw, Sample, Sampler, Side
from agenteval.gate.trial import Pair, Trial, passes, sign_beyond

SHARED = ""
BASE: tuple[Side, ...] = ("base",)
HEAD: tuple[Side, ...] = ("head",)
PAIR: tuple[Side, ...] = ("base", "head")

MOST_FAILED_BATCHES = 2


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
        self.drift = False  # new base trials contradict the stored ones
        self.renewed = False  # the stored trials have been set aside
        self.new_base: list[Trial] = []
        self._earlier_commands: set[str] = set()
        self.failed_batches = 0
        self._asked: dict[tuple[str, Side], int] = {}
        for sample in history:
            if sample.score is not None:
                self.history.append(Trial(sample.score, sample.passed, sample.steps))
                self._earlier_commands.add(sample.drawn_by)
        self.old_base = list(self.history)  # with new_base: base's trials by whether they may predate drift

    @property
    def usable(self) -> bool:
        """More trials are worth asking for: one error may be a blip, but an outage or a spent budget stays."""
        return bool(self.base and self.head) and self.failed_batches < MOST_FAILED_BATCHES

    @property
    def replayed(self) -> bool:
        """Every trial of head repeated one of base's, call for call and with the same result."""
        return bool(self.head) and all(trial.steps and trial in self.base for trial in self.head)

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
        fresh = not shared or (samples[0].drawn_by == samples[-1].drawn_by and not seen_before)
        if not seen_before:
            (self.new_base if fresh else self.old_base).append(trials[0])
        if len(trials) == 2:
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
        record.failed_batches += 1
