"""The files that head adds or edits, less docs, tests, tasks, and edits to comments or layout alone."""

import hashlib
import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import yaml

from agenteval.config import CONFIG_PATH
from agenteval.diffing.edits.passages import Line, Passage, lines_in, passages_in_data, values_in_data, without_comments
from agenteval.diffing.edits.python import Function, Source
from agenteval.environments.version import Version
from agenteval.repo.tree import LeftOut, Tree

_DATA = (".yaml", ".yml", ".json", ".toml")
SCRIPTS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")
_OTHER_CODE = (".sh", ".bash", ".rb", ".php", ".go", ".rs", ".java", ".kt", ".cs", ".swift", ".c", ".cc", ".cpp", ".ex")
TEMPLATES = (".prompt", ".prompty", ".j2", ".jinja", ".jinja2", ".mustache", ".hbs", ".liquid", ".tmpl")
_TEXT = (".txt", ".md", ".mdx", ".xml", *TEMPLATES)
_KNOWN = (".py", *SCRIPTS, *_OTHER_CODE, *_DATA, *_TEXT)
_NOT_THE_AGENT = re.compile(
    r"^tasks/|(^|/)(docs?|tests?|__tests__|testdata|fixtures|\.github|\.gitlab|node_modules)/"
    r"|(^|/)(test_[^/]*|[^/]*_test|tests|conftest|setup|noxfile)\.py$|[._](test|spec)\.([cm]?[jt]sx?|go|rb)$|\.d\.ts$"
    r"|(^|/)(readme|changelog|changes|contributing|licen[cs]e|notice|authors|security|code_of_conduct)"
    r"([-_.][^/]*)?\.(md|mdx|txt)$",
    re.IGNORECASE,
)
_LARGEST, _LARGEST_DATA = 500_000, 100_000  # bytes; a larger file was generated, and is slow to parse


@dataclass(frozen=True)
class EditedPassage:
    passage: Passage
    changed: list[Line]  # each with only its new phrases


@dataclass(frozen=True)
class EditedFile:
    path: str
    passages: list[EditedPassage] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)  # those that are new or changed
    is_parsed: bool = True  # otherwise all that is known is that it differs
    has_new_code: bool = False  # a script differs in more than its prose

    @property
    def phrases(self) -> Iterator[str]:
        return (phrase for one in self.passages for line in one.passage.lines for phrase in line.phrases)


@dataclass(frozen=True)
class _Contents:
    gist: str = ""  # the same where only comments or layout differ
    passages: list[Passage] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    is_parsed: bool = True
    code: str = ""  # of a script


def edited_files(base: Version, head: Version) -> list[EditedFile]:
    before, after = base.revision.tree, head.revision.tree
    paths = sorted(path for path in before.changed_paths(after) if path.endswith(_KNOWN))
    if not paths:
        return []
    left_out = LeftOut(head.ignore, before, after)
    paths = [path for path in paths if path != CONFIG_PATH and path not in left_out and not _NOT_THE_AGENT.search(path)]
    paths = [path for path in paths if path not in after.dependency_files]
    old, new = _read(before, paths), _read(after, paths)
    # What only moved from one file to another is not changed.
    moved = {contents.gist for path, contents in old.items() if path not in after.paths}
    known = {(one.name, one.body) for contents in old.values() for one in contents.functions}
    edited = []
    for path, contents in new.items():
        earlier = old.get(path, _Contents())
        if contents.gist == earlier.gist or contents.gist in moved:
            continue
        if contents.is_parsed and earlier.is_parsed:
            functions = [one for one in contents.functions if (one.name, one.body) not in known]
            passages = list(_edited_passages(earlier, contents))
            edited.append(EditedFile(path, passages, functions, has_new_code=contents.code != earlier.code))
        else:
            edited.append(EditedFile(path, is_parsed=False))
    return edited


def _read(tree: Tree, paths: list[str]) -> dict[str, _Contents]:
    regular = list(filter(tree.is_file, paths))
    return {path: _contents_of(path, content) for path, content in tree.read(regular).items()}


def _contents_of(path: str, content: bytes) -> _Contents:
    if len(content) <= (_LARGEST_DATA if path.endswith(_DATA) else _LARGEST) and not path.endswith(_OTHER_CODE):
        with suppress(SyntaxError, ValueError, RecursionError, yaml.YAMLError):
            return _parsed(path, content)
    return _Contents(hashlib.sha256(b"".join(content.split())).hexdigest(), is_parsed=False)


def _parsed(path: str, content: bytes) -> _Contents:
    if path.endswith(".py"):
        source = Source(content)
        return _Contents(source.code, source.passages, source.functions)
    text = content.decode(json.detect_encoding(content)).replace("\r\n", "\n")
    if path.endswith((*SCRIPTS, ".toml")):
        from agenteval.diffing.edits.strings import Strings  # most diffs need not wait for its patterns

        strings = Strings(path, text)
        if path.endswith(".toml"):
            return _Contents(" ".join(str(tomllib.loads(text) or "").split()), strings.passages)
        return _Contents((code := strings.code) + strings.text, strings.passages, code=code)
    if path.endswith(_DATA):
        text = text.replace("\t", " ") if path.endswith(".json") else text  # JSON is YAML, but for its tabs
        return _Contents(" ".join(" ".join(values_in_data(text)).split()), passages_in_data(text))
    return _Contents(" ".join(without_comments(text).split()), [Passage(None, lines_in(text))])


def _edited_passages(old: _Contents, new: _Contents) -> Iterator[EditedPassage]:
    # Words that were there before are not new, although their lines may break in other places.
    earlier = "".join(phrase for passage in old.passages for line in passage.lines for phrase in line.phrases)
    for passage in new.passages:
        lines = (Line(number, tuple(one for one in own if one not in earlier)) for number, own in passage.lines)
        if changed := [line for line in lines if line.phrases]:
            yield EditedPassage(passage, changed)
