"""What the gateway knows and learns about one attempt at a trial."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from agenteval.config import Model
from agenteval.gateway.budget import Clock, Outage
from agenteval.gateway.network import Network
from agenteval.gateway.requests import Request
from agenteval.gateway.upstream import Upstream
from agenteval.trace.recorder import Recorder


@dataclass(frozen=True)
class Route:
    """Where a side's model calls go."""

    model: Model
    upstreams: dict[str, Upstream]  # by the API family in the worker's URL
    key: str | None  # replaces the agent's own
    replay_only: bool = False  # a call that is not in the cache is rejected


@dataclass(kw_only=True)
class Attempt:
    route: Route
    network: Network
    clock: Clock
    recorder: Recorder
    sample: tuple[str, str] | None  # task id and trial key; None turns the cache off
    tool_schemas: list[dict[str, Any]] = field(default_factory=list)
    call_tool: Callable[[str, bytes], Awaitable[Any]] | None = None

    outage: Outage | None = None
    repeatable: bool = True  # false once something happened that may not happen again, such as a rejected call
    occurrences: Counter[str] = field(default_factory=Counter)
    requests: list[Request] = field(default_factory=list)
    call_keys: list[str] = field(default_factory=list)
    slow_calls: list[str] = field(default_factory=list)  # the keys of those that took most of the time limit
    replayed_ids: dict[str, str] = field(default_factory=dict)  # a replayed reply's held ids, to its key in the cache
    drawn_by: set[str] = field(default_factory=set)
    oldest_call: float = field(default_factory=time.time)
    in_flight: set[asyncio.Task[Any]] = field(default_factory=set)

    async def settle(self) -> None:
        """Wait for calls that the agent did not wait for, such as the last bytes of a stream."""
        while self.in_flight:
            await asyncio.wait(self.in_flight)
