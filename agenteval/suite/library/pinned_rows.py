"""The checks of single rows of a dataset. `agenteval pin` writes them beside it, and never into the sheet."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from agenteval.core.errors import Problem
from agenteval.suite.documents.parse import Part, Source, parse
from agenteval.suite.library.defaults import merge_defaults

ROW_KEY = "checks_for"  # its value is the id of the row's task
_SUFFIX = ".pinned.yaml"
_CHECK_KEYS = ("expected", "evaluation")


def pinned_rows_path(task_file: str) -> str:
    """The file for the checks of the rows that this task file makes."""
    return posixpath.splitext(task_file)[0] + _SUFFIX


def is_row_checks(path: str, raw: Any) -> bool:
    return path.endswith(_SUFFIX) and isinstance(raw, dict) and ROW_KEY in raw


class PinnedRows:
    """The entries of one version's `.pinned.yaml` files, ready to apply to its rows."""

    def __init__(self, task_files: Mapping[str, bytes], problems: list[Problem]) -> None:
        self.paths: set[str] = set()
        self._by_id: dict[str, tuple[dict[str, Any], Source]] = {}
        self._applied: set[str] = set()
        for path in (path for path in task_files if path.endswith(_SUFFIX)):
            for document in parse(path, task_files[path], []):  # its mistakes are reported when it is read for tasks
                for at, raw in document.items():
                    if is_row_checks(path, raw):
                        self.paths.add(path)
                        self._add(raw, Part(document, at), problems)

    def _add(self, raw: dict[str, Any], source: Source, problems: list[Problem]) -> None:
        task_id, checks = str(raw[ROW_KEY]), {key: value for key, value in raw.items() if key != ROW_KEY}
        if not checks or not checks.keys() <= set(_CHECK_KEYS):
            text = f"an entry with `{ROW_KEY}` takes `evaluation`, `expected` or both, and no other key."
            problems.append(source.problem((), text))
        elif task_id in self._by_id:
            problems.append(source.problem((ROW_KEY,), f"`{task_id}` has another entry. Keep one, or merge them."))
        else:
            self._by_id[task_id] = checks, source

    def applied(self, row: dict[str, Any], source: Source) -> tuple[Any, Source]:
        """A row's raw task with its checks merged in, as defaults are."""
        task_id = str(row.get("id", row.get("task_id")))
        if task_id not in self._by_id:
            return row, source
        self._applied.add(task_id)
        return merge_defaults(row, source, *self._by_id[task_id])

    def without_a_row(self) -> Iterator[Problem]:
        """A mistake for each entry that no row took. A reworded row has a new id, and would lose its checks unseen."""
        for task_id, (_, source) in self._by_id.items():
            if task_id not in self._applied:
                fix = "If the row was reworded or removed, delete this entry. `agenteval pin` then pins any new row."
                yield source.problem((ROW_KEY,), f"no row has the id `{task_id}`, so these checks never run. {fix}")
