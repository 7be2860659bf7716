"""Prompt coverage for a terminal: each line with a mark in its margin. The other formats use the same sentences."""

from collections import Counter
from itertools import groupby

import click

from agenteval.core.results.searches import CoverageResult, CoveredLine
from agenteval.core.wording import plural, shorten
from agenteval.ui.report import drafts, text
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.text import safe

MARKS = {"unguarded": "✗", "unknown": "?", "guarded": "✓"}
_COLOURS = {"unguarded": "red", "unknown": "yellow", "guarded": "green"}
WHAT_TO_DO = (
    "Any one unguarded line can be deleted, and a diff is likely to say ok. "
    "For each, add a task that fails without it, or delete it if it does nothing. "
    "Delete one at a time, since two lines may cover for each other."
)
_DRAFT_THEM = "To have such tasks written and proved, run `agenteval coverage --draft` with the same arguments."
_MOST_UNGUARDED, _LONGEST = 30, 160


def render(report: CoverageResult, _: RenderOptions) -> str:
    heading = f"{text.version(report.version)} · {plural(report.tasks, 'task')} · {plural(len(report.lines), 'line')}"
    files = [[click.style(safe(path), bold=True), *_margin(lines)] for path, lines in by_file(report)]
    spent = f"{plural(report.usage.trials, 'trial')} · {text.usage(report.usage)}"
    ending = [spent, *filter(None, [idle(report)]), text.dim(method(report)), click.style(summary(report), bold=True)]
    if report.writer is not None:  # What became of each unguarded line is told after the files, in place of advice.
        return text.paragraphs([heading], *files, *drafts.blocks(report), ending)
    return text.paragraphs([heading], [*_unguarded_section(report), *advice(report)], *files, ending)


def _unguarded_section(report: CoverageResult) -> list[str]:
    lines = unguarded(report)
    if not lines:
        return []
    rows = [click.style("Unguarded", bold=True)]
    for line in lines[:_MOST_UNGUARDED]:
        rows += [f"  {safe(line.path)}:{line.line}  {_text(line)}", *_below(line, 4)]
    if len(lines) > _MOST_UNGUARDED:
        rows.append(f"  and {len(lines) - _MOST_UNGUARDED:,} more, marked below")
    return rows


def unguarded(report: CoverageResult) -> list[CoveredLine]:
    """The unguarded lines, less those of tool descriptions, which are many and seldom hold a rule."""
    return [line for line in report.lines if line.status == "unguarded" and not line.in_tool]


def advice(report: CoverageResult) -> list[str]:
    in_tools = sum(line.status == "unguarded" and line.in_tool for line in report.lines)
    sentences = [WHAT_TO_DO] if unguarded(report) else []
    if sentences and report.writer is None:
        sentences.append(_DRAFT_THEM)
    if in_tools:
        count = plural(in_tools, "line")
        sentences.append(f"In the tools' descriptions, no task guards {count}. Each is marked in its file.")
    return sentences


def by_file(report: CoverageResult) -> list[tuple[str, list[CoveredLine]]]:
    files = [(path, list(lines)) for path, lines in groupby(report.lines, key=lambda line: line.path)]
    return sorted(files, key=lambda file: all(line.in_tool for line in file[1]))


def remark(line: CoveredLine) -> str:
    if line.twins:
        others = text.some([f"{twin.path}:{twin.line}" for twin in line.twins])
        return f"This and {others} each make the other needless. A task fails without both, so keep one."
    return line.reason or text.some(line.tasks, 4)


def summary(report: CoverageResult) -> str:
    counts = Counter(line.status for line in report.lines)
    rest = "".join(f", {counts[status]:,} {status}" for status in ("unguarded", "unknown") if counts[status])
    drafted = sum(1 + len(draft.also_guards) for draft in report.drafts)
    ending = f". The new drafts guard {drafted:,} more." if drafted else ""
    return f"{counts['guarded']:,} of {plural(len(report.lines), 'line')} guarded{rest}{ending}"


def idle(report: CoverageResult) -> str:
    if not (tasks := report.idle_tasks):
        return ""
    count = f"{plural(len(tasks), 'task')} guard{'s' * (len(tasks) == 1)} no line"
    return f"{count}: {text.some(tasks, 5)}. Such a task may still catch a line that is reworded."


def method(report: CoverageResult) -> str:
    return f"A line that no task needs is called guarded at most {report.error_rate:.0%} of the time."


def _margin(lines: list[CoveredLine]) -> list[str]:
    rows = []
    for line in lines:
        mark = click.style(MARKS[line.status], fg=_COLOURS[line.status])
        rows += [f"{mark} {line.line:>4}  {_text(line)}", *_below(line, 8)]
    return rows


def _text(line: CoveredLine) -> str:
    return safe(shorten(line.text, _LONGEST))


def _below(line: CoveredLine, indent: int) -> list[str]:
    note = remark(line)
    return [text.dim(" " * indent + safe(note))] if note else []
