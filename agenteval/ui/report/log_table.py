"""Scores along the history, for a terminal."""

from agenteval.core.results.log import LogResult, ScoredCommit
from agenteval.core.results.metrics import MetricValue
from agenteval.core.wording import plural, shorten
from agenteval.ui.report import metrics, text
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.text import paint, percent, safe, score, signed_points

NOTHING_YET = "No scores are recorded here. Run `agenteval run` on a clean commit, or `agenteval notes fetch`."
MAY_BE_NOISE = "A change here may be noise. For a verdict, run: agenteval diff OLD..NEW"


def heading(log: LogResult) -> str:
    return f"{log.task or 'suite'} along {log.ref}" + (f" on {log.model}" if log.model else "")


def change_mark(log: LogResult, point: ScoredCommit) -> str:
    if not point.library_changed:
        return "scoring rules changed"
    return "task changed" if log.task else "tasks changed"


def sample_size(log: LogResult, point: ScoredCommit) -> str:
    """How many tasks or trials the commit's score rests on."""
    if point.score is None:
        return f"only {point.tasks_scored:,} of {plural(point.tasks, 'task')}"
    return plural(point.trials, "trial") if log.task else plural(point.tasks, "task")


def movers(point: ScoredCommit) -> str:
    """The tasks that clearly moved, the furthest first, and a count of those that may have moved by luck."""
    luck = set(point.may_be_luck)
    clear = [f"{name} {signed_points(move)}" for name, move in point.moved.items() if name not in luck]
    counted = f"{plural(len(luck), 'other task' if clear else 'task')} moved, perhaps by luck" if luck else ""
    return "; ".join(filter(None, [text.some(clear, 4), counted]))


def metric_lines(log: LogResult) -> dict[str, list[str]]:
    """By commit, its notable metrics, compared with those of the last commit that has any on the same tasks."""
    lines = {}
    before: list[MetricValue] = []
    for point in reversed(log.commits):
        if point.breaks_series:
            before = []
        lines[point.commit] = metrics.in_a_log(point.metrics, before)
        before = point.metrics or before
    return lines


def _below(log: LogResult, point: ScoredCommit, measured: list[str]) -> list[str]:
    moved = [text.dim(f"  {movers(point)}")] if point.moved else []
    return [f"  {safe(line)}" for line in measured] + moved + ([_divider(log, point)] if point.breaks_series else [])


def _row(log: LogResult, point: ScoredCommit) -> list[str]:
    figures = [score(point.score), signed_points(point.delta), percent(point.pass_rate), sample_size(log, point)]
    return [point.commit[:7], point.date[:10], *figures, safe(shorten(point.subject, 60))]


def _divider(log: LogResult, point: ScoredCommit) -> str:
    return paint("refused", f"── {change_mark(log, point)}: scores above and below are not comparable ──")


def render(log: LogResult, _: RenderOptions) -> str:
    if not log.commits:
        return NOTHING_YET
    measured = metric_lines(log)
    lines = text.annotated_table(
        [_row(log, point) for point in log.commits],
        ["commit", "date", "score", "points", "passed", "", ""],
        (_below(log, point, measured[point.commit]) for point in log.commits),
    )
    caveat = [text.dim(MAY_BE_NOISE)] if any(point.delta for point in log.commits) else []
    return text.paragraphs([safe(heading(log))], lines, list(map(safe, log.table_notes)), caveat)
