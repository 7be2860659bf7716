"""What a task's row opens into: checks, the judge's reasons and traces, within a budget for the whole page."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from markupsafe import Markup

from agenteval.commands.recent import best_trial, trace_of, worst_trial
from agenteval.jsondata import shorten
from agenteval.report.html.templating import fill
from agenteval.report.html.view import Row
from agenteval.report.traces import align, describe, worth_showing
from agenteval.results.reports import TrialResult
from agenteval.trace.records import Step

TRACES_UNTIL = 3_000_000  # bytes of details so far; the worst tasks come first
CHECKS_UNTIL = 5_000_000
_MOST_STEPS = 60
_MOST_LINES = 8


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


def details_of(rows: Sequence[Row], names: Sequence[str], is_diff: bool, project: Path | None) -> dict[str, Markup]:
    """By anchor. Rows past the budget have none."""
    details, size = {}, 0
    for row in rows:
        if size > CHECKS_UNTIL:
            break
        trials = _trials(row, is_diff)
        traces = _with_traces(trials, project) if size <= TRACES_UNTIL else {"steps": [], "traced": None}
        details[row.anchor] = fill("details.html", row=row, names=names, trials=trials, **traces)
        size += len(details[row.anchor].encode("ascii", "xmlcharrefreplace"))
    return details
