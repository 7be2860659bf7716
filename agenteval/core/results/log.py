"""What `log` returns: the scores recorded along a branch."""

from typing import Any, Literal

from agenteval.core.datamodel import DataModel
from agenteval.core.results.folding import in_brief, task_notes
from agenteval.core.results.metrics import MetricValue
from agenteval.core.results.reports import LevelShift, Result


class ScoredCommit(DataModel):
    """A commit with recorded scores, and how they differ from those of the scored commit before it."""

    commit: str
    date: str
    subject: str
    library_hash: str
    scoring_version: int = 1
    score: float | None  # None: only part of the suite was scored
    pass_rate: float | None
    metrics: list[MetricValue] = []  # empty too where only part was scored
    delta: float | None = None  # None: no earlier commit was scored on the same tasks
    library_changed: bool = False
    scoring_changed: bool = False
    tasks: int
    tasks_scored: int
    trials: int
    moved: dict[str, float] = {}  # the tasks whose score moved by over 0.05, the furthest first
    may_be_luck: list[str] = []  # the tasks of `moved` whose trials are too few, or too mixed, to show a real change

    @property
    def breaks_series(self) -> bool:
        """Whether its scores cannot be compared with earlier ones."""
        return self.library_changed or self.scoring_changed


class LogResult(Result):
    """The scored commits of a ref or range, for the suite or for one task."""

    kind: Literal["log"] = "log"
    ref: str
    task: str | None = None
    model: str | None = None
    commits: list[ScoredCommit] = []  # newest first
    shifts: list[LevelShift] = []

    def model_post_init(self, _: Any) -> None:
        if self.findings:
            self.notices = in_brief(self.findings)

    @property
    def table_notes(self) -> list[str]:
        return task_notes(self.findings)
