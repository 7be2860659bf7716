"""The outcome of one check."""

import json
from dataclasses import dataclass
from typing import Any

from agenteval.config import CheckKind


class CannotScore(Exception):
    """The judge, a scorer or a check is at fault, not the agent. The trial is an error."""


@dataclass(frozen=True)
class Check:
    kind: CheckKind
    passed: bool
    message: str  # what is wrong, where it did not pass
    step: int | None = None
    tool: str | None = None
    path: str | None = None
    turn: int | None = None


def show(value: Any) -> str:
    if isinstance(value, float) and round(value, 2) == value:
        return f"{value:.2f}"
    return json.dumps(value, ensure_ascii=False)
