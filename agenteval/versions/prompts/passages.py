"""Groups the lines of text, YAML and JSON files into passages of prose that could be prompts.

Only syntax and content decide what could be a prompt. The name that an author gave a file, variable or key never does.

Log messages, exceptions and strings that are only compared never count. Records in a list, SQL, HTML, `description=`
arguments and output schemas count only if other text in the same statement, top-level key or HTML file was sent.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import yaml

from agenteval.versions.prompts.formats import Format, format_of
from agenteval.versions.prompts.lines import PromptLine, lines_of


def _block(opener: str, closer: str) -> str:
    """A pattern for what lies between the two. It gives up at a second opener, so unclosed ones cost little time."""
    return f"{opener}(?:(?!{opener}).)*?{closer}"


_COMMENT_MARKS = (
    ("<!--", "-->"),
    (r"\{#", r"#\}"),
    (r"\{\{!", r"\}\}"),
    (r"\{%-?\s*comment\s*-?%\}", r"\{%-?\s*endcomment\s*-?%\}"),
)
_TEMPLATE_COMMENT = re.compile("|".join(_block(*marks) for marks in _COMMENT_MARKS), re.DOTALL)
_LOGIC_OR_FRONT_MATTER = re.compile(_block(r"\{%", r"%\}") + r"|\A---\n.*?\n---\n", re.DOTALL)
# Keywords are in one case only, so that "Select the best answer from the list" stays prose.
_SQL = re.compile(
    r"(SELECT|INSERT|UPDATE|DELETE|CREATE|ALTER|WITH) .*\b(FROM|INTO|SET|TABLE|INDEX)\b"
    r"|select .* from |insert into |update \S+ set |delete from |(create|alter) table "
)
_TOOL_SCHEMA_KEYS = frozenset({"parameters", "input_schema", "inputSchema"})  # as the providers' APIs name them
_LOADER = yaml.SafeLoader  # the one in C crashes on deep nesting


class Purpose(Enum):
    """What the syntax around some prose says that it is for."""

    PROMPT = auto()  # nothing says that it is not for a model
    DATA = auto()  # a record, a query or an output schema: a prompt only if other lines of its passage are sent


@dataclass(frozen=True)
class Passage:
    """Lines that belong together: a text file, a statement in code, or what is under one key of a data file."""

    name: str | None  # of its variable, key or function, for reports
    lines: list[PromptLine]
    purpose: Purpose = Purpose.PROMPT


def passage_of_strings(name: str | None, lines: Sequence[PromptLine], purpose: Purpose) -> Passage:
    """For lines from strings in code or data, where anything shorter than a sentence is a key or a setting."""
    is_query = _SQL.match(" ".join(line.text for line in lines))
    sentences = [line for line in lines if line.is_sentence and not _is_comment(line)]
    return Passage(name, sentences, Purpose.DATA if is_query else purpose)


def lines_between(lines: Sequence[PromptLine], start: int, end: int) -> Sequence[PromptLine]:
    """Those of a file's lines that start in this range of its text."""
    first, last = (bisect_left(lines, offset, key=lambda line: line.start) for offset in (start, end))
    return lines[first:last]


def is_in_output_schema(keys: Sequence[str]) -> bool:
    """Whether a value under these nested keys is in a JSON Schema that is not a tool's, and so is in no trace."""
    return "properties" in keys and _TOOL_SCHEMA_KEYS.isdisjoint(keys)


def without_comments(text: str) -> str:
    return _TEMPLATE_COMMENT.sub("", text)


def renderable_lines(path: str, source: str) -> list[PromptLine]:
    """The lines of a file, less what a template engine takes out: comments, logic and front matter."""
    if format_of(path) in (Format.TEXT, Format.UNKNOWN, Format.RESOURCE):
        for pattern in (_TEMPLATE_COMMENT, _LOGIC_OR_FRONT_MATTER):
            source = pattern.sub(_as_placeholder, source)
        return lines_of(path, source)
    lines = lines_of(path, source)
    removed: set[PromptLine] = set()
    for pattern in (_TEMPLATE_COMMENT, _LOGIC_OR_FRONT_MATTER):
        for match in pattern.finditer(source):
            if not match[0].startswith("---"):  # in YAML, that starts a document
                removed.update(line for line in lines_between(lines, *match.span()) if line.end <= match.end())
    return [line for line in lines if line not in removed]


def _as_placeholder(match: re.Match[str]) -> str:
    """Line breaks stay, so that the lines after it keep their numbers."""
    return "{}" + "\n" * match[0].count("\n")


def _is_comment(line: PromptLine) -> bool:
    """Many agents drop such lines before they send a prompt."""
    return line.text.startswith(("#", "//"))


def passages_in_text(path: str, source: str) -> list[Passage]:
    """The whole file is one passage. A file with no sentence, such as a list of words, has none."""
    lines = [line for line in renderable_lines(path, source) if not (line.is_structure or _is_comment(line))]
    if not any(line.is_sentence for line in lines):
        return []
    return [Passage(None, lines, Purpose.DATA if format_of(path) is Format.RESOURCE else Purpose.PROMPT)]


def values_in_data(source: str) -> list[str]:
    """The keys and values of a YAML or JSON file. Raises YAMLError."""
    return [event.value for event in yaml.parse(source, _LOADER) if isinstance(event, yaml.ScalarEvent)]


def passages_in_data(path: str, source: str) -> list[Passage]:
    """The prose under each top-level key of a YAML or JSON file. Raises YAMLError."""
    lines = renderable_lines(path, source)
    passages = []
    for document in yaml.compose_all(source, _LOADER):
        entries = document.value if isinstance(document, yaml.MappingNode) else [(None, document)]
        for key, node in entries:
            name = key.value if isinstance(key, yaml.ScalarNode) else None
            by_purpose: dict[Purpose, list[PromptLine]] = {purpose: [] for purpose in Purpose}
            for scalar, purpose in _scalars(node, [name or ""], False, set()):
                by_purpose[purpose] += lines_between(lines, scalar.start_mark.index, scalar.end_mark.index)
            passages += [passage_of_strings(name, own, purpose) for purpose, own in by_purpose.items()]
    return passages


def _scalars(node: yaml.Node, keys: list[str], in_record: bool, seen: set[int]) -> Iterator[tuple[yaml.Node, Purpose]]:
    if id(node) in seen:  # an alias
        return
    seen.add(id(node))
    if isinstance(node, yaml.ScalarNode):
        yield node, Purpose.DATA if in_record or is_in_output_schema(keys) else Purpose.PROMPT
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                yield from _scalars(value, [*keys, key.value], in_record, seen)
    else:
        for item in node.value:
            yield from _scalars(item, keys, in_record or _is_record(item), seen)


def _is_record(item: yaml.Node) -> bool:
    """Whether an item of a list is a row of a table. A chat message, which has a `role`, is not."""
    return isinstance(item, yaml.MappingNode) and all(key.value != "role" for key, _ in item.value)
