"""The gate's source of trials for two sides, each of them live, stored, or stored first and then live."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from agenteval.checks.score import as_failed
from agenteval.engine.engine import Engine
from agenteval.engine.job import Job, Trial
from agenteval.engine.subject import Subject
from agenteval.gate import Draw, Sample, Side
from agenteval.jsondata import digest
from agenteval.library.loading import Entry
from agenteval.results.reports import Failure, TrialResult

_NOT_STORED = TrialResult(key="", outcome="error", score=None, error="no such trial is stored")


class DoesNotStart(Exception):
    """One of the agents does not load, so there is nothing to weigh."""


@dataclass
class PairSampler:
    engine: Engine | None = None
    entries: Mapping[str, Entry] = field(default_factory=dict)
    subjects: Mapping[Side, Subject] = field(default_factory=dict)
    stored: Mapping[Side, Mapping[str, Sequence[TrialResult]]] = field(default_factory=dict)
    extend_stored: bool = True  # run base where more trials are wanted than are stored
    stop_if_unstartable: bool = True
    trials: dict[Draw, Trial] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._comparison = digest([subject.behaviour for subject in self.subjects.values()])[:12]
        self._histories: dict[str, list[Sample]] = {}

    def _stored(self, side: Side, task_id: str) -> Sequence[TrialResult]:
        return self.stored.get(side, {}).get(task_id, ())

    def stored_only(self, task_id: str) -> int | None:
        count = len(self._stored("base", task_id))
        return count if "base" not in self.subjects or (count and not self.extend_stored) else None

    def history(self, task_id: str) -> Sequence[Sample]:
        if stored := self._stored("base", task_id):
            return [Trial(result, drawn_by="stored").sample for result in stored]
        self._freeze_histories()
        return self._histories.get(task_id, [])

    def _freeze_histories(self) -> None:
        if self.engine and "base" in self.subjects and not self._histories:
            base, history = self.subjects["base"], self.engine.history
            self._histories = {name: history(base, entry, self._comparison) for name, entry in self.entries.items()}

    def job(self, draw: Draw) -> Job | None:
        """None where the trial is stored, or cannot be had."""
        if draw.side not in self.subjects or (
            not draw.series and draw.index < len(self._stored(draw.side, draw.task_id))
        ):
            return None
        key = f"{draw.series}-{self._comparison}-{draw.index}" if draw.series else str(draw.index)
        return Job(self.subjects[draw.side], self.entries[draw.task_id], key)

    def draw(self, draws: Sequence[Draw]) -> list[Sample]:
        self._freeze_histories()
        new = [draw for draw in dict.fromkeys(draws) if draw not in self.trials]
        jobs = {draw: job for draw in new if (job := self.job(draw))}
        for draw in new:
            if draw not in jobs:
                stored = () if draw.series else self._stored(draw.side, draw.task_id)
                self.trials[draw] = Trial(
                    stored[draw.index] if draw.index < len(stored) else _NOT_STORED, drawn_by="stored"
                )
        if self.engine and jobs:
            order = _in_blocks(list(jobs), self.engine.settings.concurrency)
            self.trials.update(zip(order, self.engine.run([jobs[draw] for draw in order]), strict=True))
        for draw in new:
            self._even_out(replace(draw, side="base"), replace(draw, side="head"))
        if self.stop_if_unstartable and any(subject.agent.start_failure for subject in self.subjects.values()):
            raise DoesNotStart
        return [self.trials[draw].sample for draw in draws]

    def _even_out(self, base: Draw, head: Draw) -> None:
        if base not in self.trials or head not in self.trials:
            return
        if self.trials[head].tool_crashed and self.trials[base].result.score is not None:
            self.trials[head] = replace(
                self.trials[head], result=_counted_against(self.trials[head].result), tool_crashed=False
            )
        # A person's score counts only once both answers have one, or the wait itself would look like a change.
        if any(review.score is None for draw in (base, head) for review in self.trials[draw].result.reviews):
            for draw in (base, head):
                self.trials[draw] = replace(
                    self.trials[draw], result=self.trials[draw].unreviewed or self.trials[draw].result
                )


def _in_blocks(draws: list[Draw], width: int) -> list[Draw]:
    """Base a little ahead of head: head finds base's steps ready to replay, and a spent budget leaves whole pairs."""
    places: dict[tuple[str, int, str], int] = {}
    for draw in draws:
        places.setdefault((draw.task_id, draw.index, draw.series), len(places))
    return sorted(draws, key=lambda draw: (places[draw.task_id, draw.index, draw.series] // width, draw.side))


def _counted_against(result: TrialResult) -> TrialResult:
    failure = Failure(
        check="crash",
        message=result.error or "",
        labels=["ARGUMENT_ERROR", "CRASH"],
        suggestion="The tool took base's arguments and crashed on these. Mend the call, or have the tool refuse it.",
    )
    return as_failed(result, failure).model_copy(update={"outcome": "crashed"})
