"""Keeps API keys out of everything that is stored or printed."""

import json
import re
from collections.abc import Mapping
from typing import TypeVar

from agenteval.jsondata import encode

SECRET_NAME = re.compile(r"(API_?KEY|_KEY|_TOKEN|_SECRET)$", re.IGNORECASE)
LEAST_KEY_LENGTH = 8  # a shorter one is a stand-in such as "EMPTY", and hiding it would mangle ordinary answers
_HIDDEN = b"[key hidden]"
T = TypeVar("T")


class Secrets:
    def __init__(self) -> None:
        self._values: list[bytes] = []

    def add(self, value: str) -> None:
        if len(value := value.strip()) >= LEAST_KEY_LENGTH and (escaped := encode(value)[1:-1]) not in self._values:
            self._values = sorted([*self._values, escaped], key=len, reverse=True)

    def add_environment(self, env: Mapping[str, str]) -> None:
        for name, value in env.items():
            if SECRET_NAME.search(name) and len(value) >= 12 and not value.isdigit():
                self.add(value)

    def hide_in_bytes(self, data: bytes) -> bytes:
        for value in self._values:
            data = data.replace(value, _HIDDEN)
        return data

    def hide(self, value: T) -> T:
        """The same JSON data, less any key."""
        if not self._values:
            return value
        hidden = self.hide_in_bytes(data := encode(value))
        return value if hidden == data else json.loads(hidden)
