"""The pieces that every Markdown report is made of. Text from a result is safe only inside `code`."""

import re
from collections.abc import Iterable, Sequence

from agenteval.core.wording import shorten
from agenteval.ui.report import text

_MOST_BULLETS = 20


def code(value: object, limit: int = 100) -> str:
    """A code span, which is the one place where GitHub and GitLab read no markup, mentions or references."""
    line = text.safe(str(value)[: limit + 1])
    line = re.sub(r"`{4,}", "```…", line)  # GitHub does not recognise a very long fence.
    line = shorten(line, limit).strip() or "–"
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def bullets(label: str, values: Sequence[str]) -> list[str]:
    lines = [f"- {label}{code(value, 600)}" for value in values[:_MOST_BULLETS]]
    if len(values) > _MOST_BULLETS:
        lines.append(f"- and {len(values) - _MOST_BULLETS:,} more")
    return lines


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    def line(cells: Sequence[str]) -> str:
        # A pipe ends a cell even inside a code span, and a backslash before it could undo its escape.
        return "| " + " | ".join(cell.replace("\\|", "\\ |").replace("|", "\\|") for cell in cells) + " |"

    body = list(map(line, rows))
    return [line(header), "|---" * len(header) + "|", *body] if body else []


def folded(summary: str, *blocks: Sequence[str]) -> list[str]:
    inside = text.paragraphs(*blocks)
    return [f"<details><summary>{summary}</summary>", "", inside, "", "</details>"] if inside else []
