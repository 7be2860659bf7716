"""The page's counts and means. All come from its rows, so that a filter shows exactly the tasks that were counted."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from agenteval.core.results.reports import Failure
from agenteval.core.results.summary import mean, pass_hat_k
from agenteval.ui.report.html.views import Row, View

_MOST_FAILURES = 4


@dataclass(frozen=True)
class SliceRow:
    """The means of the tasks that share a label."""

    name: str
    tasks: int
    scores: list[float | None]  # of each side, over the tasks that every side has a score for
    delta: float | None
    all_pass: float | None  # pass^k


def least_trials(view: View) -> int:
    """The k of pass^k. It is 1 in a diff, where the number of trials depends on their results and would bias it."""
    scored = [row.judged.scored for row in view.rows if row.judged.score is not None]
    return min(scored, default=1) if len(view.names) == 1 else 1


def slices(view: View) -> list[SliceRow]:
    """A row for each label, the weakest first. In a diff, those that fell most come first."""
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in view.rows:
        for name in row.slices:
            groups[name].append(row)
    k = least_trials(view)
    return sorted((_slice(name, rows, view.is_diff, k) for name, rows in groups.items()), key=_weakest_first)


def _slice(name: str, rows: list[Row], is_diff: bool, k: int) -> SliceRow:
    scored_on_every_side = [row for row in rows if None not in row.scores] or rows
    scores = [mean(side) for side in zip(*(row.scores for row in scored_on_every_side), strict=True)]
    before, after = scores[0], scores[-1]
    delta = after - before if is_diff and before is not None and after is not None else None
    scored = [row.judged for row in rows if row.judged.score is not None]
    counts = [(side.scored, side.passed) for side in scored]
    return SliceRow(name, len(rows), scores, delta, pass_hat_k(counts, k) if k > 1 and counts else None)


def _weakest_first(row: SliceRow) -> tuple[float, float, str]:
    return round(row.delta or 0, 6), min(score or 0 for score in row.scores), row.name


def label_counts(view: View) -> dict[str, int]:
    return dict(Counter(label for row in view.rows for label in row.labels).most_common())


@dataclass(frozen=True)
class FailureGroup:
    """Failures of the same check with the same labels."""

    example: Failure
    places: list[tuple[Row, int, int]]  # each task that has it, with the side and the trial, both from 1


def typical_failures(view: View) -> list[FailureGroup]:
    """The main groups of failures. Those of regressed tasks come first, then the most common."""
    groups: dict[tuple[str, ...], FailureGroup] = {}
    for row in view.rows:
        trials = ((side, *trial) for side, scores in row.tested.items() for trial in enumerate(scores.runs, 1))
        for side, number, run in trials:
            for failure in run.failures:
                key = (failure.check, *failure.labels)
                places = groups.setdefault(key, FailureGroup(failure, [])).places
                if not places or places[-1][0] is not row:
                    places.append((row, side, number))

    def weight(group: FailureGroup) -> tuple[int, int]:
        return sum(row.status == "regressed" for row, _, _ in group.places), len(group.places)

    return sorted(groups.values(), key=weight, reverse=True)[:_MOST_FAILURES]
