"""The page's counts and means. All come from its rows, so that a filter shows the very tasks that were counted."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from agenteval.gate import Observation
from agenteval.gate.figures import difference_interval
from agenteval.report.html.views import Row, View
from agenteval.results.reports import Failure
from agenteval.results.summary import mean, pass_hat_k

_MOST_FAILURES = 4


@dataclass(frozen=True)
class Slice:
    name: str
    tasks: int
    scores: list[float | None]  # of each side, over the tasks that every side has a score for
    delta: float | None
    all_pass: float | None  # pass^k


def least_trials(view: View) -> int:
    """The k of pass^k. A diff chooses its trials by their results, so it has none."""
    scored = [row.judged.trials - row.judged.errors for row in view.rows if row.judged.score is not None]
    return min(scored, default=1) if len(view.names) == 1 else 1


def slices(view: View) -> list[Slice]:
    """The weakest first: in a diff, those that fell most."""
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in view.rows:
        for name in row.slices:
            groups[name].append(row)
    found, k = [], least_trials(view)
    for name, rows in groups.items():
        whole = [row for row in rows if None not in row.scores] or rows
        scores = [mean(side) for side in zip(*(row.scores for row in whole), strict=True)]
        before, after = scores[0], scores[-1]
        delta = after - before if view.is_diff and before is not None and after is not None else None
        counts = [(r.judged.trials - r.judged.errors, r.judged.passed) for r in rows if r.judged.score is not None]
        found.append(Slice(name, len(rows), scores, delta, pass_hat_k(counts, k) if k > 1 and counts else None))
    return sorted(found, key=lambda one: (round(one.delta or 0, 6), min(s or 0 for s in one.scores), one.name))


def label_counts(view: View) -> dict[str, int]:
    return dict(Counter(label for row in view.rows for label in row.judged.labels).most_common())


@dataclass(frozen=True)
class Typical:
    example: Failure
    places: list[tuple[Row, int, int]]  # each task that has it, with the side and the trial, both from 1


def typical_failures(view: View) -> list[Typical]:
    """Grouped by check and labels. Those of regressed tasks come first, then the commonest."""
    groups: dict[tuple[str, ...], Typical] = {}
    for row in view.rows:
        side = next(number for number, one in enumerate(row.sides, 1) if one is row.judged)
        for number, run in enumerate(row.judged.runs, 1):
            for failure in run.failures:
                places = groups.setdefault((failure.check, *failure.labels), Typical(failure, [])).places
                if not places or places[-1][0] is not row:
                    places.append((row, side, number))

    def weight(group: Typical) -> tuple[int, int]:
        return sum(row.status == "regressed" for row, _, _ in group.places), len(group.places)

    return sorted(groups.values(), key=weight, reverse=True)[:_MOST_FAILURES]


@dataclass(frozen=True)
class Lead:
    """How far a model is behind the one with the highest score."""

    name: str
    delta: float
    interval: tuple[float, float]


def leads(view: View) -> tuple[str, list[Lead]] | None:
    if not (rows := [row for row in view.rows if None not in row.scores]):
        return None
    means = [mean(side) or 0 for side in zip(*(row.scores for row in rows), strict=True)]
    best = means.index(max(means))

    def trials(row: Row, side: int) -> Sequence[Observation]:
        return [Observation(run.score, run.passed) for run in row.sides[side].runs if run.score is not None]

    return view.names[best], [
        Lead(name, means[side] - means[best], difference_interval([(trials(r, best), trials(r, side)) for r in rows]))
        for side, name in enumerate(view.names)
        if side != best
    ]
