"""The falls at past commits that the stored scores show, as `diff` and `log` report them. Nothing is run.

One diff cannot afford to catch every mild fall, but later diffs run the same tasks anyway. Where their stored trials
show that a task or the suite fell and has stayed down, `diff` and `log` add a note with the `bisect` command. If
that finds no commit, a model or service got worse at the time, or the note was chance.

The note ends once the task passes as it used to. To keep the lower level, commit the trailer `Agenteval-Accept` with
the task's id or `suite`, or label the task `known_failure`. Only scores under today's task hash, model and scoring
rules count. Keep the cache between diffs: it has every trial, and git notes have only the planned ones. `diff
--baseline`, `drift` and `--no-cache` do not look.
"""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from agenteval.core import catalogue
from agenteval.core.cache import Cache
from agenteval.core.findings import Finding
from agenteval.core.results.reports import LevelShift
from agenteval.core.wording import plural
from agenteval.stats.shifts import MOST_COMMITS, MOST_READINGS, PastResult, Shift, find_shifts
from agenteval.suite.checks.registry import SCORING_VERSION
from agenteval.suite.library.loading import Entry
from agenteval.suite.library.sources import TASKS_DIR
from agenteval.versions.project import Project
from agenteval.versions.repo.git import GitError, Repo
from agenteval.versions.repo.history import Commit, first_parents
from agenteval.versions.repo.notes import Notes
from agenteval.versions.repo.revisions import ACCEPT_TRAILER
from agenteval.versions.store.cached_scores import cached_results
from agenteval.versions.store.notes import noted_trials
from agenteval.versions.version import Version

_COMMITS_SEARCHED = 500  # for those that have scores
_NOTES_AT_ONCE = 25


def past_shifts(
    project: Project, cache: Cache, newest: Version, entries: Iterable[Entry], model: str | None
) -> list[LevelShift]:
    """The falls of these tasks, which are `newest`'s own, that still hold there and that no commit has accepted."""
    ids = {entry.hash: entry.task.id for entry in entries if entry.task.checked and not entry.task.known_failure}
    commits = first_parents(project.repo, newest.revision.commit, limit=_COMMITS_SEARCHED)[::-1]
    history = _history(project.repo, cache, commits, ids, newest.config.choose_model(model).name)
    ranges = _Ranges(project, commits, model)
    return [ranges.described(shift) for shift in find_shifts(history) if not ranges.is_accepted(shift)]


def finding_of(shift: LevelShift) -> Finding:
    if shift.measure == "passed":
        before, after = f"{shift.before:.0%} passed", f"{shift.after:.0%}"
    else:
        before, after = f"a score of {shift.before:.2f}", f"{shift.after:.2f}"
    message = (
        f"{shift.task or 'The suite'} fell at a past commit, after {shift.last_good[:7]} and by {shift.first_bad[:7]}: "
        f"from {before} ({plural(shift.trials_before, 'trial')}) to {after} ({plural(shift.trials_after, 'trial')})."
    )
    kind = catalogue.TASK_SHIFTED if shift.task else catalogue.SUITE_SHIFTED
    return kind(message, f"Find it: {shift.command}", task=shift.task)


def _history(
    repo: Repo, cache: Cache, commits: Sequence[Commit], ids: Mapping[str, str], model: str
) -> dict[str, list[PastResult]]:
    """By task id, its trials on the newest of these commits. `ids` has each task's id by its hash."""
    notes = _NoteReader(repo, commits)
    history: dict[str, list[PastResult]] = defaultdict(list)
    scored_commits = readings = 0
    for number, commit in reversed(list(enumerate(commits))):
        found = [
            (task, PastResult(number, sample, score, passed, key == "0"))
            for task, key, sample, score, passed in cached_results(cache, model, commit.tree)
            if task in ids
        ]
        # A note mostly repeats the cache, so it is read only for the tasks that the cache lacks.
        if lacking := ids.keys() - {task for task, _ in found}:
            found += [
                (task, PastResult(number, sample, score, passed, index == 0))
                for task, index, sample, score, passed in noted_trials(
                    repo, notes.lines(commit), model, SCORING_VERSION
                )
                if task in lacking
            ]
        for task, reading in found:
            history[ids[task]].append(reading)
        scored_commits += bool(found)
        readings += len(found)
        if scored_commits >= MOST_COMMITS or readings >= MOST_READINGS:
            break
    return {task: own[::-1] for task, own in history.items()}


class _NoteReader:
    """Reads the notes of a branch from its newest commit back, a few at a time."""

    def __init__(self, repo: Repo, commits: Sequence[Commit]) -> None:
        self._notes = Notes(repo)
        self._commits = [commit.id for commit in commits]
        self._unread: list[str] | None = None
        self._lines: dict[str, set[bytes]] = {}

    def lines(self, commit: Commit) -> Collection[bytes]:
        try:
            if self._unread is None:
                with_notes = self._notes.noted()
                self._unread = [name for name in self._commits if name in with_notes]
            if commit.id in self._unread:
                end = self._unread.index(commit.id) + 1
                start = max(0, end - _NOTES_AT_ONCE)
                self._lines = self._notes.read(self._unread[start:end])
                del self._unread[start:]
        except GitError:  # damaged notes must not stop a diff
            self._unread = []
        return self._lines.get(commit.id, ())


class _Ranges:
    """Answers what git knows about the commits of a shift. Many tasks may have fallen in one range, so it remembers."""

    def __init__(self, project: Project, commits: Sequence[Commit], model: str | None) -> None:
        self._project, self._commits, self._model = project, commits, model
        self._trailers: dict[tuple[int, int], list[str]] = {}
        self._has_other_tasks: dict[int, bool] = {}

    def is_accepted(self, shift: Shift) -> bool:
        """A task may be accepted at any time since it fell. `suite` accepts only the diff that it is in."""
        since = self._accepted(shift.last_good, len(self._commits) - 1)
        return any(task in since for task in shift.tasks) or "suite" in self._accepted(shift.last_good, shift.first_bad)

    def _accepted(self, start: int, end: int) -> list[str]:
        if (start, end) not in self._trailers:
            revisions = self._project.revisions
            base, head = (revisions.resolve(self._commits[number].id) for number in (start, end))
            self._trailers[start, end] = revisions.trailers(ACCEPT_TRAILER, base, head)
        return self._trailers[start, end]

    def described(self, shift: Shift) -> LevelShift:
        good, bad = self._commits[shift.last_good].id, self._commits[shift.first_bad].id
        words = ["agenteval", "bisect", f"{good[:12]}..{bad[:12]}"]
        for task in shift.tasks:
            words += ["--task", task]
        if self._tasks_changed_since(shift.first_bad):  # bisect would take the tasks of that commit
            words += ["--tasks-from", self._commits[-1].id[:12]]
        if self._model:
            words += ["--model", self._model]
        return LevelShift(
            task=shift.task,
            measure=shift.measure,
            before=shift.before,
            after=shift.after,
            trials_before=shift.trials_before,
            trials_after=shift.trials_after,
            last_good=good,
            first_bad=bad,
            command=shlex.join(words),
        )

    def _tasks_changed_since(self, number: int) -> bool:
        if number not in self._has_other_tasks:
            then, now = (self._project.revisions.tree(self._commits[one].tree) for one in (number, -1))
            self._has_other_tasks[number] = any(path.startswith(TASKS_DIR) for path in then.changed_paths(now))
        return self._has_other_tasks[number]
