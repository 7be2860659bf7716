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
    """The filters that choose tasks. A task must match every filter that is given."""

    sets: Sequence[str] = ()
    tags: Sequence[str] = ()
    difficulty: Sequence[str] = ()
    ids: Sequence[str] = ()

    def __bool__(self) -> bool:
        return bool(self.sets or self.tags or self.difficulty or self.ids)

    def _matches(self, task: Labelled) -> bool:
        return (
            (not self.sets or task.set in self.sets)
            and all(tag in task.tags for tag in self.tags)
            and (not self.difficulty or task.difficulty in self.difficulty)
            and (not self.ids or task.id in self.ids)
        )

    def choose(self, *libraries: Collection[Labelled]) -> list[str]:
        """The ids that match in any of these libraries, so that relabelling a task cannot take it out of a diff."""
        tasks = [task for library in libraries for task in library]
        if not tasks:
            raise AgentevalError(
                "No tasks found. Put some questions in a text file, one a line, and give it to `diff`, `run`, `pin` or "
                "`coverage` with `--inputs questions.txt`. Or add a task file, such as tasks/core/first.yaml. "
                "A spreadsheet is read only if a task file names it, as in `dataset: questions.csv`."
            )
        filters = (
            ("set", self.sets, {task.set for task in tasks}),
            ("tag", self.tags, {tag for task in tasks for tag in task.tags}),
            ("difficulty", self.difficulty, {task.difficulty for task in tasks}),
            ("task", self.ids, {task.id for task in tasks}),
        )
        unknown = []
        for kind, asked, known in filters:
            unknown += [f"Unknown {kind} `{name}`. {suggest(name, known)}" for name in asked if name not in known]
        if unknown:
            raise AgentevalError("\n".join(unknown))
        chosen = sorted({task.id for task in tasks if self._matches(task)})
        if not chosen:
            raise AgentevalError("No task matches all of these filters. `agenteval tasks` lists their labels.")
        return chosen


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
