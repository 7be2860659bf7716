"""Stand-ins for two versions of an agent, with known pass rates, behind the gate's sampler interface."""

import asyncio
import random
import selectors
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from agenteval.engine.turns import Turns
from agenteval.gate import Decision, Draw, History, Observation, Question, Sample, decide


class _NoWaiting(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout: float | None = None) -> list:
        self.now += timeout
        return []


class Ticks(asyncio.SelectorEventLoop):
    """An event loop whose clock jumps ahead whenever everything waits."""

    def __init__(self) -> None:
        self._clock = _NoWaiting()
        super().__init__(self._clock)

    def time(self) -> float:
        return self._clock.now


@dataclass(kw_only=True)
class SimulatedAgents:
    """Task i is named str(i). A rate is a chance of passing or, with `spread`, the centre of a judge's scores."""

    base: Sequence[float]
    head: Sequence[float]
    rng: random.Random
    earlier: int = 0  # trials per task that an earlier command ran, on an earlier commit
    cached: int = 0  # the same, on base itself
    past_rates: Sequence[float] | None = None  # the rates back then, if they were not base's of today
    base_is_gone: bool = False
    spread: float = 0.0
    untouched: float = 0.0  # the share of unchanged tasks whose requests are the same, so one side replays the other
    burst: range = range(0)  # the new trials, counted in the order that they run in, that fail whichever side asks
    width: int | None = None  # trials at once; with no limit, `steps` is the longest chain that wait on each other

    def __post_init__(self) -> None:
        self.asked: list[Draw] = []
        self.new_trials = 0
        self.steps = 0
        self._samples: dict[tuple[str, str, int, str], Sample] = {}
        self._replays = [
            was == now and self.rng.random() < self.untouched for was, now in zip(self.base, self.head, strict=True)
        ]
        self._history = [
            [self._sample(rate, f"earlier {index}") for index in range(self.earlier or self.cached)]
            for rate in self.past_rates or self.base
        ]
        for task, samples in enumerate(self._history):
            if self.cached or self._replays[task]:
                self._samples |= {self._key(Draw(str(task), "base", n)): one for n, one in enumerate(samples)}

    @property
    def true_delta(self) -> float:
        return fmean(map(self._mean_score, self.head)) - fmean(map(self._mean_score, self.base))

    def decide(self, *, quick: bool = False) -> Decision:
        self._turns = Turns(self.width) if self.width else None
        question = Question(least_trials={str(n): 1 for n in range(len(self.base))}, quick=quick, may_skip=quick)
        with asyncio.Runner(loop_factory=Ticks) as runner:
            decision = runner.run(decide(question, self))
            self.steps = round(runner.get_loop().time())
        return decision

    def one_pair_each(self) -> list[float]:
        """Base less head, in trials apart from the gate's."""
        pairs = zip(self.base, self.head, strict=True)
        return [self._sample(was, "").score - self._sample(now, "").score for was, now in pairs]

    async def sample(self, draws: Sequence[Draw]) -> list[Sample]:
        self.asked += draws
        new = [draw for draw in draws if self._key(draw) not in self._samples]
        if new and self._turns:
            await self._turns.run(new, self._in_a_step)
        elif new:
            for draw in new:
                self._run(draw)
            await asyncio.sleep(1)
        return [self._samples[self._key(draw)] for draw in draws]

    def history(self, task_id: str) -> History:
        scores = [Observation(one.score, one.passed, one.calls_digest) for one in self._history[int(task_id)]]
        return History(scores, self.cached)

    def stored_only(self, task_id: str) -> int | None:
        return self.cached if self.base_is_gone else None

    def _key(self, draw: Draw) -> tuple[str, str, int, str]:
        return draw.task_id, "" if self._replays[int(draw.task_id)] else draw.side, draw.index, draw.series

    async def _in_a_step(self, draw: Draw) -> None:
        self._run(draw)
        await asyncio.sleep(1)

    def _run(self, draw: Draw) -> None:
        if draw.side == "base" and self.base_is_gone:
            raise LookupError(f"base cannot be run for {draw}")
        if (key := self._key(draw)) not in self._samples:
            rate, calls = (self.base if draw.side == "base" else self.head)[int(draw.task_id)], str(self.new_trials)
            self._samples[key] = (
                Sample(0.0, False, calls) if self.new_trials in self.burst else self._sample(rate, calls)
            )
            self.new_trials += 1

    def _mean_score(self, rate: float) -> float:
        if not self.spread:
            return rate

        def mean_above(level: float) -> float:
            z = (rate - level) / self.spread
            return self.spread * (z * NormalDist().cdf(z) + NormalDist().pdf(z))

        return mean_above(0) - mean_above(1)  # scores are clipped to this range

    def _sample(self, rate: float, calls: str) -> Sample:
        if self.spread:
            return Sample(min(1.0, max(0.0, self.rng.gauss(rate, self.spread))), True, calls)
        passed = self.rng.random() < rate
        return Sample(float(passed), passed, calls)
