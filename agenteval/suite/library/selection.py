"""Selecting tasks by their labels, and listing the selected tasks that differ between two versions.

Scores from different versions of a task are never compared. If the selected tasks differ between the sides, other than
in the comments and layout of Python files or in the parts of a tool that are under test, `diff` exits 3 before any
model call. Say which tasks both sides run:

- `--tasks-from head`, `base` or a ref: that version's.
- `--tasks-from both`: head's, and also base's version of each edited or removed task, as `ID@base`. Weakening a task
  then hides nothing.
- `--common`: those that are the same on both sides.

A filter selects a task if it matches on either side, so removing a tag takes no task out of a diff. A base with neither
config nor tasks runs with head's.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Protocol

from agenteval.core.errors import AgentevalError, suggest
from agenteval.core.results.reports import LibraryChanges


class Labelled(Protocol):
    """A task's id, hash and labels, whether it comes from a library or from saved scores."""

    @property
    def id(self) -> str: ...
    @property
    def hash(self) -> str: ...
    @property
    def set(self) -> str: ...
    @property
    def tags(self) -> list[str]: ...
    @property
    def difficulty(self) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Selection:
    """A task must match every filter that is given. Each filter repeats, or takes commas.

    In a pattern, `*` is any text and `?` is one character; quote it for the shell. A task's exact id is never read as
    a pattern. Without `--task` or `--sets`, the config's `run.sets` applies.
    """

    sets: Sequence[str] = ()
    tags: Sequence[str] = ()
    difficulty: Sequence[str] = ()
    ids: Sequence[str] = ()  # or patterns, as `matching_ids` reads them

    def __bool__(self) -> bool:
        return bool(self.sets or self.tags or self.difficulty or self.ids)

    def _has_labels(self, task: Labelled) -> bool:
        return (
            (not self.sets or task.set in self.sets)
            and all(tag in task.tags for tag in self.tags)
            and (not self.difficulty or task.difficulty in self.difficulty)
        )

    def choose(self, *libraries: Collection[Labelled]) -> list[str]:
        """The ids that match in any of these libraries, so that relabelling a task cannot take it out of a diff."""
        tasks = [task for library in libraries for task in library]
        if not tasks:
            raise AgentevalError(
                "No tasks found. Put some questions in a text file, one a line, and give it to `diff`, `run`, `pin` or "
                "`coverage` with `--inputs questions.txt`. Or add a task file, such as tasks/core/first.yaml. "
                "A text file or a spreadsheet in tasks/ is read only if a task file names it, as in "
                "`dataset: questions.txt`."
            )
        filters = (
            ("set", self.sets, {task.set for task in tasks}),
            ("tag", self.tags, {tag for task in tasks for tag in task.tags}),
            ("difficulty", self.difficulty, {task.difficulty for task in tasks}),
        )
        unknown = []
        for kind, asked, known in filters:
            unknown += [f"Unknown {kind} `{name}`. {suggest(name, known)}" for name in asked if name not in known]
        ids = {task.id for task in tasks}
        matches = {name: matching_ids(name, ids) for name in self.ids}
        unknown += [f"Unknown task `{name}`. {suggest(name, ids)}" for name, found in matches.items() if not found]
        if unknown:
            raise AgentevalError("\n".join(unknown))
        named = {task_id for found in matches.values() for task_id in found} if self.ids else ids
        chosen = sorted({task.id for task in tasks if task.id in named and self._has_labels(task)})
        if not chosen:
            raise AgentevalError("No task matches all of these filters. `agenteval tasks` lists their labels.")
        return chosen


def matching_ids(name: str, ids: Collection[str]) -> list[str]:
    """The id that is `name`, or else those that fit it as a pattern, where `*` is any text and `?` is one character.

    Brackets stand for themselves, because ids and the names of metrics have them.
    """
    if name in ids:
        return [name]
    return sorted(task_id for task_id in ids if fnmatchcase(task_id, name.replace("[", "[[]")))


def changes_between(base: Mapping[str, Labelled], head: Mapping[str, Labelled], ids: Iterable[str]) -> LibraryChanges:
    changes = LibraryChanges()
    for task_id in ids:
        if task_id in base and task_id in head:
            if base[task_id].hash != head[task_id].hash:
                changes.edited.append(task_id)
        elif task_id in head:
            changes.added.append(task_id)
        elif task_id in base:
            changes.removed.append(task_id)
    return changes
