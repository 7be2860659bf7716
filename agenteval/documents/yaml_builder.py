"""YAML's own typing turns `no` into false and `1:30` into 90.

Here an unquoted scalar stays text, marked `Plain`, until the schema says what its field holds.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from agenteval.documents.document import MAX_DEPTH, TOO_DEEP, Document, Location, Plain, depth_of, repeated_key
from agenteval.errors import InputError, Problem

MAX_ALIAS_SIZE = 2_000_000  # characters and nodes that aliases may add to one file
_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class YamlBuilder:
    """Builds values from parser events, so that limits apply before the work is done."""

    def __init__(self, path: str, text: str, problems: list[Problem]) -> None:
        self._path = path
        self._events: Iterator[Any] = yaml.parse(text, Loader=_Loader)
        self._problems = problems
        self._rows = text.splitlines() if re.search(r" #\d", text) else []
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0
        self._aliased = 0
        self._lines: dict[Location, int] = {}

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._lines = {}
                value = self._build(next(self._events), ())
                if value is not None:
                    yield Document(self._path, value, self._lines)

    def _problem(self, event: Any, text: str) -> Problem:
        return Problem(self._path, _line(event), text)

    def _build(self, event: Any, location: Location) -> Any:
        self._lines.setdefault(location, _line(event))
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, location)
        if len(location) > MAX_DEPTH:
            raise InputError([self._problem(event, TOO_DEEP)])
        if event.tag and not event.tag.endswith(":str"):
            self._problems.append(self._problem(event, "YAML tags are not read. Quote text that starts with `!`."))
        size_before = self._size
        self._size += 1
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value)
            value = event.value if event.style or event.tag else self._plain(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                value.append(self._build(item, (*location, len(value))))
        else:
            value = self._mapping(location)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._size - size_before)
        return value

    def _plain(self, event: Any) -> Plain | None:
        end = event.end_mark
        if end.line < len(self._rows) and re.match(r" #\d", self._rows[end.line][end.column :]):
            text = "YAML would cut this text at ` #`. Quote it or, for a comment, put a space after the `#`."
            self._problems.append(self._problem(event, text))
        return Plain(event.value) or None

    def _alias(self, event: Any, location: Location) -> Any:
        if event.anchor not in self._anchors:
            text = f"`*{event.anchor}` names no finished anchor. Quote text that starts with `*`."
            raise InputError([self._problem(event, text)])
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIAS_SIZE:
            text = f"aliases expand to more than {MAX_ALIAS_SIZE:,} characters. Move shared data to tasks/_support/."
            raise InputError([self._problem(event, text)])
        if len(location) + depth_of(value) > MAX_DEPTH:
            raise InputError([self._problem(event, TOO_DEEP)])
        return value

    def _mapping(self, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise InputError([self._problem(event, "a key must be text. Quote text that starts with `{` or `[`.")])
            key = event.value
            self._lines[(*location, key)] = _line(event)
            value = self._build(next(self._events), (*location, key))
            parents = value if isinstance(value, list) else [value]
            if key == "<<" and not event.style and all(isinstance(parent, dict) for parent in parents):
                for parent in parents:
                    merged = parent | merged
                continue
            if key in own:
                self._problems.append(self._problem(event, repeated_key(key)))
            own[key] = value
        return merged | own
