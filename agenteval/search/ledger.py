"""The trials of one search: their positions, batches, limit and outcomes."""

from collections.abc import Sequence
from statistics import fmean
from typing import Generic

from agenteval.search.criterion import PassCriterion, fit_yardstick
from agenteval.search.trials import Count, DoesNotStart, NotEvaluated, RunTrials, Scored, SearchDraw, V

TRIALS_TO_PLACE_A_CUT = 10  # on each of base and head, where scores are noisy


class Stopped(Exception):
    """The search cannot go on; the message says why."""


class Ledger(Generic[V]):
    """Sets of `readings` are bit masks over their indexes, so that counting them is cheap."""

    def __init__(self, run: RunTrials[V], base: V, head: V, *, width: int, max_trials: int, min_delta: float) -> None:
        if width < 1:
            raise ValueError(f"the batch width must be at least 1, not {width}")
        self._run, self._base, self._head, self._min_delta = run, base, head, min_delta
        self.width, self.max_trials = width, max_trials
        self.spent = 0
        self.starts: dict[V, bool] = {}
        self.readings: list[tuple[V, Scored | DoesNotStart]] = []
        self.high = 0  # the readings that meet the criterion
        self.criterion = PassCriterion()
        self._ends: dict[V, list[Scored]] = {base: [], head: []}
        self._fitted_on = 0

    def open(self) -> None:
        """Try both ends. If head does not start, that is the regression to look for."""
        self.draw([self._base, self._head] * max(1, self.width // 2))
        if not self.starts[self._base]:
            raise Stopped("base does not start, so there is no working version to compare with")
        if not self.starts[self._head]:
            self._measure_by(PassCriterion("starts"))
            self._record(self._head, DoesNotStart())

    def calibrate(self) -> None:
        """Refit the criterion to the trials of base and head, drawing more if a cut would rest on too few."""
        base, head = self._ends[self._base], self._ends[self._head]
        while self.criterion.kind != "starts" and self._fitted_on < len(base) + len(head):
            self._fitted_on = len(base) + len(head)
            self._measure_by(fit_yardstick(base, head, self._min_delta))
            if self._scores_are_noisy() and not self._passing_tells_ends_apart():
                self.draw([end for end, seen in self._ends.items() for _ in range(len(seen), TRIALS_TO_PLACE_A_CUT)])

    def draw(self, versions: Sequence[V]) -> list[bool | None]:
        """Run a trial of each version. Says whether it was high, or None where it had to be skipped."""
        if self.spent + len(versions) > self.max_trials:
            raise Stopped(f"no answer within the limit of {self.max_trials} trials")
        results: list[bool | None] = []
        for first in range(0, len(versions), self.width):
            batch = [
                SearchDraw(version, self.spent + i) for i, version in enumerate(versions[first : first + self.width])
            ]
            self.spent += len(batch)
            for trial, outcome in zip(batch, self._run(batch), strict=True):
                if isinstance(outcome, NotEvaluated):
                    raise Stopped(f"a trial could not be evaluated: {outcome.reason}")
                results.append(self._record(trial.version, outcome))
        return results

    def count(self, readings: int) -> Count:
        return Count((readings & self.high).bit_count(), readings.bit_count())

    @property
    def every_reading(self) -> int:
        return (1 << len(self.readings)) - 1

    def _record(self, version: V, outcome: Scored | DoesNotStart) -> bool | None:
        usable = isinstance(outcome, Scored) or self.criterion.kind == "starts"
        self.starts[version] = usable or self.starts.get(version, False)
        if not usable:
            return None
        if isinstance(outcome, Scored) and version in self._ends:
            self._ends[version].append(outcome)
        high = self.criterion.is_high(outcome)
        self.high |= high << len(self.readings)
        self.readings.append((version, outcome))
        return high

    def _measure_by(self, criterion: PassCriterion) -> None:
        if criterion != self.criterion:
            self.criterion = criterion
            self.high = sum(criterion.is_high(outcome) << i for i, (_, outcome) in enumerate(self.readings))

    def _passing_tells_ends_apart(self) -> bool:
        base, head = (fmean(trial.passed for trial in trials) for trials in self._ends.values())
        return self.criterion.kind == "passed" and base > head

    def _scores_are_noisy(self) -> bool:
        return len({outcome.score for _, outcome in self.readings if isinstance(outcome, Scored)}) > 2
