"""The pieces that every Markdown report is made of. Text from a result is safe only through one of these."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from agenteval.core.wording import shorten
from agenteval.ui.report import text
from agenteval.versions.prompts.request_diff import changed_lines

_MOST_BULLETS = 20
# A word or a short number with its punctuation. No markup, link, mention, reference or emoji is made of these alone.
_PLAIN_WORD = re.compile(r'[("]?([^\W\d_]+([\'’-][^\W\d_]+)*|[+-]?[0-9]{1,6}([.,][0-9]{1,6})*%?|[→·])[.,;:?)"]{0,3}')
_QUOTED = re.compile(r"`[^`]+`[.,;:]?")  # Messages put commands and keys in backticks, or end with a command.
_WORDS = re.compile(rf'({_QUOTED.pattern}|"[^"]+"[.,;:]?)(?= |$)|(?<=: )agenteval [a-z]+ [^`]*[^`.]$|[^ ]+')


def code(value: object, limit: int = 100) -> str:
    """A code span, which is the one place where GitHub and GitLab read no markup, mentions or references."""
    line = text.safe(str(value)[: limit + 1])
    line = re.sub(r"`{4,}", "```…", line)  # GitHub does not recognise a very long fence.
    line = shorten(line, limit).strip() or "–"
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def prose(value: str, limit: int = 600) -> str:
    """A sentence as ordinary text, with code spans around all but its plain words and numbers."""
    parts = []
    words = (found[0] for found in _WORDS.finditer(shorten(text.safe(value[: limit + 1]), limit)))
    for kind, group in groupby(words, key=_kind_of_word):
        for run in group if kind == "quoted" else [" ".join(group)]:
            inside = run.rstrip(".,;:") or run
            span = code(inside[1:-1] if kind == "quoted" else inside, limit)
            parts.append(run if kind == "plain" else span + run.removeprefix(inside))
    return re.sub(r"^([0-9]+)([.)])(?= |$)", r"\1\\\2", " ".join(parts))  # "1. " would start a list.


def _kind_of_word(word: str) -> str:
    """A quotation counts as one word, so that it is either all text or all code."""
    if all(map(_PLAIN_WORD.fullmatch, word.split(" "))) and not word.startswith("agenteval "):
        return "plain"
    return "quoted" if _QUOTED.fullmatch(word) else "other"


def figures(line: str) -> str:
    """A line that holds no text of the user's. GitHub reads what is between two dollar signs as maths."""
    return line.replace("$", "\\$")


def sentences(values: Sequence[str], most: int = _MOST_BULLETS) -> list[str]:
    lines = [f"- {prose(value)}" for value in values[:most]]
    return [*lines, f"- and {len(values) - most:,} more"] if len(values) > most else lines


def diff_block(patch: str, most: int) -> list[str]:
    """The lines that a patch adds or removes. None starts with a backtick, so none can end the block."""
    lines = [text.safe(shorten(line, 300)) for line in changed_lines(patch, most)]
    return ["```diff", *lines, "```"] if lines else []


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    def line(cells: Sequence[str]) -> str:
        # A pipe ends a cell even inside a code span, and a backslash before it could undo its escape.
        return "| " + " | ".join(cell.replace("\\|", "\\ |").replace("|", "\\|") for cell in cells) + " |"

    body = list(map(line, rows))
    return [line(header), "|---" * len(header) + "|", *body] if body else []


def folded(summary: str, *blocks: Sequence[str]) -> list[str]:
    inside = text.paragraphs(*blocks)
    return [f"<details><summary>{summary}</summary>", "", inside, "", "</details>"] if inside else []
