"""A request as the cache sees it: in a fixed order, and less what `cache.ignore` matches."""

import re
from collections.abc import Sequence
from typing import Any

from agenteval.jsondata import leaves
from agenteval.patterns import compiled, time_limit

_VALUE = re.compile(r"(?=[\w:-]*\d)\w[\w:-]{2,}\w")


class Masks:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [compiled(pattern) for pattern in patterns]

    def canonical(self, value: Any, ordered: bool = False) -> Any:
        if isinstance(value, dict):
            # A model writes a schema's properties in the order given, so that order can change its answer.
            return {
                key: self.canonical(value[key], key == "properties") for key in (value if ordered else sorted(value))
            }
        if isinstance(value, list):
            return [self.canonical(child) for child in value]
        if isinstance(value, str):
            for pattern in self._patterns:
                with time_limit("cache.ignore", pattern, value) as seconds:
                    value = pattern.sub("\0", value, timeout=seconds)
        return value

    def matches(self, value: Any) -> set[str]:
        found: set[str] = set()
        for pattern in self._patterns:
            for text in (leaf for _, leaf in leaves(value) if isinstance(leaf, str)):
                with time_limit("cache.ignore", pattern, text) as seconds:
                    found.update(match[0] for match in pattern.finditer(text, timeout=seconds))
        return found

    def hidden_values(self, value: Any) -> set[str]:
        """The ids, dates and numbers within the matches."""
        return {found for match in self.matches(value) for found in _VALUE.findall(match)}
