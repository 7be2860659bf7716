"""What `bisect`, `blame` and `coverage` return. These models are also the JSON output, field for field."""

from typing import Literal

from agenteval.datamodel import DataModel
from agenteval.findings import EXIT_CODES
from agenteval.results.reports import Culprit, Result, Stamp, Tally, Usage


class SearchReport(Result):
    base: Stamp
    head: Stamp
    usage: Usage = Usage()


class BlameReport(Culprit, SearchReport):
    kind: Literal["blame"] = "blame"
    task: str

    @property
    def exit_code(self) -> int:
        return EXIT_CODES["ok" if self.hunks else "incomplete"]


class Suspect(DataModel):
    commit: str | None  # None: the uncommitted changes
    subject: str


class TaskBisection(DataModel):
    id: str
    status: Literal["found", "uncommitted", "ambiguous", "unchanged", "stopped"]
    reason: str = ""  # why no commit is named
    commit: str | None = None
    probability: float = 0  # of the candidates together, or that nothing changed
    candidates: list[Suspect] = []  # one, unless it is ambiguous
    skipped: list[str] = []  # commits that were tried and do not start
    measure: str = "passed"
    before: Tally | None = None
    after: Tally | None = None


class BisectReport(SearchReport):
    kind: Literal["bisect"] = "bisect"
    commit: str | None = None  # these two are the first task's, once every task has its commit
    probability: float = 0
    tasks: list[TaskBisection] = []

    @property
    def exit_code(self) -> int:
        return EXIT_CODES["ok" if self.commit else "incomplete"]


class Place(DataModel):
    path: str
    line: int


class CoveredLine(Place):
    text: str
    status: Literal["guarded", "unguarded", "unknown"]
    tasks: list[str] = []  # those that do worse without it
    twins: list[Place] = []  # either of the two is enough, and a task does worse without both
    reason: str = ""  # why it is unknown, or unguarded without a trial
    in_tool: bool = False  # it describes a tool


class CoverageReport(Result):
    kind: Literal["coverage"] = "coverage"
    version: Stamp
    usage: Usage = Usage()
    error_rate: float  # the most chance that a line which no task needs is called guarded
    tasks: int
    idle_tasks: list[str] = []  # those that guard no line
    lines: list[CoveredLine] = []

    @property
    def exit_code(self) -> int:
        return EXIT_CODES["incomplete" if any(one.effect == "incomplete" for one in self.findings) else "ok"]
