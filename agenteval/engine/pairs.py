"""The gate's source of trials for two sides, each of them live, stored, or stored first and then live."""

from collections.abc import Container, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from agenteval.engine.engine import Engine
from agenteval.engine.grading import as_failed
from agenteval.engine.subject import Job, Subject, Trial
from agenteval.engine.turns import Turns
from agenteval.gate import Decision, Draw, History, Observation, Question, Sample, Side, decide, first_draws
from agenteval.jsondata import digest
from agenteval.library.loading import Entry
from agenteval.results.reports import Failure, TrialResult

Stored = Mapping[str, Sequence[TrialResult]]  # by task
_NOT_STORED = TrialResult(key="", outcome="error", score=None, error="no such trial is stored")
_MOST_CACHED = 4  # of base's trials that a diff shows just because they are free
T = TypeVar("T")


class _DoesNotStart(Exception):
    pass


@dataclass
class StoredSampler:
    """Trials from saved results."""

    stored: Mapping[Side, Stored]
    trials: dict[Draw, Trial] = field(default_factory=dict, kw_only=True)  # all that were drawn

    @property
    def results(self) -> dict[Draw, TrialResult]:
        return {draw: trial.result for draw, trial in self.trials.items()}

    def stored_only(self, task_id: str) -> int | None:
        return len(self._stored("base", task_id))

    def history(self, task_id: str) -> History:
        scored = (result for result in self._stored("base", task_id) if result.score is not None)
        return History([Observation(one.score or 0, one.passed) for one in scored], len(self._stored("base", task_id)))

    async def sample(self, draws: Sequence[Draw]) -> list[Sample]:
        new = [draw for draw in dict.fromkeys(draws) if draw not in self.trials]
        ran = await self._run(new)
        self.trials |= {draw: ran.get(draw) or Trial(self._stored_trial(draw) or _NOT_STORED) for draw in new}
        for draw in new:
            base, head = replace(draw, side="base"), replace(draw, side="head")
            trial, other = self.trials[draw], base if draw == head else head
            # The other side tells whether a tool or the agent is at fault, and whether a person's score can count.
            needs_other = (trial.tool_crashed and draw == head) or trial.result.reviews
            if needs_other and other not in self.trials and self._can_have(other):
                await self.sample([other])
            if base in self.trials and head in self.trials:
                self.trials[base], self.trials[head] = _treated_alike(self.trials[base], self.trials[head])
        return [self.trials[draw].sample for draw in draws]

    async def _run(self, draws: Sequence[Draw]) -> dict[Draw, Trial]:
        return {}

    def _can_have(self, draw: Draw) -> bool:
        return self._stored_trial(draw) is not None

    def _stored(self, side: Side, task_id: str) -> Sequence[TrialResult]:
        return self.stored.get(side, {}).get(task_id, ())

    def _stored_trial(self, draw: Draw) -> TrialResult | None:
        stored = self._stored(draw.side, draw.task_id)
        return stored[draw.index] if not draw.series and draw.index < len(stored) else None


@dataclass
class PairSampler(StoredSampler):
    """Runs what is not stored."""

    engine: Engine
    entries: Mapping[Side, Mapping[str, Entry]]
    subjects: Mapping[Side, Subject]
    extend_stored: bool  # run base where more trials are wanted than are stored
    at_risk: Container[str] = ()  # the tasks to run first
    _turns: Turns = field(init=False)
    _ends_at_a_failed_start: bool = field(init=False, default=False)

    @cached_property
    def comparison(self) -> str:
        """Names this pair of subjects, in the keys of trials that no other comparison may share."""
        return digest([subject.behaviour for subject in self.subjects.values()])[:12]

    @cached_property
    def _histories(self) -> dict[str, History]:
        if (base := self.subjects.get("base")) is None:
            return {}

        def cached(entry: Entry) -> int:
            missing = (n for n in range(_MOST_CACHED) if not self.engine.is_cached(Job(base, entry, str(n))))
            return next(missing, _MOST_CACHED)

        return self.engine.history.for_comparison(base, self.entries["base"], self.comparison, cached)

    def stored_only(self, task_id: str) -> int | None:
        count = super().stored_only(task_id)
        return count if "base" not in self.subjects or (count and not self.extend_stored) else None

    def history(self, task_id: str) -> History:
        past = super().history(task_id) if self._stored("base", task_id) else self._histories.get(task_id, History())
        return past._replace(at_risk=past.at_risk or task_id in self.at_risk)

    def decide(self, question: Question) -> Decision:
        """Where a side does not start, more trials would show nothing new, so the first are taken at face value."""
        with suppress(_DoesNotStart):
            self._ends_at_a_failed_start = question.method == "evidence"
            return self._carry_out(decide(question, self), first_draws(question, self))
        return self.decide(replace(question, method="delta"))

    def draw(self, draws: Sequence[Draw]) -> list[Sample]:
        self._ends_at_a_failed_start = False
        return self._carry_out(self.sample(draws), draws) if draws else []

    def _carry_out(self, work: Coroutine[Any, Any, T], first: Sequence[Draw]) -> T:
        _ = self._histories  # as they stand before this comparison's first trial
        self._turns = Turns(self.engine.settings.run.concurrency)
        return self.engine.carry_out(work, list(filter(None, map(self.job, first))))

    def job(self, draw: Draw) -> Job | None:
        """None where the trial is stored, or cannot be had."""
        if draw.side not in self.subjects or self._stored_trial(draw):
            return None
        key = f"{draw.series}-{self.comparison}-{draw.index}" if draw.series else str(draw.index)
        return Job(self.subjects[draw.side], self.entries[draw.side][draw.task_id], key)

    def _can_have(self, draw: Draw) -> bool:
        return super()._can_have(draw) or draw.side == "head" or self.stored_only(draw.task_id) is None

    async def _run(self, draws: Sequence[Draw]) -> dict[Draw, Trial]:
        jobs = {draw: job for draw in draws if (job := self.job(draw))}
        self.engine.announce(len(jobs))
        trials = await self._turns.run(list(jobs), lambda draw: self.engine.trial(jobs[draw]))
        if self._ends_at_a_failed_start and any(subject.agent.start_failure for subject in self.subjects.values()):
            raise _DoesNotStart
        return trials


def _treated_alike(base: Trial, head: Trial) -> tuple[Trial, Trial]:
    if head.tool_crashed and base.result.score is not None:
        failure = Failure(
            check="crash",
            message=head.result.error or "",
            labels=["ARGUMENT_ERROR", "CRASH"],
            suggestion="The tool took base's arguments and crashed on these. Mend the call, or have it refused.",
        )
        result = as_failed(head.result, failure).model_copy(update={"outcome": "crashed"})
        head = replace(head, result=result, tool_crashed=False)
    # A person's score counts only once both answers have one, or the wait itself would look like a change.
    if any(review.score is None for trial in (base, head) for review in trial.result.reviews):
        base, head = (replace(trial, result=trial.unreviewed or trial.result) for trial in (base, head))
    return base, head
