"""All that the rest of agenteval may know about a kind of agent."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from agenteval.environments.workers import Launch, Message
from agenteval.library.sources import Files


@dataclass(frozen=True, kw_only=True)
class AgentKind:
    launch: Launch
    arguments: dict[str, Any] = field(default_factory=dict)  # for its class in the worker
    additions: Callable[[Files, Message], Message] | None = None  # to a turn, from the version's own files
    versioned: bool = True  # git says which code answers
    reads_are_watched: bool = False  # we see every file that it reads
    needs_model: bool = False  # it has no model of its own, so the config must name one
    language: Literal["python", "node"] | None = None  # None where it is unknown, or may be any
    entry_points: list[str] = field(default_factory=list)  # words that may name its source files or modules
