"""A search's source of trials. It visits many versions, and keeps only the last few running."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Generic

from agenteval.engine.engine import Engine
from agenteval.engine.subject import Job, Subject, Trial
from agenteval.environments.version import Version
from agenteval.errors import AgentevalError
from agenteval.library.loading import Entry
from agenteval.repo.git import GitError
from agenteval.search.trials import DoesNotStart, NotEvaluated, Outcome, Scored, SearchDraw, V

# Trials at a time. Wider batches cost more trials. It is not --concurrency, since a search resumes only at one width.
WIDTH = 2
_KEPT_RUNNING = 6  # besides base and head: enough for the versions that a proof goes round


@dataclass(frozen=True)
class Wanted(Generic[V]):
    version: V
    task: str
    key: str


class SearchSampler(Generic[V]):
    def __init__(
        self,
        engine: Engine,
        ends: Sequence[Version],
        version_of: Callable[[V], Version],
        entry_of: Callable[[Version, str], Entry],
        model: str | None,
    ) -> None:
        """`ends` are base and head, or head alone. `version_of` raises AgentevalError for a bad config."""
        self._engine, self._version_of, self._model = engine, version_of, model
        self._entry_of = cache(entry_of)
        names = ("base", "head")[-len(ends) :]
        self.ends = [engine.subject(name, version, model) for name, version in zip(names, ends, strict=True)]
        self._running: dict[V, Subject] = {}  # least recently used first
        self._scored: set[str] = set()
        self.start_failures: dict[V, str] = {}

    def run(self, entry: Entry, series: str, trials: Sequence[SearchDraw[V]]) -> list[Outcome]:
        """`series` names the search. With it, no trial has the key of another, which would make it a copy."""
        wanted = [Wanted(trial.version, entry.id, f"{series}-{trial.position}") for trial in trials]
        return [outcome for outcome, _ in self.trials(wanted)]

    def trials(self, wanted: Sequence[Wanted[V]]) -> list[tuple[Outcome, Trial | None]]:
        """Of any tasks, on no more versions than are kept running."""
        subjects = {version: self._subject(version) for version in dict.fromkeys(one.version for one in wanted)}
        jobs = {
            one: Job(subject, self._entry_of(subject.version, one.task), one.key)
            for one in wanted
            if (subject := subjects[one.version])
        }
        finished = dict(zip(jobs, self._engine.run(list(jobs.values())), strict=True))
        for one, job in jobs.items():
            if failure := job.subject.agent.start_failure:
                self.start_failures[one.version] = failure
        return [
            (DoesNotStart(), None)
            if one.version in self.start_failures
            else (self._outcome(one.task, finished[one]), finished[one])
            for one in wanted
        ]

    def _outcome(self, task: str, trial: Trial) -> Outcome:
        # People have scored only some answers, so counting their scores would tell versions apart by chance.
        result = trial.unreviewed or trial.result
        if result.score is not None:
            self._scored.add(task)
            return Scored(result.score, result.passed)
        if trial.tool_crashed and task in self._scored:  # as in a diff: the tool took base's arguments
            return Scored(0.0, False)
        return NotEvaluated(result.error or "it has no score")

    def _subject(self, name: V) -> Subject | None:
        if name in self.start_failures:
            return None
        subject = self._running.pop(name, None)
        if subject is None:
            self._make_room()
            try:
                subject = self._start(self._version_of(name))
            except GitError:
                raise
            except AgentevalError as error:
                self.start_failures[name] = str(error)
                return None
        self._running[name] = subject
        return subject

    def _start(self, version: Version) -> Subject:
        for end in self.ends:
            if end.version.revision.tree.id == version.revision.tree.id:
                return end
        try:
            subject = self._engine.subject(version.revision.tree.id[:12], version, self._model)
            _ = subject.identity  # finds a missing interpreter or `include` now, where it costs only this version
        except AgentevalError:
            self._engine.release(version)
            raise
        return subject

    def _make_room(self) -> None:
        between = [name for name, subject in self._running.items() if subject not in self.ends]
        for name in between[: max(0, len(between) + 1 - _KEPT_RUNNING)]:
            self._engine.release(self._running.pop(name).version)
