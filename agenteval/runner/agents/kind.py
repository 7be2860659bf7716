"""All that the rest of agenteval may know about a kind of agent."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from agenteval.gateway.attempt import Attempt
from agenteval.runner.environments.host import Host
from agenteval.runner.environments.workers import Launch, Message

Ask = Callable[[Message], Awaitable[Message]]


class Session:
    """The runner's side of one trial's conversation with a worker. By default it passes each turn on as it is."""

    takes_paths = True  # if not, a turn's `files` are the task's own, with their content, and no copy is placed

    async def take_turn(self, ask: Ask, turn: Message, attempt: Attempt) -> Message:
        return await ask(turn)


@dataclass(frozen=True, kw_only=True)
class AgentKind:
    """Describes one kind of agent: how to start it, and what agenteval can observe of it."""

    launch: Launch
    arguments: dict[str, Any] = field(default_factory=dict)  # for its class in the worker
    # Given a version's host, this returns the function that opens a session for each trial.
    sessions: Callable[[Host], Callable[[], Session]] = lambda host: Session
    versioned: bool = True  # git says which code answers
    reads_are_watched: bool = False  # we see every file that it reads
    gets_whole_turn: bool = True  # the history and the context, besides the message
    unfilled: str | None = None  # an argument that seems meant to hold the message, and is passed as typed
    needs_model: bool = False  # it has no model of its own, so the config must name one
    language: Literal["python", "node"] | None = None  # None where it is unknown, or may be any
    entry_points: list[str] = field(default_factory=list)  # words that may name its source files or modules
