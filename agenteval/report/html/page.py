"""A result as a page."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agenteval.commands.recent import Result
from agenteval.report import models_table
from agenteval.report.html.details import details_of
from agenteval.report.html.templating import document
from agenteval.report.html.view import Row, View, view_of
from agenteval.results.reports import DiffResult, Failure, Slice

_SLICES = {"Difficulty": "by_difficulty", "Tag": "by_tag", "Capability": "by_capability", "Stratum": "by_stratum"}
_MOST_BARS = 10
_MOST_FAILURES = 4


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
    view, is_diff = view_of(result), isinstance(result, DiffResult)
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
        figures=models_table.figures(view.summaries),
        statuses=Counter(row.status for row in view.rows),
        charted=charted,
        bars=sorted(largest[:_MOST_BARS], key=lambda pair: pair[1]),
        widest=max([0.25, *(abs(value) for _, value in charted)]),  # so that a small change looks small
        slices=_slices(view),
        labels=models_table.label_counts(view.summaries[labelled]),
        label_names=view.names[labelled],
        typical=_typical_failures(view.rows),
        details=details_of(view.rows, view.names, is_diff, project),
        untested=models_table.UNTESTED,
    )
