"""A run, a diff or several models in one shape: a column for each side, and a row for each task."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agenteval.commands.models import ModelsResult
from agenteval.commands.recent import Result
from agenteval.report import diff_table, models_table, run_table
from agenteval.report.text import percent, plural, score
from agenteval.results.reports import DiffResult, RunResult, Scores, Summary, TaskLabels, TaskResult

_WORST_FIRST = (
    "regressed", "failed", "error", "lower", "accepted", "differs", "improved", "higher", "new", "flaky", "pending",
)  # fmt: skip


@dataclass
class Row:
    task: TaskLabels
    status: str
    sides: Sequence[Scores]
    judged: Scores  # the side whose failures are the row's
    delta: float | None = None
    drift: bool = False
    anchor: str = ""

    @property
    def facets(self) -> dict[str, list[str]]:
        return {
            "Difficulty": [self.task.difficulty],
            "Tag": self.task.tags,
            "Capability": self.task.capability,
            "Stratum": [f"{name}: {value}" for name, value in self.task.strata.items()],
            "Label": self.judged.labels,
        }


@dataclass
class View:
    headline: str
    versions: str
    names: list[str]
    summaries: list[Summary]
    rows: list[Row]
    changes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rows.sort(key=lambda row: (_rank(row.status), row.delta or 0, row.judged.score or 0, row.task.id))
        for number, row in enumerate(self.rows, 1):
            row.anchor = f"t{number}"


def _rank(status: str) -> int:
    return (*_WORST_FIRST, status).index(status)


def _of_diff(result: DiffResult) -> View:
    names = [result.base.ref, result.head.ref]
    if result.base.model != result.head.model:
        names = [side.model or "default model" for side in (result.base, result.head)]
    rows = [Row(task, task.status, [task.base, task.head], task.head, task.delta, task.drift) for task in result.tasks]
    return View(
        headline=diff_table.headline(result),
        versions=diff_table.heading(result),
        names=names if names[0] != names[1] else ["base", "head"],
        summaries=[result.base.summary, result.head.summary],
        rows=rows,
        changes=diff_table.changes(result),
    )


def _of_run(result: RunResult) -> View:
    summary = result.summary
    return View(
        headline=f": mean score {score(summary.avg_score)}, pass rate {percent(summary.pass_rate)}.",
        versions=run_table.heading(result),
        names=["score"],
        summaries=[summary],
        rows=[Row(task, run_table.state_of(task), [task], task) for task in result.tasks],
    )


def _across_models(same: Sequence[TaskResult]) -> Row:
    states = set(map(run_table.state_of, same))
    status = min(states) if len(states) == 1 else "differs"
    if "error" in states:
        status = "error"
    return Row(same[0], status, same, min(same, key=lambda task: (task.passed == task.trials, task.score or 0)))


def _of_models(result: ModelsResult) -> View:
    return View(
        headline=f": {plural(len(result.runs), 'model')} side by side.",
        versions=models_table.heading(result),
        names=[run.model or "" for run in result.runs],
        summaries=result.common_summaries(),
        rows=list(map(_across_models, zip(*(run.tasks for run in result.runs), strict=False))),
    )


def view_of(result: Result) -> View:
    if isinstance(result, DiffResult):
        return _of_diff(result)
    return _of_run(result) if isinstance(result, RunResult) else _of_models(result)
