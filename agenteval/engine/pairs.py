"""The gate's source of trials for two sides, each of them live, stored, or stored first and then live."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from agenteval.engine.engine import Engine
from agenteval.engine.grading import as_failed
from agenteval.engine.subject import Job, Subject, Trial
from agenteval.gate import Draw, Sample, Side
from agenteval.jsondata import digest
from agenteval.library.loading import Entry
from agenteval.results.reports import Failure, TrialResult

Stored = Mapping[str, Sequence[TrialResult]]  # by task
_NOT_STORED = TrialResult(key="", outcome="error", score=None, error="no such trial is stored")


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

    def history(self, task_id: str) -> Sequence[Sample]:
        return [Trial(result).sample for result in self._stored("base", task_id)]

    def draw(self, draws: Sequence[Draw]) -> list[Sample]:
        new = [draw for draw in dict.fromkeys(draws) if draw not in self.trials]
        ran = self._run(new)
        self.trials |= {draw: ran.get(draw) or Trial(self._stored_trial(draw) or _NOT_STORED) for draw in new}
        for draw in new:
            base, head = replace(draw, side="base"), replace(draw, side="head")
            if base in self.trials and head in self.trials:
                self.trials[base], self.trials[head] = _treated_alike(self.trials[base], self.trials[head])
        return [self.trials[draw].sample for draw in draws]

    def _run(self, draws: Sequence[Draw]) -> dict[Draw, Trial]:
        return {}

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

    @cached_property
    def comparison(self) -> str:
        """Names this pair of subjects, in the keys of trials that no other comparison may share."""
        return digest([subject.behaviour for subject in self.subjects.values()])[:12]

    @cached_property
    def _histories(self) -> dict[str, list[Sample]]:
        if (base := self.subjects.get("base")) is None:
            return {}
        return {name: self.engine.history(base, entry, self.comparison) for name, entry in self.entries["base"].items()}

    def stored_only(self, task_id: str) -> int | None:
        count = super().stored_only(task_id)
        return count if "base" not in self.subjects or (count and not self.extend_stored) else None

    def history(self, task_id: str) -> Sequence[Sample]:
        return super().history(task_id) or self._histories.get(task_id, [])

    def first_draws(self, rounds: Mapping[str, int]) -> list[Draw]:
        """The trials that are wanted whatever comes out."""
        draws = []
        for name, count in rounds.items():
            stored = self.stored_only(name)
            for index in range(count):
                if stored is None or index < stored:
                    draws.append(Draw(name, "base", index))
                draws.append(Draw(name, "head", index))
        return draws

    def job(self, draw: Draw) -> Job | None:
        """None where the trial is stored, or cannot be had."""
        if draw.side not in self.subjects or self._stored_trial(draw):
            return None
        key = f"{draw.series}-{self.comparison}-{draw.index}" if draw.series else str(draw.index)
        return Job(self.subjects[draw.side], self.entries[draw.side][draw.task_id], key)

    def _run(self, draws: Sequence[Draw]) -> dict[Draw, Trial]:
        _ = self._histories  # as they stand before this comparison's first trial
        jobs = {draw: job for draw in draws if (job := self.job(draw))}
        order = side_by_side(list(jobs))
        return dict(zip(order, self.engine.run([jobs[draw] for draw in order]), strict=True)) if jobs else {}


def side_by_side(draws: Sequence[Draw]) -> list[Draw]:
    """The order to run them in: a pair's sides meet the provider at one moment, and a spent budget leaves whole pairs.

    The side that is ahead makes a shared call and the other replays it, so the lead changes by task and by trial.
    """
    tasks: dict[str, int] = {}
    pairs: dict[tuple[str, int, str], int] = {}

    def place(draw: Draw) -> tuple[int, bool]:
        leader = "head" if (tasks.setdefault(draw.task_id, len(tasks)) + draw.index) % 2 else "base"
        return pairs.setdefault((draw.task_id, draw.index, draw.series), len(pairs)), draw.side != leader

    return sorted(draws, key=place)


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
