"""What the commands that only list things return: `tasks`, `baseline list`, `cache info`, `import` and `record`."""

from typing import Literal

from pydantic import Field

from agenteval.core.datamodel import DataModel
from agenteval.core.findings import EXIT_BAD_INPUT, Finding
from agenteval.core.results.reports import Result, TaskLabels

MOST_SKIPS_IN_NOTICES = 30


class Listing(Result):
    """A result whose notices go only to stderr, and are no part of its JSON."""

    findings: list[Finding] = Field(default_factory=list, exclude=True)
    notices: list[str] = Field(default_factory=list, exclude=True)


class ListedTask(TaskLabels):
    """A task's labels, and the file that defines it."""

    path: str
    input: str = Field(default="", exclude=True)  # A listing has no trial to redact these two by.
    expected: str = Field(default="", exclude=True)
    row: str = Field(default="", exclude=True)  # which row of a dataset it is, in words


class TaskList(Listing):
    """The tasks of one version."""

    kind: Literal["tasks"] = Field(default="tasks", exclude=True)
    library_hash: str
    tasks: list[ListedTask]


class ListedBaseline(DataModel):
    """The main figures of one saved baseline."""

    name: str
    commit: str
    library_hash: str
    tasks: int
    score: float | None


class BaselineList(Listing):
    """The baselines saved in a project."""

    kind: Literal["baselines"] = Field(default="baselines", exclude=True)
    baselines: list[ListedBaseline]


class CacheInfo(Listing):
    """Where the private cache is, and how much it holds."""

    kind: Literal["cache"] = Field(default="cache", exclude=True)
    path: str
    bytes: int
    max_bytes: int = Field(exclude=True)
    steps: int  # cached model calls
    trials: int
    verdicts: int  # cached scores of the judge


class ImportedTask(DataModel):
    """A task that an import made, and its file."""

    id: str
    path: str


class SkippedPart(DataModel):
    """A part of the input that did not become a task or a check."""

    where: str
    reason: str


class ImportResult(Listing):
    """What `import` or `record` wrote, and what it left out."""

    kind: Literal["import"] = "import"
    task_set: str = Field(exclude=True)  # the folder of tasks/ that was written to
    tasks: list[ImportedTask] = []  # the tasks that were written
    existing: list[ImportedTask] = []  # the tasks that had been imported before
    partial: list[str] = []  # the ids of the written tasks that lost a check
    files: list[str] = []  # other files that were written
    skipped: list[SkippedPart] = []

    @property
    def skip_notices(self) -> list[str]:
        return [f"{part.where} {part.reason}." for part in self.skipped[:MOST_SKIPS_IN_NOTICES]]

    @property
    def exit_code(self) -> int:
        return 0 if self.tasks or self.existing else EXIT_BAD_INPUT
