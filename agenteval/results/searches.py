"""What `bisect` and `blame` return. These models are also the JSON output, field for field."""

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
