"""Shared task keys: a `_defaults.yaml` gives its keys to every task in its folder and below.

`_defaults.yaml` gives its keys to every task in its folder and below. A task's own value wins, and then that of the
nearer file. Mappings are merged key by key, but a matcher or a schema is one value. Lists of checks, `redact` and
`as_written` are joined, and a rubric's entry replaces one of the same `dimension`. Other lists, such as `tools`,
`tags`, `files`, `order` and `equals`, are replaced.
"""

from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from agenteval.core.errors import Problem
from agenteval.core.jsondata import Location
from agenteval.suite.checks.registry import CHECKS
from agenteval.suite.documents.parse import Part, Source, parse
from agenteval.suite.documents.schema import as_list, validate
from agenteval.suite.library.sources import VersionFiles, is_defaults_file
from agenteval.suite.library.task import OWN_KEYS, Task

# The checks whose default and own lists are concatenated. That would change the meaning of `order`, which is one
# sequence, and of `equals`, which is a list of alternatives.
_LISTS_OF_CHECKS = {
    ("evaluation", check.key) if check.section == "evaluation" else ("evaluation", "trajectory", check.key)
    for check in CHECKS
    if check.default == [] and check.key not in ("order", "equals")
}
_CONCATENATED = _LISTS_OF_CHECKS | {("redact",), ("as_written",)}
_DEFAULTS_HINT = "This file gives defaults to the tasks in its folder. If it is not meant to, rename it."


@dataclass
class _MergedSource:
    """Merges defaults into a task, and remembers which file each part came from, to locate mistakes."""

    own: Source
    moved: dict[Location, tuple[Source, Location]] = field(default_factory=dict)

    def problem(self, location: Location, text: str) -> Problem:
        for end in range(len(location), 0, -1):
            if location[:end] in self.moved:
                source, at = self.moved[location[:end]]
                return source.problem((*at, *location[end:]), text)
        return self.own.problem(location, text)

    def merge(self, own: Any, default: Any, source: Source, at: Location = ()) -> Any:
        """The task's value with the default filled in. Mappings are merged, and lists of checks are concatenated."""
        if at in _CONCATENATED:
            own = as_list(own)
            names = [_check_name(item) for item in own]
            inherited = {index: item for index, item in enumerate(as_list(default)) if _check_name(item) not in names}
            origins = [(source, index) for index in inherited] + [(self.own, index) for index in range(len(own))]
            for new_index, (origin, old_index) in enumerate(origins):
                self.moved[(*at, new_index)] = (origin, (*at, old_index))
            return [*inherited.values(), *own]
        if not (isinstance(own, dict) and isinstance(default, dict)):
            return own
        if at[-1:] == ("schema",) or any(key.startswith("$") for key in (*own, *default)):
            return own  # a schema or a matcher is one value
        merged = dict(own)
        null_is_a_value = bool({"context", "state", "expected", "fields"} & set(at))  # elsewhere it means "not given"
        for key, value in default.items():
            if own.get(key) is not None and value is not None:
                merged[key] = self.merge(own[key], value, source, (*at, key))
            elif key not in own or (value is not None and not null_is_a_value):
                merged[key] = value
                self.moved[(*at, key)] = (source, (*at, key))
        return merged


def _check_name(check: Any) -> Any:
    """What identifies a check in a list. A task's rubric entry replaces a default one of the same dimension."""
    return (check.get("dimension") or check) if isinstance(check, dict) else check


def merge_defaults(raw: dict[str, Any], source: Source, default: dict[str, Any], written: Source) -> tuple[Any, Source]:
    given = default.get("input")
    if ("description" in raw or "turns" in raw) and isinstance(given, dict):  # the task has its own message
        default = default | {"input": {key: value for key, value in given.items() if key != "message"}}
    merged = _MergedSource(source)
    return merged.merge(raw, default, written), merged


class Defaults:
    """The `_defaults.yaml` files of one version, validated and ready to apply to its tasks."""

    def __init__(self, files: VersionFiles) -> None:
        self._usable: dict[str, tuple[dict[str, Any], Source]] = {}
        self._mistakes: dict[str, list[Problem]] = {}
        self.unused: list[Problem] = []  # for the files of this name that hold something else
        paths = sorted(filter(is_defaults_file, files.paths), key=lambda path: -path.count("/"))  # the nearest first
        for path, data in files.read(paths).items():
            self._read(path, data)

    def _read(self, path: str, data: bytes) -> None:
        problems: list[Problem] = []
        documents = parse(path, data, problems)
        if not problems and not any(_names_a_task_key(document.value) for document in documents):
            if any(document.value for document in documents):
                text = "holds none of a task's keys, such as `evaluation`, so it gives no defaults."
                self.unused.append(Problem(path, 1, f"{text} If it is only data, rename it to _data.yaml."))
            return
        if len(documents) > 1:
            problems.append(documents[1].problem((), "this file must hold one mapping of `key: value` lines."))
        if not problems:
            value, source = documents[0].value, Part(documents[0], ())
            problems += [
                source.problem((key,), f"`{key}` cannot be shared by tasks.") for key in OWN_KEYS if key in value
            ]
        if not problems:
            minimal_task = {"id": "a", "input": {"message": "a"}, "evaluation": {"must_contain": ["a"]}}
            task, merged = merge_defaults(value, source, minimal_task, source)
            validate(Task, task, merged, (), problems)
            if not problems:
                self._usable[path] = (value, source)
        self._mistakes[path] = [Problem(path, problem.line, f"{problem.text} {_DEFAULTS_HINT}") for problem in problems]

    def mistakes_above(self, path: str) -> list[Problem]:
        """The mistakes in the defaults files that apply to this task file."""
        return [problem for file, problems in self._mistakes.items() if _covers(file, path) for problem in problems]

    def applied(self, raw: Any, source: Source, path: str) -> tuple[Any, Source]:
        """A raw task from the file at `path` with its defaults merged in, and a source that locates each part."""
        for file, (default, written) in self._usable.items():
            if isinstance(raw, dict) and _covers(file, path):
                raw, source = merge_defaults(raw, source, default, written)
        return raw, source


def _covers(file: str, path: str) -> bool:
    return path.startswith(file[: file.rindex("/") + 1])


def _names_a_task_key(value: Any) -> bool:
    """Whether a mapping has a task's key. A misspelt or misplaced one counts, or its checks would be lost unnoticed."""
    known = [*Task.model_fields, "trajectory", *(check.key for check in CHECKS)]
    return isinstance(value, dict) and any(get_close_matches(key.lower(), known, cutoff=0.8) for key in value)
