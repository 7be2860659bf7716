"""Pieces of terminal output."""

import re
from collections.abc import Iterable, Sequence

import click

from agenteval.results.reports import Report, Stamp, Usage

# Controls, line and direction marks, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {
    "green": ("ok", "improved", "passed"),
    "red": ("regressed", "failed"),
    "yellow": ("incomplete", "refused", "error", "lower", "drift", "pending", "flaky"),
}


def safe(text: object) -> str:
    """One line that can neither move the cursor nor give a CI runner a command."""
    line = re.sub(r"\s*\n\s*|\t", " ", str(text))
    line = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), line)
    return re.sub(r"^(\s*):(?=:)", r"\1\\:", line).replace("##[", "## [")


def paint(word: str, text: str | None = None, *, bold: bool = False) -> str:
    colour = next((colour for colour, words in _COLOURS.items() if word in words), None)
    return click.style(text or word, fg=colour, bold=bold or None) if colour else text or word


def dim(text: str) -> str:
    return click.style(text, dim=True)


def table(rows: Iterable[Sequence[str]], headers: Sequence[str] = ()) -> list[str]:
    from tabulate import tabulate

    lines = tabulate(rows, headers, tablefmt="plain", disable_numparse=True).split("\n")
    return [dim(lines[0].rstrip()), *lines[1:]] if headers else lines


def score(value: float | None) -> str:
    return "–" if value is None else f"{value:.2f}"


def signed(value: float | None) -> str:
    return "–" if value is None else f"{round(value, 2) + 0.0:+.2f}"


def percent(value: float | None) -> str:
    return "–" if value is None else f"{value:.0%}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def money(value: float | None) -> str:
    return (
        "unknown"
        if value is None
        else f"${value:.2f}"
        if value >= 0.1 or not value
        else f"${value:.2g}"
        if value >= 1e-4
        else "<$0.0001"
    )


def some(names: Sequence[str], limit: int = 8) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(safe, names[:limit])) + more


def version(stamp: Stamp) -> str:
    name = "" if stamp.commit.startswith(stamp.ref) else f"{safe(stamp.ref)} "
    return f"{name}{safe(stamp.commit[:7])}{'+changes' * stamp.dirty}" + (
        f" on {safe(stamp.model)}" if stamp.model else ""
    )


def usage(spent: Usage) -> str:
    calls = f"{plural(spent.model_calls, 'model call')}, {spent.cached_calls:,} from cache"
    return f"{calls} · {'cost unknown' if spent.cost is None else money(spent.cost)}" if spent.model_calls else calls


def closing(report: Report, headline: str) -> list[str]:
    verdict = paint(report.verdict, report.verdict.upper(), bold=True)
    return [*map(safe, report.reasons), f"{verdict}{headline}"]


def paragraphs(*blocks: Sequence[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)
