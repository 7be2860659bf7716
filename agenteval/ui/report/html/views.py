"""A run, a diff or several models in one shape: a column for each side, and a row for each task."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from agenteval.core.results.metrics import Confusion, MetricChange
from agenteval.core.results.models import ModelsResult
from agenteval.core.results.reports import (
    DiffResult,
    PastScores,
    RunResult,
    Scores,
    Summary,
    TaskDiff,
    TaskLabels,
    TaskResult,
    TrialResult,
)
from agenteval.core.results.summary import best_trial
from agenteval.core.wording import plural, shorten
from agenteval.ui.report import behaviour, metrics, run_table, sheets, story_tasks
from agenteval.ui.report.scores import commonest_failure, trial_to_show
from agenteval.ui.report.story import Story
from agenteval.ui.report.text import percent, score

if TYPE_CHECKING:
    from agenteval.commands.model_gaps import ModelGap

BROKEN = ("regressed", "failed", "error", "lower")
_CHANGED = ("accepted", "traded", "shifted", "differs", "improved", "higher", "new")
_WORST_FIRST = (*BROKEN, *_CHANGED, "flaky", "pending", "unscored")
_LONGEST_SEARCHED = 1500  # characters of a row's words
_LONGEST_INPUT = 300  # of those, from the task's input


@dataclass(eq=False)
class Row:
    """One task, with its scores on each side."""

    task: TaskLabels
    status: str
    sides: Sequence[Scores]
    judged: Scores  # the side whose failures the row shows
    delta: float | None = None
    drift: bool = False
    history: PastScores | None = None  # shown in place of base, if that was not run

    @property
    def name(self) -> str:
        return behaviour.task_name(self.task, 120)

    @property
    def status_name(self) -> str:
        if isinstance(self.task, TaskDiff):
            return story_tasks.status_name(self.task)
        return behaviour.status_name(self.task, self.status)

    @property
    def trials(self) -> list[TrialResult | None]:
        """Each side's trial with its commonest failure. In a diff, the side that did better shows its best instead."""
        trials = list(map(trial_to_show, self.sides))
        if isinstance(self.task, TaskDiff):
            better, worse = (1, 0) if self.status in ("improved", "higher") else (0, 1)
            if self.sides[better].runs:
                other = trials[worse]
                trials[better] = best_trial(self.sides[better], other.key if other else "")
        return trials

    @property
    def tested(self) -> dict[int, Scores]:
        """The sides whose failures are counted and searched, by their number from 1. That is each model, or head."""
        return {2: self.judged} if isinstance(self.task, TaskDiff) else dict(enumerate(self.sides, 1))

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(label for side in self.tested.values() for label in side.labels))

    @property
    def rank(self) -> int:
        return (*_WORST_FIRST, self.status).index(self.status)

    @property
    def is_broken(self) -> bool:
        """Whether it belongs at the top of the page."""
        return self.status in BROKEN and not sheets.is_only_counted(self.task)

    @property
    def scores(self) -> list[float | None]:
        first, *rest = (side.score for side in self.sides)
        return [self.history.score if self.history else first, *rest]

    @property
    def reason(self) -> str:
        errors = (run.error for side in self.sides for run in side.runs if run.error)
        return commonest_failure(self.judged) or next(errors, "")

    @cached_property
    def slices(self) -> list[str]:
        task = self.task
        named = [f"difficulty {task.difficulty}", *(f"tag {tag}" for tag in task.tags)]
        named += (f"capability {name}" for name in task.capability)
        named += (f"{name} {value}" for name, value in task.strata.items())
        return [shorten(name, 100) for name in dict.fromkeys(named)]

    @property
    def searched(self) -> str:
        """The words that the page's filter searches, besides the task's name."""
        task = self.task
        failures = (failure for side in self.tested.values() for run in side.runs for failure in run.failures)
        texts = [task.title, self.status_name, task.set, task.difficulty, *task.tags]
        texts += [*task.capability, *task.strata.values(), *self.labels, task.input[:_LONGEST_INPUT], self.reason]
        texts += [task.id] if behaviour.task_name(task) != task.id else []
        texts += (text for failure in failures for text in (failure.check, failure.message))
        return " ".join(dict.fromkeys(" ".join(texts).lower().split()))[:_LONGEST_SEARCHED]


@dataclass(frozen=True)
class MetricRow:
    """One metric, with a cell for each of the view's `metric_columns`."""

    name: str
    cells: list[str]
    notable: bool  # The others are folded away.
    status: str = ""
    status_name: str = ""
    taken_for: str = ""


@dataclass
class View:
    """What the page shows of any kind of result."""

    headline: str
    versions: str
    names: list[str]
    summaries: list[Summary]
    rows: list[Row]
    is_diff: bool = False
    model_gaps: tuple[str, list["ModelGap"]] | None = None  # the best model's name, and the gap of each other
    metric_columns: list[str] = field(default_factory=list)
    metrics: list[MetricRow] = field(default_factory=list)
    confusions: list[Confusion] = field(default_factory=list)  # one for each side
    no_class: str = ""

    def __post_init__(self) -> None:
        self.rows.sort(
            key=lambda row: (not row.is_broken, row.rank, row.delta or 0, row.judged.score or 0, row.task.id)
        )

    @cached_property
    def short_names(self) -> list[str]:
        """The sides' names for narrow columns. A prefix that they share is cut first, so that they stay distinct."""
        if max(map(len, self.names)) <= 14:
            return self.names
        shared = _shared_prefix(self.names)
        short = [shorten(f"…{name.removeprefix(shared)}" if shared else name, 14) for name in self.names]
        return short if len(set(short)) == len(short) else [f"{n}: {name}" for n, name in enumerate(short, 1)]


def _shared_prefix(names: Sequence[str]) -> str:
    """The longest prefix of several names that ends in punctuation, such as `openai/gpt-`."""
    if len(names) < 2:
        return ""
    prefixes = [names[0][: found.end()] for found in re.finditer(r"[\W_]", names[0])]
    return max((prefix for prefix in prefixes if all(name.startswith(prefix) for name in names)), key=len, default="")


def of_diff(result: DiffResult, story: Story) -> View:
    names = list(story.names)
    return View(
        headline=story.headline,
        versions=f"{story.versions} · {plural(len(result.tasks), 'task')}" if result.tasks else story.versions,
        names=names,
        summaries=[result.base.summary, result.head.summary],
        rows=[Row(t, t.status, [t.base, t.head], t.head, t.delta, t.drift, t.history) for t in result.tasks],
        is_diff=True,
        metric_columns=[*names, "change"],
        metrics=_metric_changes(result, story.metrics),
        confusions=[result.base.confusion, result.head.confusion],
        no_class=metrics.no_class(result.base.confusion, result.head.confusion),
    )


def _metric_changes(result: DiffResult, notable: list[MetricChange]) -> list[MetricRow]:
    if not notable and metrics.only_sets(result.metrics):
        return []
    rows = []
    for one in [*notable, *(other for other in metrics.worst_first(result.metrics) if other not in notable)]:
        cells = [score(one.base), score(one.head), metrics.change(one)]
        taken_for = metrics.now_taken_for(one, str)
        rows.append(MetricRow(one.name, cells, one in notable, one.status, metrics.status_name(one), taken_for))
    return rows


def _metric_values(result: RunResult) -> list[MetricRow]:
    if metrics.only_sets(result.metrics):
        return []
    notable = metrics.notable_values(result.metrics)
    rows = []
    for one in [*notable, *(other for other in result.metrics if other not in notable)]:
        mistakes = metrics.taken_for(one.name, result.confusion, str)
        cells = [metrics.with_interval(one), f"{one.tasks:,}"]
        rows.append(MetricRow(one.name, cells, one in notable, taken_for=mistakes))
    return rows


def of_run(result: RunResult) -> View:
    summary = result.summary
    return View(
        headline=f"mean score {score(summary.avg_score)}, pass rate {percent(summary.pass_rate)}.",
        versions=run_table.heading(result),
        names=["score"],
        summaries=[summary],
        rows=[Row(task, run_table.state_of(task), [task], task) for task in result.tasks],
        metric_columns=["value", "tasks"],
        metrics=_metric_values(result),
        confusions=[result.confusion],
        no_class=metrics.no_class(result.confusion),
    )


def of_models(result: ModelsResult) -> View:
    from agenteval.commands.model_gaps import gaps_to_best  # it loads the gate, which no other renderer needs

    sides = [side if not metrics.only_sets(side) else [] for side in metrics.of_models(result)]
    notable, values = metrics.notable_names(sides), metrics.side_by_side(sides, every_one=True)
    return View(
        headline=f"{plural(len(result.runs), 'model')} side by side.",
        versions=run_table.models_heading(result),
        names=[run.model or "" for run in result.runs],
        summaries=result.common_summaries(),
        rows=list(map(_across_models, zip(*(run.tasks for run in result.runs), strict=False))),
        model_gaps=gaps_to_best(result),
        metric_columns=[run.model or "" for run in result.runs],
        metrics=[MetricRow(name, cells, name in notable) for name, cells in values.items()],
        confusions=[run.confusion for run in result.runs],
    )


def _across_models(same: Sequence[TaskResult]) -> Row:
    states = set(map(run_table.state_of, same))
    status = min(states) if len(states) == 1 else "differs"
    if "error" in states:
        status = "error"
    return Row(same[0], status, same, min(same, key=lambda task: (task.passed == task.trials, task.score or 0)))
