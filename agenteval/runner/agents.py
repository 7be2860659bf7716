"""The kinds of agent. Each lends out seats."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from agenteval.config import CONFIG_PATH
from agenteval.errors import AgentevalError
from agenteval.gateway.attempt import Attempt, Route
from agenteval.gateway.server import Gateway, Line
from agenteval.jsondata import encode
from agenteval.library.sources import Sources
from agenteval.library.task import Solution
from agenteval.processes.host import CannotStart, Host
from agenteval.processes.ports import free_port
from agenteval.processes.workers import Message
from agenteval.runner.seats import Seat, WorkerSeat

# Slow to import, and known to be safe to share across a fork: they start no thread and read no URL at import.
_PRELOADED = ("anthropic", "httpx", "openai", "pydantic")


class Agent(Protocol):
    def seat(self) -> AbstractAsyncContextManager[Seat]:
        """Raises CannotStart."""


class WorkerAgent:
    """A `python`, `command`, `url` or `builtin` agent."""

    def __init__(self, host: Host, gateway: Gateway, route: Route, retries: int) -> None:
        self.start_failure: str | None = None
        self._host = host
        self._gateway = gateway
        self._retries = retries
        self._idle: list[WorkerSeat] = []
        self._first_start = asyncio.Lock()
        self._has_started = False
        agent = host.agent
        if agent.builtin and not route.model.model:
            raise AgentevalError(f"The built-in agent needs a model. Add `models: [{{model: NAME}}]` to {CONFIG_PATH}.")
        if agent.builtin:
            self._spec = {"role": "builtin", "model": route.model.model, **agent.builtin.model_dump()}
        else:
            role = next(kind for kind in ("python", "command", "serve", "url") if getattr(agent, kind))
            self._spec = {"role": role, "entry": agent.python, "command": host.command, "url": agent.url}

    @cached_property
    def _preload(self) -> list[str]:
        agent = self._host.agent
        if agent.command or agent.url or not agent.preload or sys.platform != "linux":
            return []
        if agent.python is None:
            return ["openai"]
        imported = Sources(self._host.version.revision.tree).packages_imported(agent.python.partition(":")[0])
        return [name for name in _PRELOADED if name in imported]

    @asynccontextmanager
    async def seat(self) -> AsyncIterator[Seat]:
        seat = await self._idle_seat() or await self._new_seat()
        try:
            yield seat
        finally:
            if seat.worker.alive:
                self._idle.append(seat)

    async def _idle_seat(self) -> WorkerSeat | None:
        while self._idle:
            if await (seat := self._idle.pop()).is_usable():
                return seat
        return None

    async def _new_seat(self) -> WorkerSeat:
        async with self._first_start:  # a version that does not load is found out once, not by every trial
            if self.start_failure:
                raise CannotStart(self.start_failure)
            if not self._has_started:
                try:
                    seat = await self._start(self._retries)
                except CannotStart as error:
                    self.start_failure = str(error)
                    raise
                self._has_started = True
                return seat
        return await self._start(self._retries)

    async def _start(self, retries: int) -> WorkerSeat:
        line = await self._gateway.open_line()
        port = free_port() if self._host.agent.serve else None
        spec = self._spec | {"env": line.environment(self._host.env), "port": port}
        interpreter = sys.executable if self._host.agent.builtin else None
        try:
            return WorkerSeat(line, await self._host.start_worker(spec, self._preload, interpreter), self._host)
        except CannotStart:
            if not retries:
                raise
        return await self._start(retries - 1)


@dataclass
class ScriptedAgent:
    """Makes the calls of a `solution` and gives its answers. With none, it does nothing."""

    script: list[Solution]
    line: Line

    @asynccontextmanager
    async def seat(self) -> AsyncIterator[Seat]:
        yield self

    async def take_turn(self, turn: Message, attempt: Attempt) -> Message:
        step = self.script[len(turn["history"]) // 2] if self.script else Solution()
        own_calls = []
        for call in step.calls:
            if attempt.call_tool and attempt.tool_schemas:
                await attempt.call_tool(call.tool, encode(call.args))
            else:  # the agent has its own tools
                own_calls.append(
                    {"name": call.tool, "arguments": call.args, "output": None, "latency_ms": 0, "status": "success"}
                )
        return {"output": step.answer, "calls": own_calls, "tokens": 0, "stopped": False}
