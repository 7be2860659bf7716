"""Adds keys to the tasks of a YAML, JSON or JSONL file, and keeps every byte that the file had.

The edit is made on the text. The result is then read as task files are, and must differ by those keys alone.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any, NamedTuple

import yaml

from agenteval.core.errors import Problem
from agenteval.core.jsondata import deep_merge
from agenteval.suite.documents.parse import Plain, decode, parse
from agenteval.suite.documents.schema import as_data

_ENCODINGS = (("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff"), ("cp1252", ""))


class Addition(NamedTuple):
    """The keys to add to one task, and how the task is to say where they came from."""

    keys: dict[str, Any]
    comment: str  # for a task in YAML's block style
    tags: list[str]  # for one in braces, where a comment has no place. They take the place of its own.


class _Dumper(yaml.SafeDumper):
    """Writes values so that task files read them back the same, with short lists and mappings on one line."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_text(self, text: str) -> yaml.Node:
        is_plain = as_data(Plain(text)) == text and text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else '"')

    def represent_dict(self, data: Any) -> yaml.MappingNode:
        node = super().represent_dict(data)
        node.flow_style = all(isinstance(child, yaml.ScalarNode) for _, child in node.value)
        return node

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        node = super().represent_list(data)
        node.flow_style = all(isinstance(child, yaml.ScalarNode) for child in node.value)
        return node


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(dict, _Dumper.represent_dict)
_Dumper.add_representer(list, _Dumper.represent_list)


def as_block(keys: dict[str, Any], comment: str = "") -> str:
    """The keys as lines of YAML, under a comment of one line."""
    lines = [f"# {''.join(filter(str.isprintable, comment))}\n"] if comment else []
    for key, value in keys.items():
        if isinstance(value, dict | list):
            text = yaml.dump({key: value}, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=110)
        else:  # alone, it would be put in braces
            text = f"{key}: " + yaml.dump([value], Dumper=_Dumper, allow_unicode=True, width=10**6).strip()[1:-1] + "\n"
        lines.append(text)
    return "".join(lines)


@dataclass
class _Span:
    """Where a value was written. Unlike in PyYAML's nodes, an alias has its own place and a block its true end."""

    event: Any  # the one that begins it
    end: int
    last_leaf: Any
    children: list["_Span"] = field(default_factory=list)  # of a mapping: its keys and values in turn

    @property
    def start(self) -> int:
        return int(self.event.start_mark.index)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.event, yaml.MappingStartEvent)

    def get(self, key: str) -> "_Span | None":
        pairs = zip(self.children[::2], self.children[1::2], strict=True)
        return next((value for name, value in pairs if getattr(name.event, "value", None) == key), None)


class _Splice(NamedTuple):
    """Text that takes the place of the characters from `start` to `end`."""

    start: int
    end: int
    text: str


def with_keys(path: str, data: bytes, additions: Mapping[str, Addition]) -> bytes | None:
    """The file with the additions, which are by task id. None if its layout does not allow them all."""
    text, wanted = decode(path, data), _items(path, data)
    if wanted is None:
        return None
    try:
        spans = list(_task_spans(path, text))
    except yaml.YAMLError:
        return None
    places = {_id_of(item): index for index, item in enumerate(wanted)}
    if len(spans) != len(wanted) or not additions.keys() <= places.keys():
        return None
    splices: list[_Splice] = []
    for task_id, addition in additions.items():
        offset, span = spans[places[task_id]]
        if not span.is_mapping:
            return None
        keys = addition.keys | ({"tags": addition.tags} if span.event.flow_style else {})
        wanted[places[task_id]] = deep_merge(wanted[places[task_id]], keys)
        for splice in _splices(text, span, keys, addition.comment):
            splices.append(_Splice(splice.start + offset, splice.end + offset, splice.text))
    parts, done = [], 0
    for splice in sorted(splices, key=lambda one: one.start):
        parts += [text[done : splice.start], splice.text]
        done = splice.end
    return _if_read_as(wanted, path, data, "".join(parts) + text[done:])


def with_items(path: str, data: bytes, items: list[tuple[dict[str, Any], str]]) -> bytes | None:
    """A YAML list, or an empty file, with these items and their comments at its end. None if that cannot be done."""
    before = _items(path, data)
    if before is None:
        return None
    text = decode(path, data)
    blocks = [f"{as_block({}, comment)}- {indent(as_block(item), '  ').lstrip()}" for item, comment in items]
    gap = "" if not text else "\n" if text.endswith(("\n", "\r")) else "\n\n"
    added = (gap + "\n".join(blocks)).replace("\n", _newline(text))
    return _if_read_as([*before, *(item for item, _ in items)], path, data, text + added)


def _items(path: str, data: bytes) -> list[Any] | None:
    """Every item of every document, or None if the file has a mistake. An id stays text, as it does in a task."""
    problems: list[Problem] = []
    items = [item for document in parse(path, data, problems) for _, item in document.items()]
    if problems or not all(isinstance(item, dict) for item in items):
        return None
    return [as_data(item) | {key: str(item[key]) for key in ("id", "task_id") if key in item} for item in items]


def _id_of(item: dict[str, Any]) -> Any:
    return item.get("id", item.get("task_id"))


def _if_read_as(wanted: list[Any], path: str, original: bytes, text: str) -> bytes | None:
    """The text in the original's encoding, if it then reads as `wanted`."""
    before = decode(path, original)
    for encoding, mark in _ENCODINGS:
        if (mark + before).encode(encoding, errors="replace") == original:
            data = (mark + text).encode(encoding, errors="replace")
            return data if _items(path, data) == wanted else None
    return None


def _newline(text: str) -> str:
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


def _task_spans(path: str, text: str) -> Iterator[tuple[int, _Span]]:
    """Each task's span, with the index in the text from which that counts."""
    if not path.lower().endswith((".yaml", ".yml")):
        text = text.replace("\t", " ")  # without its tabs, JSON is YAML
    parts = re.finditer(r"[^\r\n]+" if path.lower().endswith(".jsonl") else r"(?s).+", text)
    for part in parts:
        events = yaml.parse(part[0], Loader=yaml.SafeLoader)  # the parser in C does not count characters
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                root = _span(next(events), events)
                if isinstance(root.event, yaml.SequenceStartEvent):
                    yield from ((part.start(), child) for child in root.children)
                elif root.is_mapping:
                    yield part.start(), root


def _span(first: Any, events: Iterator[Any]) -> _Span:
    span = _Span(first, first.end_mark.index, first)
    if isinstance(first, yaml.CollectionStartEvent):
        for event in events:
            last: Any = event
            if isinstance(event, yaml.CollectionEndEvent):
                break
            span.children.append(_span(event, events))
        if first.flow_style:
            span.end = last.end_mark.index
        else:
            span.end, span.last_leaf = span.children[-1].end, span.children[-1].last_leaf
    return span


def _splices(text: str, mapping: _Span, keys: dict[str, Any], comment: str) -> Iterator[_Splice]:
    """The edits that give a mapping these keys. Where two are at one place, the inner comes first."""
    new = {}
    for key, value in keys.items():
        own = mapping.get(key)
        if own is None:
            new[key] = value
        elif own.is_mapping and isinstance(value, dict):
            yield from _splices(text, own, value, "")
        elif key == "tags":
            yield _Splice(own.start, own.end, json.dumps(value, ensure_ascii=False))
    if not mapping.event.flow_style:
        yield _block_splice(text, mapping, as_block(new, comment))
    elif new:
        at = mapping.children[-1].end if mapping.children else mapping.end - 1
        yield _Splice(at, at, (", " if mapping.children else "") + json.dumps(new, ensure_ascii=False)[1:-1])


def _block_splice(text: str, mapping: _Span, block: str) -> _Splice:
    newline, margin = _newline(text), " " * mapping.children[0].event.start_mark.column
    block = indent(block, margin).replace("\n", newline)
    end = mapping.end
    if getattr(mapping.last_leaf, "style", None) in ("|", ">"):
        written = text[mapping.last_leaf.start_mark.index : end]
        if "+" in written.split()[0] or not written.endswith(("\n", "\r")):
            # A line end after this text would become part of it, so the block goes before the last key.
            at = mapping.children[-2].start
            return _Splice(at, at, block.removeprefix(margin) + margin)
        end -= len(written) - len(written.rstrip("\r\n"))
    line_end = re.compile(r"[\r\n]|\Z").search(text, end)
    at = line_end.start() if line_end else len(text)
    return _Splice(at, at, (newline + block).removesuffix(newline))
