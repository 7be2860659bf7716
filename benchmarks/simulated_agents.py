"""Stand-ins for two versions of an agent, with known pass rates, behind the gate's sampler interface."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from agenteval.engine.pairs import side_by_side
from agenteval.gate import Decision, Draw, Question, Sample, decide


@dataclass(kw_only=True)
class SimulatedAgents:
    """Task i is named str(i). A rate is a chance of passing or, with `spread`, the centre of a judge's scores."""

    base: Sequence[float]
    head: Sequence[float]
    rng: random.Random
    cached: int = 0  # trials per task that an earlier command ran on base
    cached_rates: Sequence[float] | None = None  # base's rates back then, if the provider has drifted since
    base_is_gone: bool = False
    spread: float = 0.0
    replay: float = 0.0  # the chance that the second side of a pair shares the first one's luck
    burst: range = range(0)  # the new trials, counted in the order that they run in, that fail whichever side asks

    def __post_init__(self) -> None:
        self.batches: list[Sequence[Draw]] = []
        self._samples: dict[tuple[str, str, int, str], Sample] = {}
        self._luck: dict[tuple[str, int, str], float] = {}
        self._history = [
            [self._sample(rate, self._draw_luck(str(task), index, ""), "earlier") for index in range(self.cached)]
            for task, rate in enumerate(self.cached_rates or self.base)
        ]
        self.new_trials = 0

    @property
    def trials(self) -> int:
        """Every trial that was asked for, cached or not."""
        return len(self._samples)

    @property
    def true_delta(self) -> float:
        return fmean(map(self._mean_score, self.head)) - fmean(map(self._mean_score, self.base))

    def decide(self, trials: int = 1) -> Decision:
        return decide(Question(least_trials={str(task): trials for task in range(len(self.base))}), self)

    def draw(self, draws: Sequence[Draw]) -> list[Sample]:
        self.batches.append(draws)
        for draw in side_by_side(draws) if self.burst else draws:
            key = (draw.task_id, draw.side, draw.index, draw.series)
            if key not in self._samples:
                self._samples[key] = self._run(draw)
        return [self._samples[draw.task_id, draw.side, draw.index, draw.series] for draw in draws]

    def history(self, task_id: str) -> Sequence[Sample]:
        return self._history[int(task_id)]

    def stored_only(self, task_id: str) -> int | None:
        return self.cached if self.base_is_gone else None

    def _run(self, draw: Draw) -> Sample:
        task = int(draw.task_id)
        if draw.side == "base":
            if not draw.series and draw.index < self.cached:
                return self._history[task][draw.index]
            if self.base_is_gone:
                raise LookupError(f"base cannot be run for {draw}")
        self.new_trials += 1
        if self.new_trials - 1 in self.burst:
            return Sample(0.0, False, "now", calls_digest=str(draw))
        rate = (self.base if draw.side == "base" else self.head)[task]
        return self._sample(rate, self._draw_luck(draw.task_id, draw.index, draw.series), "now")

    def _draw_luck(self, task_id: str, index: int, series: str) -> float:
        luck = self.rng.gauss(0, self.spread) if self.spread else self.rng.random()
        if self.replay and self.rng.random() < self.replay:
            return self._luck.setdefault((task_id, index, series), luck)
        if self.replay:
            self._luck.setdefault((task_id, index, series), luck)
        return luck

    def _mean_score(self, rate: float) -> float:
        if not self.spread:
            return rate

        def mean_above(level: float) -> float:
            z = (rate - level) / self.spread
            return self.spread * (z * NormalDist().cdf(z) + NormalDist().pdf(z))

        return mean_above(0) - mean_above(1)  # scores are clipped to this range

    def _sample(self, rate: float, luck: float, command: str) -> Sample:
        if self.spread:
            return Sample(min(1.0, max(0.0, rate + luck)), True, command)
        return _OUTCOMES[luck < rate, command]


_OUTCOMES = {
    (passed, command): Sample(float(passed), passed, command)
    for passed in (True, False)
    for command in ("earlier", "now")
}
