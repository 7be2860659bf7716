"""The tasks as pytest's collectors and items."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pytest

from agenteval.core.errors import AgentevalError
from agenteval.core.results.reports import PlannedTask
from agenteval.ui.report.cases import Case
from agenteval.ui.report.text import safe

ROOT = "agenteval"  # the start of every item's id


class TaskGroup(pytest.Collector):
    """All that the plugin adds, or one set of tasks."""

    def __init__(self, *, children: Callable[["TaskGroup"], Sequence["TaskGroup | CaseItem"]], **node: Any) -> None:
        super().__init__(**node)
        self._children = children

    def collect(self) -> Sequence["TaskGroup | CaseItem"]:
        try:
            return self._children(self)
        except AgentevalError as error:
            raise self.CollectError("\n".join(map(safe, str(error).split("\n")))) from None


class CaseItem(pytest.Item):
    """A task or the verdict. It runs nothing itself, and reports the case that the session gives it."""

    def __init__(self, *, task: PlannedTask | None = None, **node: Any) -> None:
        super().__init__(**node)
        self.task = task
        self.case = Case("", self.name, "error", "agenteval gave no result for this task.")
        self.extra_keyword_matches.update(task.tags if task else ())
        self.add_marker(ROOT)

    def report(self, case: Case) -> None:
        self.case = case
        if case.outcome == "skipped":  # A mark, so that the skip is placed at this item and not at a line of this file.
            self.add_marker(pytest.mark.skip(reason=safe(f"{self.name}: {case.message}")))

    def setup(self) -> None:
        """pytest counts what fails here as an error. With --setup-only, no task was run."""
        if self.case.outcome == "error" and not self.config.option.setuponly:
            self._fail()

    def runtest(self) -> None:
        if self.case.outcome:
            self._fail()

    def _fail(self) -> None:
        pytest.fail("\n".join(map(safe, [self.case.message, *self.case.details])), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
