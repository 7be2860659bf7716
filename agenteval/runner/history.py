"""Each task's earlier scores, from the cache and from git notes. They say where trials are worth spending.

Only a version's own scores count, and those of the commits before it. A branch that broke a task must not teach the
next diff that the task fails anyway.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from agenteval.core.cache import Cache
from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import digest
from agenteval.core.results.reports import Estimate
from agenteval.runner.subject import Subject
from agenteval.runner.trial import Trial, TrialRequest
from agenteval.stats.gate import ScoredTrial, TaskHistory
from agenteval.suite.checks.registry import SCORING_VERSION
from agenteval.suite.library.loading import Entry
from agenteval.versions.repo.history import first_parents
from agenteval.versions.store.cached_scores import CachedScores, PastTrial, read_cached_scores, write_cached_scores
from agenteval.versions.store.notes import Note, read_notes

_RECENT_COMMITS = 50
ENOUGH_SCORES = 4  # of a task. Older commits add nothing then, and may describe another agent.
MOST_SCORES = 20  # of a task on one version


@dataclass
class _TreeScores:
    """The earlier scores of one tree on a subject's model. They are read when first needed, for all tasks at once."""

    cache: Cache
    subject: Subject
    tree: str
    notes: Sequence[Note]

    @cached_property
    def _in_cache(self) -> CachedScores:
        return read_cached_scores(self.cache, self.subject.route.model.name, self.tree)

    @cached_property
    def _in_notes(self) -> dict[str, list[PastTrial]]:
        return _noted_scores(self.notes, self.subject)

    def scores_of(self, task: str) -> list[PastTrial]:
        own = [PastTrial(*row) for row in self._in_cache.get(task, {}).values()]
        noted = self._in_notes.get(task, [])
        return own if len(own) >= len(noted) else noted  # a note mostly repeats the cache


class ScoreHistory:
    """Saves the scores of this command's trials, and looks up earlier ones."""

    def __init__(self, cache: Cache, not_before: float, *, fresh: bool) -> None:
        self._cache = cache
        self._not_before = not_before
        self._fresh = fresh  # nothing from earlier commands may be used
        self._new: dict[Subject, dict[str, dict[str, PastTrial]]] = defaultdict(lambda: defaultdict(dict))
        # By subject and depth, until the next write. Each long trial asks about its task, and must not read them all.
        self._lineages: dict[tuple[Subject, int], list[_TreeScores]] = {}

    def add(self, trial: Trial) -> None:
        result = trial.result
        if result.score is not None:
            spent = len(trial.model_requests), result.cost, (result.latency_ms or 0) / 1000
            scored = PastTrial(result.score, result.passed, trial.calls_digest, *spent, result.tokens, trial.finished)
            self._new[trial.request.subject][trial.entry.hash][trial.key] = scored._replace(sample=trial.sample)

    def save(self) -> None:
        for subject, new in self._new.items():
            tasks = read_cached_scores(self._cache, *_place(subject))
            changed = {
                task: dict([*(tasks.get(task, {}) | trials).items()][-MOST_SCORES:])
                for task, trials in new.items()
                if any(tasks.get(task, {}).get(name) != list(scored) for name, scored in trials.items())
            }
            if changed:
                write_cached_scores(self._cache, *_place(subject), tasks | changed)
        self._new.clear()
        self._lineages.clear()

    def scores(
        self, subject: Subject, hashes: Collection[str], depth: int = _RECENT_COMMITS
    ) -> dict[str, list[PastTrial]]:
        """By task hash, on this subject's version and model, or else on the nearest commits before it."""
        found: dict[str, list[PastTrial]] = {task: [] for task in hashes}
        if self._fresh:
            return found
        if (subject, depth) not in self._lineages:
            self._lineages[subject, depth] = self._lineage(subject, depth)
        for tree in self._lineages[subject, depth]:
            if not (wanting := [task for task, scores in found.items() if len(scores) < ENOUGH_SCORES]):
                break
            for task in wanting:
                found[task] += tree.scores_of(task)
        return found

    def _lineage(self, subject: Subject, depth: int) -> list[_TreeScores]:
        """The scores of this subject's own tree, and then those of the commits before it."""
        revision = subject.version.revision
        commits = first_parents(revision.tree.repo, revision.commit, limit=depth)
        noted: Mapping[str, Sequence[Note]] = {}
        with suppress(AgentevalError):
            noted = read_notes(revision.tree.repo, (commit.id for commit in commits)).by_commit
        notes_by_tree: dict[str, list[Note]] = {revision.tree.id: []}
        for commit in commits:
            notes_by_tree.setdefault(commit.tree, []).extend(noted.get(commit.id, ()))
        return [_TreeScores(self._cache, subject, tree, notes) for tree, notes in notes_by_tree.items()]

    def for_comparison(
        self, base: Subject, entries: Mapping[str, Entry], comparison: str, cached: Callable[[Entry], int]
    ) -> dict[str, TaskHistory]:
        """As it stood when this comparison was first made, so that repeating it takes the same path."""
        key = digest([base.identity, comparison])
        frozen = (self._cache.get("history", key, self._not_before) or {}).get("tasks", {})
        if missing := {entry.hash: entry for entry in entries.values() if entry.hash not in frozen}:
            fallen = self._fallen()
            found = self.scores(base, missing)
            # Only a task that scores 0 can be skipped, so only there does it matter whose scores they are.
            at_zero = [task for task, scores in found.items() if scores and not any(one.score for one in scores)]
            own = self.scores(base, at_zero, depth=1) if at_zero else {}
            for task, scores in found.items():
                past = [scored[:3] for scored in scores]
                frozen[task] = [past, cached(missing[task]), task in fallen, bool(own.get(task))]
            self._cache.put_later("history", key, {"tasks": frozen})
            self._lineages.clear()  # most diffs ask for nothing more, and these can be large
        rows = {name: frozen[entry.hash] for name, entry in entries.items()}
        return {
            name: TaskHistory([ScoredTrial(*one) for one in scores], *rest) for name, (scores, *rest) in rows.items()
        }

    def forget(self, subject: Subject, hashes: Collection[str], comparison: str) -> None:
        """Drops this subject's scores on these tasks, and the history that this comparison began with."""
        tasks = read_cached_scores(self._cache, *_place(subject))
        write_cached_scores(self._cache, *_place(subject), {task: tasks[task] for task in tasks if task not in hashes})
        self._cache.put_later("history", digest([subject.identity, comparison]), {"tasks": {}})
        self._lineages.clear()

    def _fallen(self) -> list[str]:
        return list((self._cache.get("fallen", "") or {}).get("tasks", ()))

    def note_fallen(self, hashes: Iterable[str]) -> None:
        """Remembers the tasks that got worse. The next diff probably tries to fix them, so it runs them first."""
        if (fallen := sorted(hashes)) != self._fallen():
            self._cache.put("fallen", "", {"tasks": fallen})

    def estimate(self, subject: Subject, requests: Sequence[TrialRequest], width: int) -> Estimate:
        """Estimates these trials' cost if no call is replayed. A task with no history counts as an average one."""
        scores = self.scores(subject, {request.entry.hash for request in requests})

        def total(measure: str) -> float | None:
            means = {}
            for task, trials in scores.items():
                values = [getattr(trial, measure) for trial in trials]
                known = [value for value in values if value is not None]
                if known:
                    means[task] = fmean(known)
            usual = fmean(means.values()) if means else None
            return None if usual is None else sum(means.get(request.entry.hash, usual) for request in requests)

        if not requests:
            return Estimate(calls=0, cost=0, minutes=0)
        calls, seconds = total("calls"), total("seconds")
        minutes = seconds and seconds / min(width, len(requests)) / 60
        return Estimate(calls=None if calls is None else round(calls), cost=total("cost"), minutes=minutes)


def _place(subject: Subject) -> tuple[str, str]:
    """The model and the tree under which the cache keeps this subject's scores."""
    return subject.route.model.name, subject.version.revision.tree.id


def _noted_scores(notes: Iterable[Note], subject: Subject) -> dict[str, list[PastTrial]]:
    """Each task's longest record, since a later note repeats the trials of an earlier one."""
    fitting = (
        note for note in notes if (note.model, note.scoring_version) == (subject.route.model.name, SCORING_VERSION)
    )
    tasks = sorted((task for note in fitting for task in note.tasks), key=lambda task: len(task.scores))
    noted = {}
    for task in tasks:
        trials = zip(task.scores[:MOST_SCORES], task.passed, strict=False)
        noted[task.hash] = [PastTrial(score, passed) for score, passed in trials if score is not None]
    return noted
