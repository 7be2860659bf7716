"""A search's source of trials. It visits many versions, and keeps only the last few running."""

from collections.abc import Callable, Sequence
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
_KEPT_RUNNING = 4  # besides base and head: as many as the proof of a pair of hunks goes round, and at least WIDTH


class SearchSampler(Generic[V]):
    def __init__(
        self,
        engine: Engine,
        ends: Sequence[Version],
        version_of: Callable[[V], Version],
        entry_of: Callable[[Version, str], Entry],
        model: str | None,
    ) -> None:
        """`ends` are base and head, as the engine has them. `version_of` raises AgentevalError for a bad config."""
        self._session, self._version_of, self._model = engine, version_of, model
        self._entry_of = cache(entry_of)
        self.ends = [engine.subject(name, version, model) for name, version in zip(("base", "head"), ends, strict=True)]
        self._running: dict[V, Subject] = {}  # least recently used first
        self._scored: set[str] = set()
        self.start_failures: dict[V, str] = {}

    def run(self, entry: Entry, series: str, trials: Sequence[SearchDraw[V]]) -> list[Outcome]:
        """`series` names the search. With it, no trial has the key of another, which would make it a copy."""
        subjects = {version: self._subject(version) for version in dict.fromkeys(trial.version for trial in trials)}
        jobs = {
            trial: Job(subject, self._entry_of(subject.version, entry.id), f"{series}-{trial.position}")
            for trial in trials
            if (subject := subjects[trial.version])
        }
        finished = dict(zip(jobs, self._session.run(list(jobs.values())), strict=True))
        for trial, job in jobs.items():
            if failure := job.subject.agent.start_failure:
                self.start_failures[trial.version] = failure
        return [
            DoesNotStart() if trial.version in self.start_failures else self._outcome(entry, finished[trial])
            for trial in trials
        ]

    def _outcome(self, entry: Entry, trial: Trial) -> Outcome:
        # People have scored only some answers, so counting their scores would tell versions apart by chance.
        result = trial.unreviewed or trial.result
        if result.score is not None:
            self._scored.add(entry.id)
            return Scored(result.score, result.passed)
        if trial.tool_crashed and entry.id in self._scored:  # as in a diff: the tool took base's arguments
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
            subject = self._session.subject(version.revision.tree.id[:12], version, self._model)
            _ = subject.identity  # finds a missing interpreter or `include` now, where it costs only this version
        except AgentevalError:
            self._session.release(version)
            raise
        return subject

    def _make_room(self) -> None:
        between = [name for name, subject in self._running.items() if subject not in self.ends]
        for name in between[: max(0, len(between) + 1 - _KEPT_RUNNING)]:
            self._session.release(self._running.pop(name).version)
