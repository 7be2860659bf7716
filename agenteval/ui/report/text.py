"""The pieces that every report is made of: safe text, colours, tables and figures."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import click

from agenteval.core.wording import first_few_counted, plural

if TYPE_CHECKING:  # --help loads this module
    from agenteval.core.results.reports import Stamp, Usage, VerdictResult

# Controls, line and direction marks, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOURS = {
    "green": ("ok", "improved", "passed", "better", "no_worse"),
    "red": ("regressed", "failed", "worse"),
    "yellow": (
        "incomplete",
        "refused",
        "error",
        "lower",
        "drift",
        "pending",
        "unscored",
        "flaky",
        "shifted",
        "undecided",
    ),
}


def safe(text: object) -> str:
    """The text as one line that can neither move a terminal's cursor nor give a CI runner a command."""
    line = re.sub(r"\s*\n\s*|\t", " ", str(text))
    line = _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), line)
    return re.sub(r"^(\s*):(?=:)", r"\1\\:", line).replace("##[", "## [")


def paint(word: str, text: str | None = None, *, bold: bool = False) -> str:
    """`text`, or else `word` itself, in the colour of the status or verdict that `word` names."""
    for colour, words in _COLOURS.items():
        if word in words:
            return click.style(text or word, fg=colour, bold=bold or None)
    return text or word


def dim(text: str) -> str:
    return click.style(text, dim=True)


def table(rows: Iterable[Sequence[str]], headers: Sequence[str] = ()) -> list[str]:
    from tabulate import tabulate

    lines = tabulate(rows, headers, tablefmt="plain", disable_numparse=True).split("\n")
    return [dim(lines[0].rstrip()), *lines[1:]] if headers else lines


def safe_table(rows: Iterable[Sequence[object]], headers: Sequence[str]) -> list[str]:
    return table([list(map(safe, row)) for row in rows], headers)


def annotated_table(rows: Sequence[Sequence[str]], headers: Sequence[str], below: Iterable[list[str]]) -> list[str]:
    """A table with further lines under its rows. `below` holds those lines, for each row."""
    if not rows:
        return []
    header, *body = table(rows, headers)
    lines = [header]
    for row, annotations in zip(body, below, strict=True):
        lines += [row, *annotations]
    return lines


def labelled(rows: Sequence[tuple[str, str]]) -> list[str]:
    """A line of `label: text` for each row, with the texts aligned."""
    width = max((len(safe(label)) for label, _ in rows), default=0) + 1
    return [safe(f"{safe(label) + ':':{width}} {value}") for label, value in rows]


def amount(value: float | None, form: str) -> str:
    return "–" if value is None else format(value, form)


def score(value: float | None) -> str:
    return amount(value, ".2f")


def signed_points(change: float | None) -> str:
    """A change of score in points, of which a score of 1 has 100. Under one point it gets a decimal."""
    if change is None:
        return "–"
    return format(100 * change, "+z.1f" if 0.0005 <= abs(change) < 0.0095 else "+z.0f")


def points(change: float | None) -> str:
    number = signed_points(change)
    if change is None:
        return number
    return f"{number} point" if number in ("+1", "-1") else f"{number} points"


def points_with_interval(change: float | None, interval: tuple[float, float] | None) -> str:
    return f"{points(change)} ({' to '.join(map(signed_points, interval))})" if interval else points(change)


def percent(value: float | None) -> str:
    return amount(value, ".0%")


def money(value: float | None) -> str:
    if value is None:
        return "unknown"
    if value >= 0.1 or value == 0:
        return f"${value:.2f}"
    return f"${value:.2g}" if value >= 1e-4 else "<$0.0001"


def costs(per_trial: Sequence[float | None]) -> tuple[str, list[str]]:
    """The unit for these costs of one trial, and each in that unit. Tiny costs are told apart only by the thousand."""
    if any(cost and cost < 0.001 for cost in per_trial):
        return "per 1,000 tasks", [money(cost and 1000 * cost) for cost in per_trial]
    return "per trial", list(map(money, per_trial))


def some(names: Sequence[str], limit: int = 8, quote: Callable[[str], str] = safe) -> str:
    """The first `limit` names, and a count of the rest."""
    return first_few_counted(names, limit, quote)


def version(stamp: "Stamp", with_model: bool = True) -> str:
    name = stamp.commit[:7]
    if not stamp.commit.startswith(stamp.ref):
        name = f"{stamp.ref} {name}"
    if stamp.dirty:
        name += "+changes"
    return safe(f"{name} on {stamp.model}" if stamp.model and with_model else name)


def versions(base: "Stamp", head: "Stamp", quote: Callable[[str], str] = safe) -> str:
    shared = base.model if base.model == head.model else None
    both = " → ".join(quote(version(side, with_model=not shared)) for side in (base, head))
    return f"{both}, both on {quote(shared)}" if shared else both


def usage(spent: "Usage") -> str:
    calls = f"{plural(spent.model_calls, 'model call')}, {spent.cached_calls:,} from cache"
    if not spent.model_calls:
        return calls
    total = "cost unknown" if spent.cost is None else money(spent.cost)
    priced = any(own.cost is not None for own in spent.by_model.values())
    parts = [f"{safe(name)} {money(own.cost)}" for name, own in spent.by_model.items()]
    return f"{calls} · {total}" + (f" ({', '.join(sorted(parts))})" if len(parts) > 1 and priced else "")


def spent_so_far(spent: "Usage") -> str:
    calls = plural(spent.model_calls, "model call")
    return f"{calls} · {money(spent.cost)}" if spent.cost else calls


def awaiting_review(tasks: int) -> list[str]:
    return [f"{plural(tasks, 'task')} {paint('pending')} a person's score. Run `agenteval review`."] if tasks else []


def verdict_lines(report: "VerdictResult", headline: str) -> list[str]:
    """The last lines of a table: the reasons for the verdict, and then the verdict."""
    return [*map(safe, report.reasons), verdict_line(report, headline)]


def verdict_line(report: "VerdictResult", headline: str) -> str:
    return paint(report.verdict, report.verdict.upper(), bold=True) + headline


def paragraphs(*blocks: Sequence[str]) -> str:
    return "\n\n".join("\n".join(block) for block in blocks if block)
