"""The prose and functions that head adds or edits. An edit to comments or layout alone is no edit."""

import hashlib
import json
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import decode_source
from typing import NamedTuple

import yaml

from agenteval.suite.config.file import CONFIG_PATH
from agenteval.suite.library.sources import TASKS_DIR
from agenteval.versions.prompts.formats import DATA, LARGEST_FILE, Format, format_of
from agenteval.versions.prompts.lines import PromptLine, blank_json_comments
from agenteval.versions.prompts.passages import (
    Passage,
    passages_in_data,
    passages_in_text,
    values_in_data,
    without_comments,
)
from agenteval.versions.prompts.phrases import fixed_parts, letters_of
from agenteval.versions.prompts.python_source import Function, PythonSource
from agenteval.versions.prompts.script_source import ScriptSource
from agenteval.versions.repo.tree import LeftOut, Tree

_LARGEST_DATA_FILE = 100_000  # bytes; YAML is slower to parse than code


class EditedLine(NamedTuple):
    """A line with words that base's version of the file does not have."""

    number: int
    new_phrases: tuple[str, ...]


@dataclass(frozen=True)
class EditedPassage:
    """A passage of head's, and those of its lines that are new."""

    passage: Passage
    changed: list[EditedLine]


@dataclass(frozen=True)
class EditedFile:
    """What is new in one of head's files."""

    path: str
    passages: list[EditedPassage] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)  # those that are new or changed
    lines: list[PromptLine] = field(default_factory=list)  # all of its prose, if any of that is new
    is_parsed: bool = True  # otherwise all that is known is that it differs
    has_new_code: bool = False  # it is code other than Python, and differs in more than its prose

    @property
    def phrases(self) -> Iterator[str]:
        """What to look for in head's traces."""
        return (phrase for line in self.lines for phrase in line.phrases)


@dataclass(frozen=True)
class _Contents:
    """One version of a file."""

    normalised: str = ""  # the same where only comments or layout differ
    passages: list[Passage] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    is_parsed: bool = True
    script_code: str = ""

    @property
    def lines(self) -> list[PromptLine]:
        return [line for passage in self.passages for line in passage.lines]


def edited_files(base: Tree, head: Tree, ignore: Sequence[str]) -> list[EditedFile]:
    """Less tasks, the config, dependency lists, tables and the files that match `ignore`."""
    paths = _paths_to_compare(base, head, ignore)
    old, new = _read(base, paths), _read(head, paths)
    # What only moved from one file to another is not changed.
    moved = {contents.normalised for path, contents in old.items() if path not in head.paths}
    old_functions = {(function.name, function.body) for contents in old.values() for function in contents.functions}
    edited = []
    for path, after in new.items():
        before = old.get(path, _Contents())
        if after.normalised == before.normalised or after.normalised in moved:
            continue
        if after.is_parsed and before.is_parsed:
            passages = list(_edited_passages(before, after))
            functions = [one for one in after.functions if (one.name, one.body) not in old_functions]
            lines = after.lines if passages else []
            has_new_code = after.script_code != before.script_code
            edited.append(EditedFile(path, passages, functions, lines, has_new_code=has_new_code))
        elif format_of(path) not in (Format.UNKNOWN, Format.RESOURCE):  # not a picture or a database, say
            edited.append(EditedFile(path, is_parsed=False))
    return edited


def prose_of(tree: Tree, path: str) -> list[str]:
    """The lines of a file that could be part of a prompt. A file that is not there has none."""
    return [line.text for line in _read(tree, [path]).get(path, _Contents()).lines]


def _paths_to_compare(base: Tree, head: Tree, ignore: Sequence[str]) -> list[str]:
    changed = sorted(base.changed_paths(head))
    if not changed:
        return []
    left_out = LeftOut(ignore, base, head)

    def is_compared(path: str) -> bool:
        if path == CONFIG_PATH or path.startswith(TASKS_DIR) or path in left_out:
            return False
        is_dependency = path in head.dependency_files or "node_modules" in path.split("/")
        return not is_dependency and format_of(path) is not Format.TABLE

    return list(filter(is_compared, changed))


def _read(tree: Tree, paths: list[str]) -> dict[str, _Contents]:
    regular_files = list(filter(tree.is_file, paths))
    return {path: _contents_of(path, content) for path, content in tree.read(regular_files).items()}


def _contents_of(path: str, content: bytes) -> _Contents:
    file_format = format_of(path)
    largest = _LARGEST_DATA_FILE if file_format in DATA else LARGEST_FILE
    if len(content) <= largest and file_format is not Format.OTHER_CODE:
        with suppress(SyntaxError, ValueError, RecursionError, yaml.YAMLError):
            return _parsed(path, content)
    return _Contents(hashlib.sha256(b"".join(content.split())).hexdigest(), is_parsed=False)


def _parsed(path: str, content: bytes) -> _Contents:
    file_format = format_of(path)
    if file_format is Format.PYTHON:
        python = PythonSource(path, decode_source(content))
        return _Contents(python.code, python.passages, python.functions)
    source = content.decode(json.detect_encoding(content)).replace("\r\n", "\n")
    if file_format in (Format.C_LIKE, Format.SHELL_LIKE):
        script = ScriptSource(path, source)
        code = script.code
        return _Contents(code + script.text, script.passages, script_code=code)
    if file_format is Format.TOML:
        values = str(tomllib.loads(source) or "")
        return _Contents(_one_line(values), ScriptSource(path, source).passages)
    if file_format is Format.JSON:
        source = blank_json_comments(source).replace("\t", " ")  # apart from its comments and tabs, JSON is YAML
    if file_format in DATA:
        return _Contents(_one_line(" ".join(values_in_data(source))), passages_in_data(path, source))
    return _Contents(_one_line(without_comments(source)), passages_in_text(path, source))


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _edited_passages(before: _Contents, after: _Contents) -> Iterator[EditedPassage]:
    # The old lines are joined, because words that were only wrapped in another place are not new.
    old_letters = "".join(letters_of(part) for line in before.lines for part in fixed_parts(line.text))
    for passage in after.passages:
        changed = []
        for line in passage.lines:
            new_phrases = tuple(phrase for phrase in line.phrases if phrase not in old_letters)
            if new_phrases:
                changed.append(EditedLine(line.line, new_phrases))
        if changed:
            yield EditedPassage(passage, changed)
