"""Finds the placeholders in a task's checks that nothing fills in.

A check that holds `{{ name }}` or `${NAME}`, where nothing fills it in, is refused, since a ban on it could never fail.
If it is meant, write `as_written: ["{{ name }}"]`. Base's copy of a task is not held to this, so the branch that fixes
one can pass.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from agenteval.core.errors import Problem
from agenteval.core.jsondata import Location
from agenteval.suite.documents.parse import Source

_TEMPLATE_VARIABLE = re.compile(r"\{\{\s*[^\W\d][\w. -]*(?:[(\[|][^{}\n]*)?\}\}")
_SHELL_VARIABLE = re.compile(r"\$\{[^\W\d]\w*\}")
_HOLD_CODE = {"run", "js", "promptfoo"}  # the keys under which `${NAME}` belongs to a shell or to JavaScript


def unfilled_placeholders(raw: dict[str, Any], source: Source, as_written: list[str], row: Any) -> Iterator[Problem]:
    """A mistake for each placeholder in the checks of a valid raw task, which has its defaults merged in.

    `row` is the task as its dataset made it, or None. Its braces come from a cell or a raw block, and so are meant.
    """
    meant = {*as_written, *(text for _, text in _placeholders(row, ()))}
    for location, text in _placeholders(raw, ()):
        if text in meant or not _is_in_a_check(location):
            continue
        cause = f"nothing fills in `{text}`, so the check would use it as typed."
        fix = "Write the value out, or move the check into a task that has a `dataset` and write `{{ column }}`."
        if_meant = f"If you mean this very text, add `as_written: [{json.dumps(text, ensure_ascii=False)}]`."
        yield source.problem(location, f"{cause} {fix} {if_meant}")


def placeholders_in(evaluation: dict[str, Any]) -> list[str]:
    """What a task with these checks must list under `as_written`, if they are meant as they are."""
    return list(dict.fromkeys(text for _, text in _placeholders(evaluation, ())))


def _is_in_a_check(location: Location) -> bool:
    key = location[2] if location[0] == "turns" else location[0]
    return key in ("evaluation", "expected")


def _placeholders(value: Any, location: Location) -> Iterator[tuple[Location, str]]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _placeholders(key, (*location, key))
            yield from _placeholders(child, (*location, key))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from _placeholders(child, (*location, index))
    elif isinstance(value, str) and "{" in value:
        found = _TEMPLATE_VARIABLE.findall(value)
        if _HOLD_CODE.isdisjoint(location):
            found += _SHELL_VARIABLE.findall(value)
        yield from ((location, text) for text in found)
