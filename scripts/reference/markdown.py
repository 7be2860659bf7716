"""Tables and lists, in Markdown."""

import textwrap
from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.replace("|", r"\|").split()) for cell in cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def item(text: str) -> str:
    """An item of a list. It may have several paragraphs."""
    return "- " + textwrap.indent(text, "  ").lstrip()
