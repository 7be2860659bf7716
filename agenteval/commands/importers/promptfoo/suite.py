"""Lists a suite's tests as promptfoo runs them: from files and scenarios, with defaults merged and lists expanded.

Variables, `defaultTest`, scenarios, transforms, weights, thresholds, and tests in YAML, JSON, JSONL or CSV files are
carried over. None of the suite's code is run, so tests, prompts and variables that code makes are skipped.
"""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from agenteval.commands.importers.conversation import Skipped
from agenteval.commands.importers.promptfoo.csv_tests import rows_of
from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import Json, Location
from agenteval.suite.documents.parse import Plain, parse
from agenteval.suite.documents.promptfoo import FILE, is_code, read_data
from agenteval.suite.documents.schema import as_data, as_list

MAX_TESTS = 50_000
"""Tests in a promptfoo suite"""
_NUMBER_OR_DATE = re.compile(
    r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|0x[\da-fA-F]+|0o[0-7]+|\d{4}-\d\d-\d\d([Tt ]\d\d?:\d\d:\d\d\S*)?"
)


class Unsupported(Exception):
    """A test or an assertion cannot be imported. The message says why."""


@dataclass
class PromptfooTest:
    """One test of a suite, as it is written there."""

    where: str
    given: Json
    assertions: list[tuple[str, Any]]  # each with its place

    @property
    def vars(self) -> Json:
        return dict(self.given.get("vars") or {})

    @property
    def options(self) -> Json:
        return dict(self.given.get("options") or {})


@dataclass
class PromptfooSuite:
    """A promptfoo config file, and a list of the parts of it that could not be imported."""

    path: Path
    in_project: str | None  # its path in the project, or None if it lies outside
    config: Json
    skipped: list[Skipped] = field(default_factory=list)

    def read(self, name: str) -> bytes:
        name = name.removeprefix(FILE)
        file = self.path.parent / name
        if not file.is_file():
            raise AgentevalError(f"{name} was not found.")
        return file.read_bytes()

    def skip(self, place: str, reason: str) -> None:
        """Record that a part of the config file itself was not imported."""
        self.skipped.append(Skipped(f"{self.path.name}: {place}", reason))

    def note_unquoted(self, name: str) -> None:
        """Name each value in a YAML file, such as 007, that is text here and a number or a date in promptfoo."""
        for document in parse(name, self.read(name), []):
            for location, text in _unquoted(document.value, ()):
                reason = f"has `{text}`, which stays text here, while promptfoo reads a number or a date. Quote it"
                self.skipped.append(Skipped(f"{name}: line {document.line(location)}", reason))

    def tests(self) -> list[PromptfooTest]:
        self.note_unquoted(self.path.name)
        default = next(self._listed(self.config.get("defaultTest") or {}, "defaultTest"), PromptfooTest("", {}, []))
        tests = [_merged(default, test) for test in self._listed(self.config.get("tests") or [], "tests")]
        for where, scenario in self._entries(self.config.get("scenarios") or [], "scenarios"):
            rows = list(self._listed(scenario.get("config") or [{}], f"{where}.config"))
            own = list(self._listed(scenario.get("tests") or [{}], f"{where}.tests"))
            _check_test_count(len(tests) + len(rows) * len(own))
            tests += (_merged(default, _merged(row, test)) for row in rows for test in own)
        if not (self.config.get("tests") or self.config.get("scenarios")) and default.assertions:
            tests = [default]  # promptfoo runs it once
        expanded: list[PromptfooTest] = []
        for test in tests:
            choices = self._choices(test)
            _check_test_count(len(expanded) + prod(map(len, choices.values())))
            for values in product(*choices.values()):
                chosen = dict(zip(choices, values, strict=True))
                expanded.append(PromptfooTest(test.where, test.given | {"vars": chosen}, test.assertions))
        return expanded

    def _choices(self, test: PromptfooTest) -> dict[str, list[Any]]:
        """The values that each variable takes. promptfoo runs the test once for each combination."""

        def values(value: Any) -> list[Any]:
            if isinstance(value, str) and value.startswith(FILE) and glob.has_magic(value):
                return [f"{FILE}{name}" for name in self._matching(value)] or [value]
            expands = isinstance(value, list) and value and isinstance(value[0], str)
            return value if expands and not test.options.get("disableVarExpansion") else [value]

        return {name: values(value) for name, value in test.vars.items()}

    def _matching(self, pattern: str) -> list[str]:
        return sorted(glob.glob(pattern.removeprefix(FILE), root_dir=self.path.parent, recursive=True))

    def _listed(self, value: Any, where: str) -> Iterator[PromptfooTest]:
        for place, test in self._entries(value, where):
            if isinstance(test.get("vars"), str | list):  # the names of files that hold them
                variables: Json = {}
                for _, part in self._entries(test["vars"], f"{place}.vars"):
                    variables |= part
                test = test | {"vars": variables}
            if not all(isinstance(test.get(key) or {}, dict) for key in ("vars", "options")):
                raise AgentevalError(f"{place}: `vars` and `options` must be mappings. Nothing was imported.")
            assertions = enumerate(as_list(self._resolved(test.get("assert") or [])))
            yield PromptfooTest(place, test, [(f"{place}.assert[{number}]", one) for number, one in assertions])

    def _entries(self, value: Any, where: str, depth: int = 0) -> Iterator[tuple[str, Json]]:
        """Each mapping in `value`, with its place. A string among them names files that hold more mappings."""
        where = where if ": " in where else f"{self.path.name}: {where}"
        for number, entry in enumerate(as_list(value)):
            place = f"{where}[{number}]" if isinstance(value, list) else where
            if isinstance(entry, dict) and entry.keys() - {"config"} == {"path"}:
                entry = entry["path"]
            if isinstance(entry, dict):
                yield place, self._resolved(entry)
            elif not isinstance(entry, str) or depth > 5:
                self.skipped.append(Skipped(place, "is neither a test nor a file of tests"))
            elif is_code(entry):
                self.skipped.append(Skipped(place, f"is made by {entry}, and importing runs no code"))
            elif not (names := self._matching(entry)):
                self.skipped.append(Skipped(place, f"names {entry}, which was not found"))
            else:
                for name in names:
                    yield from self._in_file(name, depth)

    def _in_file(self, name: str, depth: int) -> Iterator[tuple[str, Json]]:
        if name.lower().endswith(".csv"):
            yield from rows_of(name, self.read(name))
        elif name.lower().endswith((".yaml", ".yml", ".json", ".jsonl")):
            self.note_unquoted(name)
            yield from self._entries(read_data(name, self.read(name)), f"{name}: tests", depth + 1)
        else:
            self.skipped.append(Skipped(name, "is not YAML, JSON or CSV. Save it as one of those"))

    def _resolved(self, value: Any, depth: int = 0) -> Any:
        """Follow each `$ref` to a part of the config. One inside an assertion's value is a schema's, and stays."""
        if isinstance(value, list):
            return [self._resolved(item, depth) for item in value]
        if not isinstance(value, dict):
            return value
        if isinstance(ref := value.get("$ref"), str) and ref.startswith("#/") and depth < 10:
            target: Any = self.config
            for key in ref[2:].split("/"):
                target = target.get(key) if isinstance(target, dict) else None
            return value if target is None else self._resolved(target, depth + 1)
        return value | ({"assert": self._resolved(value["assert"], depth)} if "assert" in value else {})


def _unquoted(value: Any, location: Location) -> Iterator[tuple[Location, str]]:
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            if key not in ("description", "metadata", "threshold", "weight"):
                yield from _unquoted(child, (*location, key))
    elif isinstance(value, Plain) and isinstance(as_data(value), str) and _NUMBER_OR_DATE.fullmatch(value):
        yield location, value


def _check_test_count(count: int) -> None:
    if count > MAX_TESTS:
        raise AgentevalError(f"The suite has over {MAX_TESTS:,} tests. Split it. Nothing was imported.")


def _merged(under: PromptfooTest, over: PromptfooTest) -> PromptfooTest:
    """The test `over`, with what it inherits from `under`."""
    given = under.given | over.given | {"vars": under.vars | over.vars, "options": under.options | over.options}
    inherited = [] if over.options.get("disableDefaultAsserts") else under.assertions
    return PromptfooTest(over.where, given, inherited + over.assertions)
