"""The prose in a file, as passages that may be prompts."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import yaml

from agenteval.trace.phrases import phrases_of

NAMES_A_PROMPT = re.compile(r"prompt|instruction|persona(?!l)|(^|[/.])system($|\.|_?(message|msg|text))", re.IGNORECASE)
# A trace keeps no schema of a tool's arguments, so it cannot show whether these were sent.
IN_A_SCHEMA = re.compile(r"parameters|properties|schema", re.IGNORECASE)
_COMMENT = re.compile(r"<!--.*?-->|\{#.*?#\}|\{\{!.*?\}\}", re.DOTALL)
_TEMPLATE_LOGIC = re.compile(r"\{%.*?%\}|\A---\n.*?\n---\n", re.DOTALL)
_COMMENT_OR_HEADING = re.compile(r"^[ \t]*(#|//).*", re.MULTILINE)
_LOADER = yaml.SafeLoader  # the one in C crashes on deep nesting
_PROSE = re.compile(r"\S\s+\S+\s+\S|[^\x00-\u2e7f]{4}")  # three words, or a script that has no spaces


class Line(NamedTuple):
    number: int
    phrases: tuple[str, ...]


class Passage(NamedTuple):
    name: str | None  # of its variable, key or function. None: it is a whole file.
    lines: list[Line]
    named_a_prompt: bool = False


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text)


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Each match becomes a placeholder, and the lines keep their numbers."""
    return pattern.sub(lambda found: "{}" + "\n" * found[0].count("\n"), text)


def lines_in(text: str, first: int = 1, last: int | None = None) -> list[Line]:
    """`text` starts on the line `first` of its file. An escaped line break does not take it past `last`."""
    text = _blanked(_TEMPLATE_LOGIC, _blanked(_COMMENT, text))
    numbered = enumerate(_COMMENT_OR_HEADING.sub("", text).split("\n"), first)
    lines = (Line(min(number, last or number), phrases_of(line)) for number, line in numbered if _PROSE.search(line))
    return [line for line in lines if line.phrases]


def values_in_data(text: str) -> list[str]:
    """The keys and values of a YAML or JSON file. Raises YAMLError."""
    return [event.value for event in yaml.parse(text, _LOADER) if isinstance(event, yaml.ScalarEvent)]


def passages_in_data(text: str) -> list[Passage]:
    """One for each key at the top of a YAML or JSON file. Raises YAMLError."""
    passages = []
    for document in yaml.compose_all(text, _LOADER):
        parts = document.value if isinstance(document, yaml.MappingNode) else [(None, document)]
        for key, node in parts:
            name = key.value if isinstance(key, yaml.ScalarNode) else None
            if not IN_A_SCHEMA.search(name or ""):
                passages.append(Passage(name, list(_lines_under(node, set())), bool(NAMES_A_PROMPT.search(name or ""))))
    return passages


def _lines_under(node: yaml.Node, seen: set[int]) -> Iterator[Line]:
    if id(node) in seen:  # an alias
        return
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode):
        first = node.start_mark.line + (2 if node.style in ("|", ">") else 1)
        yield from lines_in(node.value, first, node.end_mark.line + 1)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode) and not IN_A_SCHEMA.search(key.value):
                yield from _lines_under(value, seen)
    else:
        for item in node.value:
            yield from _lines_under(item, seen)
