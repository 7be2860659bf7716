"""Scores along the history, for a terminal."""

from agenteval.commands.log import Log, Point
from agenteval.jsondata import shorten
from agenteval.report import text
from agenteval.report.text import paint, percent, plural, safe, score, signed

NOTHING_YET = "No scores are recorded here. Run `agenteval run` on a clean commit, or `agenteval notes fetch`."
UNTESTED = "A delta here may be noise. For a verdict: agenteval diff OLD..NEW"


def heading(log: Log) -> str:
    return f"{log.task or 'suite'} along {log.ref}" + (f" on {log.model}" if log.model else "")


def change_mark(log: Log) -> str:
    return "task changed" if log.task else "library changed"


def coverage(log: Log, point: Point) -> str:
    if point.score is None:
        return f"only {point.tasks_scored:,} of {plural(point.tasks, 'task')}"
    return plural(point.trials, "trial") if log.task else plural(point.tasks, "task")


def render(log: Log) -> str:
    if not log.commits:
        return NOTHING_YET
    rows = [
        [
            point.commit[:7],
            point.date[:10],
            score(point.score),
            signed(point.delta),
            percent(point.pass_rate),
            coverage(log, point),
            safe(shorten(point.subject, 60)),
        ]
        for point in log.commits
    ]
    header, *body = text.table(rows, ["commit", "date", "score", "delta", "passed", "", ""])
    lines = [header]
    for point, line in zip(log.commits, body, strict=True):
        lines.append(line)
        if point.library_changed:
            lines.append(paint("refused", f"── {change_mark(log)}: scores above and below are not comparable ──"))
    return text.paragraphs([safe(heading(log))], lines, [text.dim(UNTESTED)] * any(p.delta for p in log.commits))
