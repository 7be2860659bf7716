"""What `bisect`, `blame` and `coverage` return. These models are also the JSON output, field for field."""

from typing import Literal

from pydantic import Field

from agenteval.core.datamodel import DataModel
from agenteval.core.findings import EXIT_CODES
from agenteval.core.results.behaviour import BehaviourChange
from agenteval.core.results.drafts import Drafting
from agenteval.core.results.reports import Culprit, Result, Stamp, Tally, Usage

BisectStatus = Literal[
    "found",  # One commit broke the task.
    "uncommitted",  # The working tree's uncommitted changes broke it.
    "ambiguous",  # Several commits remain, because some of them do not start.
    "unchanged",  # Nothing in the range changed the task.
    "stopped",  # A cap, the limit on trials or a trial that could not be evaluated ended the search.
]
LineStatus = Literal[
    "guarded",  # New trials show that the tasks named under it do worse without it.
    "unguarded",  # No task was seen to do worse without it.
    "unknown",  # It could not be tested, as when the agent does not start without it. The report says why.
]


class SearchResult(Result):
    """The result of a search among the versions between base and head."""

    base: Stamp
    head: Stamp
    usage: Usage = Usage()


class BlameResult(Culprit, SearchResult):
    """The lines of a diff that broke one task, lowered a metric or changed a behaviour."""

    kind: Literal["blame"] = "blame"
    task: str  # or the metric, or the feature
    behaviour: BehaviourChange | None = None  # with --behaviour: the change that is explained
    tried_on: list[str] = []  # those of that change's tasks that the search ran
    next_step: str = Field(default="For the revert, add --patch FILE.", exclude=True)  # printed after the answer

    @property
    def exit_code(self) -> int:
        return EXIT_CODES["ok" if self.hunks else "incomplete"]


class Suspect(DataModel):
    """A commit that may have broken a task."""

    commit: str | None  # None: the uncommitted changes
    subject: str


class TaskBisection(DataModel):
    """What bisect found for one task."""

    id: str
    status: BisectStatus
    reason: str = ""  # why no commit is named
    commit: str | None = None
    probability: float = 0  # of the candidates together, or that nothing changed
    candidates: list[Suspect] = []  # one, unless it is ambiguous
    skipped: list[str] = []  # commits that were tried and do not start
    measure: str = "passed"  # what the tallies count: `passed`, `started`, or such as `scored over 0.75`
    before: Tally | None = None  # on commits without the culprit
    after: Tally | None = None  # on commits with it


class BisectResult(SearchResult):
    """The commit that broke each of some tasks."""

    kind: Literal["bisect"] = "bisect"
    commit: str | None = None  # the first task's; None unless every task has one
    probability: float = 0  # of that commit
    tasks: list[TaskBisection] = []
    tasks_from: str | None = Field(default=None, exclude=True)  # as given, for the blame command that is suggested

    @property
    def exit_code(self) -> int:
        return EXIT_CODES["ok" if self.commit else "incomplete"]


class FileLine(DataModel):
    """A line of a file."""

    path: str
    line: int


class CoveredLine(FileLine):
    """A line of a prompt, and whether any task would notice its removal."""

    text: str
    status: LineStatus  # as it was before any drafts
    tasks: list[str] = []  # those that do worse without it
    twins: list[FileLine] = []  # lines that make this one redundant: a task does worse only when both are removed
    reason: str = ""  # why it is unknown, or unguarded without a trial
    in_tool: bool = False  # whether it is part of a tool's description


class CoverageResult(Drafting, Result):
    """Which lines of the agent's prompts the tasks guard."""

    kind: Literal["coverage"] = "coverage"
    version: Stamp
    usage: Usage = Usage()
    error_rate: float  # an upper bound on the chance that a line which no task needs is called guarded
    tasks: int
    idle_tasks: list[str] = []  # those that guard no line
    lines: list[CoveredLine] = []

    @property
    def exit_code(self) -> int:
        return EXIT_CODES["incomplete" if any(one.effect == "incomplete" for one in self.findings) else "ok"]
