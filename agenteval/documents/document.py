"""Parsed data that remembers its lines, and the limits on its shape."""

from dataclasses import dataclass, field
from typing import Any

from agenteval.errors import Problem

MAX_DEPTH = 64
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep. Flatten the data."
Location = tuple[str | int, ...]


class Plain(str):
    """A scalar written without quotes."""

    __slots__ = ()


@dataclass
class Document:
    path: str
    value: Any = None
    lines: dict[Location, int] = field(default_factory=dict)

    def line(self, location: Location = ()) -> int:
        while location and location not in self.lines:
            location = location[:-1]
        return self.lines.get(location, 1)

    def problem(self, location: Location, text: str) -> Problem:
        return Problem(self.path, self.line(location), text)


def repeated_key(key: str) -> str:
    return f"duplicate key `{key}`. Keep one, or merge them."


def depth_of(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return depth
