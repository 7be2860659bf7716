"""The processes that run an agent.

Each takes one trial at a time and has its own gateway endpoint, which is how a model call is tied to its trial.
"""

import asyncio
import base64
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import encode, map_texts
from agenteval.core.observations import Observation, Observations, Seen
from agenteval.gateway.addresses import placeholder_keys
from agenteval.gateway.attempt import Attempt, Route
from agenteval.gateway.budget import Outage
from agenteval.gateway.server import Gateway, WorkerEndpoint
from agenteval.gateway.startup import Startup
from agenteval.runner.agents.kind import Ask, Session
from agenteval.runner.agents.registry import kind_of
from agenteval.runner.agents.spares import Spares
from agenteval.runner.environments.host import CannotStart, Host
from agenteval.runner.environments.machines import Machine
from agenteval.runner.environments.preparation import SetupOutage
from agenteval.runner.environments.workers import Message, OwnError, Worker, WorkerDied, with_output
from agenteval.runner.task_files import pdf_form_at
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.suite.library.task import Solution
from agenteval.suite.library.task_files import TaskFile

_MOST_STARTS_THAT_WAIT = 5
_STILL_EMBEDDING = (
    "the agent had new texts to embed each time that it tried to start. Those are kept, so run again, or build its "
    "index in agent.setup."
)


class AgentProcess(Protocol):
    """A running agent, which takes the turns of one trial at a time."""

    @property
    def endpoint(self) -> WorkerEndpoint: ...

    async def take_turn(self, turn: Message, attempt: Attempt) -> Message:
        """`output`, `calls`, `reports_calls`, `tokens` and `stopped`, or else `crash`. Raises WorkerDied.

        The turn's `files` are the task's own, and `context_files` those to put in place of texts in its context.
        """

    async def home(self) -> str | None:
        """The folder that holds its home and temporary folders, on its machine."""

    def explained(self, cause: str) -> str:
        """Adds the end of the process's log to `cause`, if this kind of agent logs its errors."""


@dataclass
class WorkerProcess:
    """An agent in a worker process."""

    endpoint: WorkerEndpoint
    worker: Worker
    host: Host
    startup: Startup
    session: Session = field(default_factory=Session)  # of the trial that it has now

    async def take_turn(self, turn: Message, attempt: Attempt) -> Message:
        ask = partial(self._ask, seen=attempt.observations)
        reply = await self.session.take_turn(ask, await self._with_paths(turn, ask), attempt)
        if "outage" in reply:
            raise Outage(reply["outage"], worth_rerun=True)
        if "crash" in reply and self.host.launch.logs_errors:
            reply["crash"] = reply["details"] = self.explained(reply["crash"])
        return reply

    async def _with_paths(self, turn: Message, ask: Ask) -> Message:
        """The turn as the session takes it, once the worker's machine has copies of its files."""
        turn = dict(turn)
        if named := turn.pop("context_files"):
            paths = dict(zip(named, await _place(list(named.values()), ask), strict=True))
            turn["context"] = map_texts(lambda text: paths.get(text, text), turn["context"])
        if turn["files"] and self.session.takes_paths:
            turn["files"] = await _place(turn["files"], ask)
        return turn

    async def home(self) -> str | None:
        with suppress(WorkerDied):  # its first turn will report that
            return str((await self.worker.ask({"where_is_home": True}))["reply"]["home"])
        return None

    def explained(self, cause: str) -> str:
        return with_output(self.worker, cause) if self.host.launch.logs_errors else cause

    async def _ask(self, request: Message, seen: Observations) -> Message:
        reply = self.host.open_reply(await self.worker.ask(request), seen, of_agent=True)
        return reply | {"crash": self.host.cause_of(reply)} if "crash" in reply else reply

    async def is_usable(self) -> bool:
        """Checks a reused server's health, so that one which died after its last trial does not fail the next."""
        if self.host.launch.listens:
            with suppress(WorkerDied, OwnError):
                if (await self._ask({"health": True}, Observations()))["healthy"]:
                    return True
            self.worker.close()
        return self.worker.alive


async def _place(files: Sequence[TaskFile], ask: Ask) -> list[str]:
    reply = await ask({"place_files": [[file.name, base64.b64encode(file.content).decode()] for file in files]})
    if "crash" in reply:
        raise Outage(f"the task's files could not be written for the agent: {reply['crash']}")
    return list(reply["paths"])


class Agent(Protocol):
    """Provides a process for each attempt at a trial."""

    def process(self, machine: Machine, seen: Observations) -> AbstractAsyncContextManager[AgentProcess]:
        """A process for the length of one attempt. What it observes is added to `seen`. Raises CannotStart."""


class _StartOutage(Outage):
    """The agent could not get the embeddings that it needs to start, and no other trial would fare better."""


class WorkerAgent:
    """A version's agent, of any kind. Its workers start when first needed, and are reused if they can be."""

    def __init__(self, host: Host, gateway: Gateway, route: Route, retries: int) -> None:
        self.start_failure: str | None = None
        self._host = host
        self._gateway = gateway
        self._route = route
        self._retries = retries
        self._idle: dict[Machine, list[WorkerProcess]] = defaultdict(list)
        self._spares: dict[Machine, Spares[WorkerProcess]] = defaultdict(Spares)
        self._first_start = asyncio.Lock()
        self._has_started = False
        self._start_outage: Outage | None = None
        kind = kind_of(host.agent)
        if kind.needs_model and not route.model.model:
            raise AgentevalError(f"This agent needs a model. Add `models: [{{model: NAME}}]` to {CONFIG_PATH}.")
        asked = route.model.model
        models = {"model": asked, "answering_model": route.model.for_model(asked).model or asked}
        if kind.needs_model:
            models["pdf_form"] = pdf_form_at(route.for_model(asked), models["answering_model"] or "", host.env)
        self._spec: Message = {"handler": kind.launch.handler, **models, **kind.arguments}
        if host.times_imports:
            self._spec["preload"] = False
        self._placeholder_keys = placeholder_keys(route.model, host.env, offline=gateway.calls.policy.offline)
        self._open_session = kind.sessions(host)

    @asynccontextmanager
    async def process(self, machine: Machine, seen: Observations) -> AsyncIterator[AgentProcess]:
        try:
            process = await self._free_process(machine)
        except CannotStart as error:
            seen.include(error.observed)
            raise
        process.startup.chat_route = None  # a later call belongs to a trial, and must not escape its trace
        process.session = self._open_session()
        spares = self._spares[machine]
        spares.running += 1
        if machine.gateway_url is None and not self._host.checkout_lock.exclusive:  # not on a cluster
            spares.top_up(partial(self._start, machine, lease=0))
        seen.include(process.worker.at_start)
        try:
            yield process
        except (asyncio.CancelledError, OwnError):
            process.worker.close()
            raise
        finally:
            spares.running -= 1
            seen.include(await process.worker.end_trial())
            if seen.has(Seen.CONTAMINATED):  # from now on, each spare would need a copy of the checkout
                spares.is_open = False
            if process.worker.alive:
                self._idle[machine].append(process)
            else:
                spares.used_up += 1

    async def close(self) -> None:
        for spares in self._spares.values():
            await spares.close()

    async def _free_process(self, machine: Machine) -> WorkerProcess:
        while self._idle[machine]:
            process = self._idle[machine].pop()
            if await process.is_usable():
                return process
        lease = self._host.checkout_lock.lease
        while not lease and (spare := await self._spares[machine].take()):
            if not spare.startup.outage and await spare.is_usable():
                return spare
            spare.worker.close()
        # The first start runs alone, so that a version that cannot load fails once and not in every trial.
        async with self._first_start:
            if self.start_failure:
                raise CannotStart(self.start_failure)
            if self._start_outage:
                raise self._start_outage
            if not self._has_started:
                try:
                    process = await self._start(machine, lease)
                except CannotStart as error:
                    if Observation(Seen.CONTAMINATED) not in error.observed:  # otherwise it gets another try
                        self.start_failure = str(error)
                    raise
                except Outage as outage:
                    self._start_outage = outage if isinstance(outage, _StartOutage) and not outage.worth_rerun else None
                    raise
                self._has_started = True
                return process
        return await self._start(machine, lease)

    async def _start(self, machine: Machine, lease: int) -> WorkerProcess:
        """A start that failed after it waited for embeddings is not counted: with those cached, it may be in time."""
        failures = waits = 0
        while True:
            # Each try is a sample of its own, so that one bad reply in the cache cannot keep the agent from starting.
            sample = ("the agent's start", str(failures))
            startup = Startup(self._route, machine.network, chat_route=self._route, sample=sample)
            endpoint = await self._gateway.open_endpoint(machine.gateway_url, self._route, startup)
            spec: Message = self._spec | {"env": endpoint.environment(self._host.env) | self._placeholder_keys}
            spec["lease"] = lease
            try:
                worker = await machine.start_worker(self._host, spec)
            except SetupOutage as error:
                raise Outage(str(error)) from None
            except CannotStart as error:
                startup.chat_route = None
                await startup.settle()
                self._gateway.require_no_fault()
                if startup.outage and not startup.outage.worth_rerun:
                    raise _while_starting(startup.outage) from None
                if startup.waited_for_embeddings:
                    waits += 1
                    if waits == _MOST_STARTS_THAT_WAIT:
                        raise _StartOutage(f"{_STILL_EMBEDDING} The last try ended with: {error}") from None
                    continue
                failures += 1
                if failures > self._retries:
                    self._gateway.require_nothing_refused(endpoint)
                    raise
                continue
            if startup.outage:  # the agent went on, perhaps with half an index
                worker.close()
                raise _while_starting(startup.outage)
            return WorkerProcess(endpoint, worker, self._host, startup)


def _while_starting(outage: Outage) -> Outage:
    return _StartOutage(f"the agent could not embed while it started: {outage}", worth_rerun=outage.worth_rerun)


@dataclass
class ScriptedAgent:
    """Makes the calls of a `solution` and gives its answers. With none, it does nothing."""

    script: list[Solution]
    endpoint: WorkerEndpoint

    @asynccontextmanager
    async def process(self, machine: Machine, seen: Observations) -> AsyncIterator[AgentProcess]:
        yield self

    async def home(self) -> str | None:
        return None

    def explained(self, cause: str) -> str:
        return cause

    async def take_turn(self, turn: Message, attempt: Attempt) -> Message:
        step = self.script[attempt.recorder.turn - 1] if self.script else Solution()
        own_calls = []
        for call in step.calls:
            if attempt.call_tool and attempt.tool_schemas:
                await attempt.call_tool(call.tool, encode(call.args))
            else:  # the agent has its own tools
                own_calls.append(
                    {"name": call.tool, "arguments": call.args, "output": None, "latency_ms": 0, "status": "success"}
                )
        return {
            "output": step.answer,
            "calls": own_calls,
            "retrieved": step.retrieved,
            "reports_calls": True,
            "tokens": 0,
            "stopped": False,
        }
