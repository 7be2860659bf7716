"""Parsing YAML, JSON and JSONL files into documents, which know the line of each value.

Task files may be UTF-8, UTF-16 with a byte order mark, or Windows-1252, with any line ends.
"""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import yaml

from agenteval.core.errors import InputError, Problem
from agenteval.core.jsondata import Location

MAX_DEPTH = 64
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep. Flatten the data."
MAX_BYTES = 10_000_000
MAX_ALIAS_SIZE = 2_000_000  # characters and nodes that aliases may add to one file
_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # its warnings name no file


class Plain(str):
    """A scalar written without quotes. It stays text until the schema says what its field holds."""

    __slots__ = ()


@dataclass
class Document:
    """One parsed YAML document or JSON value, with the line at which each of its parts was written."""

    path: str
    value: Any = None
    lines: dict[Location, int] = field(default_factory=dict)

    def line(self, location: Location = ()) -> int:
        """The line of this location or, if that was not written, of the nearest one above it."""
        while location and location not in self.lines:
            location = location[:-1]
        return self.lines.get(location, 1)

    def problem(self, location: Location, text: str) -> Problem:
        return Problem(self.path, self.line(location), text)

    def items(self) -> list[tuple[Location, Any]]:
        """Each item of a list with its location, or the whole value if it is not a list."""
        if isinstance(self.value, list):
            return [((index,), item) for index, item in enumerate(self.value)]
        return [((), self.value)]


class Source(Protocol):
    """Turns a location inside a value into a Problem at the file and line where it was written."""

    def problem(self, location: Location, text: str) -> Problem: ...


class Part(NamedTuple):
    """The Source of a value that lies at `at` inside a document."""

    document: Document
    at: Location

    def problem(self, location: Location, text: str) -> Problem:
        return self.document.problem((*self.at, *location), text)


def repeated_key(key: str) -> str:
    return f"duplicate key `{key}`. Keep one, or merge them."


def depth_of(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth


def unreadable(path: str, line: int, text: str) -> InputError:
    return InputError([Problem(path, line, text)])


def check_size(path: str, size: int) -> None:
    if size > MAX_BYTES:
        raise unreadable(path, 1, f"larger than {MAX_BYTES // 1_000_000} MB. Split the file.")


def decode(path: str, data: bytes) -> str:
    """The text of a file in UTF-8, in UTF-16 with its byte order mark, or in Windows-1252 as Excel saves a CSV."""
    try:
        text, is_garbled = data.decode("utf-8-sig"), False
    except UnicodeDecodeError:
        from bs4 import UnicodeDammit  # it is slow to import, and most files are UTF-8

        decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
        text, is_garbled = decoded.unicode_markup or "", decoded.contains_replacement_characters
    if "\0" in text or (text and is_garbled):
        raise unreadable(path, 1, "not UTF-8, UTF-16 or Windows-1252 text. Save the file as UTF-8.")
    return text


def parse(path: str, data: bytes, problems: list[Problem]) -> list[Document]:
    """The file's documents. Mistakes go to `problems`, and whatever could be read is still returned."""
    try:
        check_size(path, len(data))
        return list(_documents(path, decode(path, data), problems))
    except InputError as error:
        problems += error.problems
        return []


def check_unfenced(path: str, text: str) -> None:
    """Refuses text that was pasted with its Markdown code fence."""
    if text.lstrip().startswith("```"):
        raise unreadable(path, 1, "starts with a Markdown code fence. Remove the ``` lines.")


def _documents(path: str, text: str, problems: list[Problem]) -> Iterator[Document]:
    check_unfenced(path, text)
    if path.lower().endswith(".jsonl"):
        if re.match(r"\s*[\[{]\s*[\r\n]", text):
            raise unreadable(path, 1, "JSONL has one whole value a line. Rename the file to end in .json.")
        for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
            yield from _parse_json(path, line, number, problems)
    elif path.lower().endswith(".json"):
        yield from _parse_json(path, text, 1, problems)
    else:
        try:
            yield from YamlBuilder(path, text, problems).documents()
        except yaml.MarkedYAMLError as error:
            mark = error.context_mark if "scanning" in (error.context or "") else error.problem_mark
            raise unreadable(path, mark.line + 1 if mark else 1, f"not valid YAML: {_explain(error, text)}") from None
        except yaml.reader.ReaderError as error:
            number = text.encode().count(b"\n", 0, error.position) + 1
            fix = "Remove it, or escape it in double quotes."
            raise unreadable(path, number, f"holds a control character. {fix}") from None


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    cause = error.problem or ""
    if found := re.search(r"^[ -]*(\w+:)?\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, found.start()) + 1
        return f"line {line} has a no-break space, as text pasted from a web page does. Retype its spaces."
    if "nesting depth" in cause:
        return TOO_DEEP
    if "escape" in cause:
        return f"{cause}. Use single quotes around text with backslashes."
    if "any token" in cause or "tab" in cause:
        return f"{cause}. Indent with spaces, not tabs, and quote text that starts with a symbol."
    return f"{cause}. Check the indentation, and quote text that holds `: `, `#` or brackets."


def _parse_json(path: str, text: str, first_line: int, problems: list[Problem]) -> Iterator[Document]:
    if not text.strip():
        return
    repeated: list[str] = []

    def mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        repeated.extend(key for key, times in Counter(key for key, _ in pairs).items() if times > 1)
        return dict(pairs)

    try:
        value = json.loads(text, object_pairs_hook=mapping, parse_int=Plain, parse_float=Plain, parse_constant=Plain)
    except json.JSONDecodeError as error:
        fix = "Look for a missing or trailing comma, a comment or single quotes."
        problems.append(Problem(path, first_line + error.lineno - 1, f"not valid JSON: {error.msg}. {fix}"))
        return
    except RecursionError:
        problems.append(Problem(path, first_line, TOO_DEEP))
        return
    if depth_of(value) > MAX_DEPTH:
        problems.append(Problem(path, first_line, TOO_DEEP))
        return
    lines: dict[Location, int] = {(): first_line}
    located: list[Problem] = []
    if "\n" in text:
        # The json module reports no positions. Without its tabs and \u escapes, JSON is YAML, which does.
        with suppress(yaml.YAMLError, InputError):
            lines = next(YamlBuilder(path, text.replace("\t", " ").replace("\\u", "\\\\u"), located).documents()).lines
    problems += located or [Problem(path, first_line, repeated_key(key)) for key in repeated]
    yield Document(path, value, lines)


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class YamlBuilder:
    """Builds values from parser events, so that limits apply before the work is done.

    YAML's own typing would turn `no` into false and `1:30` into 90, so an unquoted scalar is kept as `Plain`.
    """

    def __init__(self, path: str, text: str, problems: list[Problem]) -> None:
        self._path = path
        self._events: Iterator[Any] = yaml.parse(text, Loader=_Loader)
        self._problems = problems
        self._rows = text.splitlines() if re.search(r" #\d", text) else []  # only needed to catch text like `order #17`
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
            for item in self._events:
                if isinstance(item, yaml.SequenceEndEvent):
                    break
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
        for event in self._events:
            if isinstance(event, yaml.MappingEndEvent):
                break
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
