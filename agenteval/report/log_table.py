"""Scores along the history, for a terminal."""

from agenteval.commands.log import Log, Point
from agenteval.jsondata import shorten
from agenteval.report import text
from agenteval.report.text import paint, percent, plural, safe, score, signed

NOTHING_YET = "No scores are recorded here. Run `agenteval run` on a clean commit, or `agenteval notes fetch`."
UNTESTED = "A delta here may be noise. For a verdict, run: agenteval diff OLD..NEW"


def heading(log: Log) -> str:
    return f"{log.task or 'suite'} along {log.ref}" + (f" on {log.model}" if log.model else "")


def change_mark(log: Log, point: Point) -> str:
    if not point.library_changed:
        return "scoring rules changed"
    return "task changed" if log.task else "library changed"


def coverage(log: Log, point: Point) -> str:
    if point.score is None:
        return f"only {point.tasks_scored:,} of {plural(point.tasks, 'task')}"
    return plural(point.trials, "trial") if log.task else plural(point.tasks, "task")


def movers(point: Point) -> str:
    return text.some([f"{name} {signed(move)}" for name, move in point.moved.items()], 4)


def _below(log: Log, point: Point) -> list[str]:
    moved = [text.dim(f"  {movers(point)}")] if point.moved else []
    return moved + ([_divider(log, point)] if point.starts_anew else [])


def _row(log: Log, point: Point) -> list[str]:
    figures = [score(point.score), signed(point.delta), percent(point.pass_rate), coverage(log, point)]
    return [point.commit[:7], point.date[:10], *figures, safe(shorten(point.subject, 60))]


def _divider(log: Log, point: Point) -> str:
    return paint("refused", f"── {change_mark(log, point)}: scores above and below are not comparable ──")


def render(log: Log) -> str:
    if not log.commits:
        return NOTHING_YET
    lines = text.annotated_table(
        [_row(log, point) for point in log.commits],
        ["commit", "date", "score", "delta", "passed", "", ""],
        (_below(log, point) for point in log.commits),
    )
    caveat = [text.dim(UNTESTED)] if any(point.delta for point in log.commits) else []
    return text.paragraphs([safe(heading(log))], lines, caveat)
