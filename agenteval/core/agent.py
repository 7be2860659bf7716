"""The shape of what a Python agent returns. Results are read by field name, so using these is optional."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from typing import Any


class _Default(str):
    """A default string. Its identity tells it apart from the same text given by the agent."""


@dataclass
class ToolCall:
    """One call that the agent made to a tool, with its result."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    output: Any = None  # what the tool returned
    latency_ms: float = 0
    status: str = _Default("success")  # "success", "error" or "timeout"


@dataclass
class Trajectory:
    """The tool calls of one turn, and what the turn cost."""

    steps: list[ToolCall] = field(default_factory=list)  # each a `ToolCall`, in order
    total_tokens: int = 0
    total_latency_ms: float = 0


@dataclass
class AgentResult:
    """What an agent returns for one turn."""

    task_id: str = ""
    output: str = ""  # the answer
    trajectory: Trajectory = field(default_factory=Trajectory)
    success: bool = True  # False means a crash, described in `error`
    error: str | None = None
    retrieved: Sequence[str | dict[str, Any]] | None = None  # texts or {id, text}, best first
    state: dict[str, Any] | None = None  # laid over the task's, for `expected`


class BaseAgent(ABC):
    """An optional base class for a Python agent. Each trial gets a new instance. `run` may be sync or async."""

    @abstractmethod
    def run(self, message: str, context: dict[str, Any]) -> AgentResult | str | Awaitable[AgentResult | str]: ...
