"""A run, a diff or several models as a page: a column for each side, and a row for each task that opens into traces."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path

from markupsafe import Markup

from agenteval.commands.recent import Result, best_trial, trace_of, worst_trial
from agenteval.commands.run import ModelsResult
from agenteval.jsondata import shorten
from agenteval.report import diff_table, run_table
from agenteval.report.html.templating import document, fill
from agenteval.report.text import percent, plural, score
from agenteval.report.traces import align, describe, worth_showing
from agenteval.results.reports import (
    DiffResult,
    Failure,
    RunResult,
    Scores,
    Slice,
    Summary,
    TaskLabels,
    TaskResult,
    TrialResult,
)
from agenteval.trace.records import Step

_WORST_FIRST = (
    "regressed", "failed", "error", "lower", "accepted", "differs", "improved", "higher", "new", "flaky", "pending",
)  # fmt: skip
TRACES_UNTIL = 3_000_000  # bytes of details so far; the worst tasks come first
CHECKS_UNTIL = 5_000_000
_MOST_STEPS = 60
_MOST_LINES = 8
_SLICES = {"Difficulty": "by_difficulty", "Tag": "by_tag", "Capability": "by_capability", "Stratum": "by_stratum"}
_MOST_BARS = 10
_MOST_FAILURES = 4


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
    def rank(self) -> int:
        return (*_WORST_FIRST, self.status).index(self.status)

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
        self.rows.sort(key=lambda row: (row.rank, row.delta or 0, row.judged.score or 0, row.task.id))
        for number, row in enumerate(self.rows, 1):
            row.anchor = f"t{number}"


def _view_of(result: Result) -> View:
    if isinstance(result, DiffResult):
        return _of_diff(result)
    return _of_run(result) if isinstance(result, RunResult) else _of_models(result)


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
        versions=run_table.models_heading(result),
        names=[run.model or "" for run in result.runs],
        summaries=result.common_summaries(),
        rows=list(map(_across_models, zip(*(run.tasks for run in result.runs), strict=False))),
    )


@dataclass(frozen=True)
class Cell:
    index: object
    kind: str
    lines: list[str]
    faulty: bool


def _trials(row: Row, is_diff: bool) -> list[TrialResult | None]:
    """Each side's worst. In a diff, head's worst beside base's best, or for a gain the other way round."""
    if not is_diff:
        return [worst_trial(side) if side.runs else None for side in row.sides]
    gained = row.status in ("improved", "higher")
    low, high = row.sides if gained else reversed(row.sides)
    worst = worst_trial(low) if low.runs else None
    paired_with = worst.key if worst else ""
    best = best_trial(high, paired_with) if high.runs else None
    return [worst, best] if gained else [best, worst]


def _cell(step: Step | None, trial: TrialResult | None) -> Cell | None:
    if step is None or trial is None:
        return None
    limit = 1500 if step["type"] in ("message", "answer", "end") else 400
    lines = [shorten(line, limit) for line in islice(describe(step), _MOST_LINES + 1)]
    if len(lines) > _MOST_LINES:
        lines[-1] = "…"
    index = step.get("step_index", "")
    faulty = any(failure.step == index for failure in trial.failures)
    return Cell(index, step["type"], lines, faulty)


def _cells(steps: Sequence[Step | None], trials: Sequence[TrialResult | None]) -> list[Cell | None]:
    """One cell where the sides did exactly the same, so that what differs stands out."""
    cells = [_cell(step, trial) for step, trial in zip(steps, trials, strict=True)]
    # Compared whole: the difference may lie in what a cell cuts off.
    told = [list(describe(step)) if step else None for step in steps]
    return cells[:1] if all(cell == cells[0] for cell in cells) and all(one == told[0] for one in told) else cells


def _with_traces(trials: Sequence[TrialResult | None], project: Path | None) -> dict[str, object]:
    steps = [worth_showing(trace_of(project, trial)) if trial else [] for trial in trials]
    rows: Sequence[Sequence[Step | None]]
    rows, first = align(*steps) if len(steps) == 2 and all(steps) else (list(zip_longest(*steps)), None)
    kept = list(range(len(rows)))
    if len(rows) > _MOST_STEPS:  # the start, where they part, and the end
        third = _MOST_STEPS // 3
        middle = max(third, (first or 0) - 2)
        kept = sorted({*range(third), *range(len(rows))[middle : middle + third], *range(len(rows))[-third:]})
    shown = [
        {"skipped": index - before - 1, "first": index == first, "cells": _cells(rows[index], trials)}
        for before, index in zip([-1, *kept], kept, strict=False)
    ]
    return {"steps": shown, "traced": list(map(bool, steps))}


def _details_of(rows: Sequence[Row], names: Sequence[str], is_diff: bool, project: Path | None) -> dict[str, Markup]:
    """What each row opens into, by anchor. Rows past the budget for the whole page have none."""
    details, size = {}, 0
    for row in rows:
        if size > CHECKS_UNTIL:
            break
        trials = _trials(row, is_diff)
        traces = _with_traces(trials, project) if size <= TRACES_UNTIL else {"steps": [], "traced": None}
        details[row.anchor] = fill("details.html", row=row, names=names, trials=trials, **traces)
        size += len(details[row.anchor].encode("ascii", "xmlcharrefreplace"))
    return details


@dataclass(frozen=True)
class Typical:
    example: Failure
    rows: list[Row]


def _typical_failures(rows: Sequence[Row]) -> list[Typical]:
    """Grouped by check and labels. Those of regressed tasks come first, then the commonest."""
    groups: dict[tuple[str, ...], dict[str, tuple[Row, Failure]]] = defaultdict(dict)
    for row in rows:
        for failure in (failure for run in row.judged.runs for failure in run.failures):
            groups[failure.check, *failure.labels].setdefault(row.anchor, (row, failure))
    found = [Typical(next(iter(group.values()))[1], [row for row, _ in group.values()]) for group in groups.values()]
    found.sort(key=lambda group: (-sum(row.status == "regressed" for row in group.rows), -len(group.rows)))
    return found[:_MOST_FAILURES]


def _slices(view: View) -> dict[str, dict[str, list[Slice | None]]]:
    kinds = {title: [getattr(summary, field) for summary in view.summaries] for title, field in _SLICES.items()}
    return {
        title: {name: [side.get(name) for side in sides] for name in sides[-1]}
        for title, sides in kinds.items()
        if sides[-1]
    }


def _charted(rows: Sequence[Row], is_diff: bool) -> list[tuple[Row, float]]:
    """Each task that moved, by its delta. Outside a diff, each that lost points, by its score. Lowest first."""
    values = [(row, row.delta if is_diff else row.judged.score) for row in rows]
    unremarkable = 0 if is_diff else 1
    notable = [(row, value) for row, value in values if value is not None and abs(value - unremarkable) >= 0.005]
    return sorted(notable, key=lambda pair: pair[1])


def render(result: Result, project: Path | None = None) -> str:
    view, is_diff = _view_of(result), isinstance(result, DiffResult)
    charted = _charted(view.rows, is_diff)
    largest = sorted(charted, key=lambda pair: (pair[0].status != "regressed", -abs(pair[1]) if is_diff else pair[1]))
    # Scores from a baseline come without labels or usage, and must not read as zero.
    bare = is_diff and any(run.steps is None for row in view.rows for run in row.sides[0].runs if run.score is not None)
    labelled = slice(1 if bare else 0, None)
    return document(
        "result.html",
        result=result,
        view=view,
        is_diff=is_diff,
        figures=run_table.figures(view.summaries),
        statuses=Counter(row.status for row in view.rows),
        charted=charted,
        bars=sorted(largest[:_MOST_BARS], key=lambda pair: pair[1]),
        widest=max([0.25, *(abs(value) for _, value in charted)]),  # so that a small change looks small
        slices=_slices(view),
        labels=run_table.label_counts(view.summaries[labelled]),
        label_names=view.names[labelled],
        typical=_typical_failures(view.rows),
        details=_details_of(view.rows, view.names, is_diff, project),
        untested=run_table.UNTESTED,
    )
