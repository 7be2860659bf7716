"""The outcome of one check."""

from typing import Any, NamedTuple

from agenteval.config import CheckKind
from agenteval.jsondata import to_text


class CannotScore(Exception):
    """The judge, a scorer or a check is at fault, not the agent. The trial is an error."""


class Check(NamedTuple):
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
    return to_text(value)
