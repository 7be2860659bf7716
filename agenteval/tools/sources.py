"""Where a tool's results come from: a Python function in tasks/_support/, canned replies, or a service over HTTP."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

from agenteval.checks.check import CannotScore
from agenteval.checks.matchers import fits
from agenteval.config import Model
from agenteval.environments.host import CannotStart, Host
from agenteval.environments.machines import Machine
from agenteval.environments.workers import SUPPORT_HANDLER, Message, TrialEnd, Worker, WorkerDied
from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Clock, Outage
from agenteval.gateway.network import Unreachable
from agenteval.gateway.server import Gateway, WorkerEndpoint
from agenteval.jsondata import decode_or_keep, digest, encode
from agenteval.library.support import Function, Tool
from agenteval.library.task import ToolSpec
from agenteval.library.yardstick import reworded
from agenteval.trace.recorder import Recorder
from agenteval.trace.records import reports_failure
from agenteval.trace.secrets import Secrets

SUPPLIED_TO_TOOLS = ("state", "trial_id")
_MOST_IDLE = 64  # workers on one machine
Json = dict[str, Any]
T = TypeVar("T", bound=Tool)


class Script(NamedTuple):
    """Code that is written in a task file."""

    name: str
    path: str


class SupportWorker(NamedTuple):
    paths: list[str]  # the files that it has loaded
    process: Worker
    endpoint: WorkerEndpoint  # where its model calls arrive


class SupportCrash(Outage):
    """A function in tasks/_support/ raised."""


def names_outage(reply: Message, errors: list[str]) -> bool:
    """Whether a crash is one that `agent.errors` calls an outage."""
    if reply.get("exceptions") is None:  # a command or `success: false` has only its text
        return any(re.search(rf"\b{re.escape(name)}\b", f"{reply['crash']}\n{reply.get('details')}") for name in errors)
    return any(name in reply["exceptions"] for name in errors)


class SupportPool:
    """The workers that run tasks/_support/. Each has loaded some of its files, and serves one session at a time."""

    def __init__(self, host: Host, timeout: float, gateway: Gateway) -> None:
        self.timeout = timeout
        self.gateway = gateway
        self.route = gateway.route(Model(), host.env, host.agent)  # with no `models` entry: that is the agent's
        # A tool may open a data file that its code never names, so any of them can change a trial.
        files = host.version.revision.tree.support_files
        self.data_digest = digest({path: stamp for path, stamp in files.items() if not path.endswith(".py")})
        self.host = host
        self.described: dict[Function, Message] = {}
        self._idle: dict[Machine, list[SupportWorker]] = defaultdict(list)

    @asynccontextmanager
    async def session(
        self, machine: Machine, functions: Iterable[object], ends: list[TrialEnd], sample: tuple[str, str] | None
    ) -> AsyncIterator["SupportSession"]:
        """For one trial's tools and hooks, or for one scorer. How it ended is added to `ends`.

        Its model calls are cached under `sample`, and are in no trace.
        """
        paths = sorted({function.path for function in functions if isinstance(function, Function)})
        recorder, clock = Recorder("", "", Secrets()), Clock(self.timeout)
        attempt = Attempt(
            route=self.route,
            network=machine.network,
            clock=clock,
            recorder=recorder,
            sample=sample,
            is_the_agents=False,
        )
        session = SupportSession(self, machine, paths, ends, attempt)
        try:
            yield session
        except asyncio.CancelledError:
            if session.worker:
                session.worker.process.close()
            raise
        finally:
            await session.release()

    async def take(self, machine: Machine, paths: list[str]) -> SupportWorker:
        idle = self._idle[machine]
        for position, worker in enumerate(idle):
            if worker.paths == paths and worker.process.alive:
                return idle.pop(position)
        endpoint = await self.gateway.open_endpoint(machine.gateway_url)
        # No stand-in for a key, since a tool may take a key as the sign to use a model.
        env = endpoint.environment(self.host.env)
        process = await machine.start_worker(self.host, {"handler": SUPPORT_HANDLER, "paths": paths, "env": env})
        return SupportWorker(paths, process, endpoint)

    def give_back(self, machine: Machine, worker: SupportWorker) -> None:
        idle = self._idle[machine]
        idle.insert(0, worker)
        if len(idle) > _MOST_IDLE:
            idle.pop().process.close()

    async def run(
        self,
        machine: Machine,
        action: str,
        function: Function | Script,
        offered: Message,
        sample: tuple[str, str] | None = None,
        **request: Any,
    ) -> Message:
        """In a session of its own. Raises Outage."""
        while True:
            ends: list[TrialEnd] = []
            try:
                async with self.session(machine, [function], ends, sample) as session:
                    reply = await session.run(action, function, offered, **request)
            except Outage:
                if not any(end.spoiled for end in ends):
                    raise
            if not any(end.spoiled for end in ends):
                return reply


@dataclass
class SupportSession:
    """Its calls share memory and files with each other, and with no other session."""

    pool: SupportPool
    machine: Machine
    paths: list[str]
    ends: list[TrialEnd]
    attempt: Attempt
    worker: SupportWorker | None = None
    workspace: str | None = None

    async def release(self) -> None:
        worker, self.worker = self.worker, None
        if worker:
            self.ends.append(await worker.process.end_trial())
            if worker.process.alive:
                self.pool.give_back(self.machine, worker)

    async def call(
        self, action: str, function: Function | Script, tool_of: Attempt | None = None, **request: Any
    ) -> Message:
        """Raises TimeoutError, having ended the worker, and Outage."""
        self.attempt.tool_of, clock = tool_of, tool_of.clock if tool_of else None
        request |= {"action": action, "path": function.path, "name": function.name, "workspace": self.workspace}
        try:
            with (clock or Clock(0)).paused():
                if self.worker and not self.worker.process.alive:
                    await self.release()
                self.worker = self.worker or await self.pool.take(self.machine, self.paths)
            reply = await self._ask(self.worker, request, clock)
        except (CannotStart, WorkerDied) as error:
            raise Outage(f"{function.name} in {function.path} could not run: {error}") from None
        self.pool.host.note_support_files(reply)
        if "crash" in reply:
            self.pool.gateway.calls.forget(self.attempt.call_keys)  # a reply that it cannot read must not be replayed
            kind = Outage if names_outage(reply, self.pool.host.agent.errors) else SupportCrash
            raise kind(f"{function.name} in {function.path} raised {reply['crash']}")
        return reply

    async def _ask(self, worker: SupportWorker, request: Message, trial_clock: Clock | None) -> Message:
        attempt, began = self.attempt, time.monotonic()
        attempt.clock, made_before = Clock(request.get("limit", self.pool.timeout)), len(attempt.requests)
        with self.pool.gateway.connected(worker.endpoint, attempt):
            async with attempt.clock.running():
                reply = await worker.process.ask(request)
            await attempt.settle()
        if len(attempt.requests) > made_before:
            self.pool.host.note_loads(["untraced:"])
        if trial_clock and len(attempt.requests) > made_before:  # so that a replay takes as long as the live call
            trial_clock.add(max(0, attempt.clock.elapsed - (time.monotonic() - began)))
        if outage := attempt.outage:  # even where the code caught it and went on
            attempt.outage = None
            cause = f"{request['name']} in {request['path']} could not call its model: {outage}"
            raise Outage(cause, worth_rerun=outage.worth_rerun)
        return reply

    async def run(self, action: str, function: Function | Script, offered: Message, **request: Any) -> Message:
        """For scorers, hooks and descriptions, where neither a crash nor a timeout can be the agent's doing."""
        try:
            return await self.call(action, function, offered=offered, **request)
        except SupportCrash as error:
            raise Outage(str(error)) from None
        except TimeoutError:
            cause = f"{function.name} in {function.path} took over {self.attempt.clock.limit:g} s"
            raise Outage(f"{cause} (run.tool_timeout)") from None

    async def describe(self, function: Function) -> Message:
        described = self.pool.described
        if function not in described:
            described[function] = await self.run("describe", function, dict.fromkeys(SUPPLIED_TO_TOOLS))
        return described[function]


@dataclass(frozen=True)
class TrialContext:
    id: str
    support: SupportSession
    machine: Machine
    attempt: Attempt


@dataclass
class ToolSource(ABC, Generic[T]):
    """One tool, for one trial."""

    tool: T
    trial: TrialContext

    @abstractmethod
    async def describe(self) -> tuple[str, Json]:
        """Its description, and the JSON Schema of its arguments."""

    @abstractmethod
    async def call(self, args: Json, state: Json) -> tuple[Any, Json]:
        """The result and the new state. The arguments fit the schema. Raises TimeoutError and Outage."""


class PythonTool(ToolSource[Function]):
    async def describe(self) -> tuple[str, Json]:
        about = await self.trial.support.describe(self.tool)
        if words := self.tool.words:
            return words.description, reworded(about["parameters"], words.parameters)
        return about["description"], about["parameters"]

    async def call(self, args: Json, state: Json) -> tuple[Any, Json]:
        trial, (_, schema) = self.trial, await self.describe()
        offered = dict(zip(SUPPLIED_TO_TOOLS, (state, trial.id), strict=True))
        args = _with_ints({name: value for name, value in args.items() if name not in offered}, [schema])
        reply = await trial.support.call("call", self.tool, trial.attempt, args=args, offered=offered)
        return reply["result"], reply["state"]


def _with_ints(value: Any, forms: list[Json]) -> Any:
    """To JSON Schema 2.0 is an integer, and to Python it is not. `forms` are the schemas that the value may fit."""
    while any("anyOf" in form for form in forms):
        forms = [option for form in forms for option in form.get("anyOf", [form])]
    if isinstance(value, dict):
        fields = [form.get("properties", {}) for form in forms]
        return {key: _with_ints(item, [one[key] for one in fields if key in one]) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_ints(item, [form["items"] for form in forms if "items" in form]) for item in value]
    types = {form.get("type") for form in forms}
    if isinstance(value, float) and value.is_integer() and "integer" in types and "number" not in types:
        return int(value)
    return value


class _WrittenTool(ToolSource[ToolSpec]):
    """A tool that is written in YAML. It leaves the state as it is."""

    async def describe(self) -> tuple[str, Json]:
        return self.tool.description, self.tool.parameters


@dataclass
class CannedTool(_WrittenTool):
    _served: Counter[str] = field(default_factory=Counter)

    async def call(self, args: Json, state: Json) -> tuple[Any, Json]:
        try:
            fitting = [reply for reply in self.tool.replies if fits(args, reply.args, extra_keys=True)]
        except CannotScore as error:
            raise Outage(f"in the replies of {self.tool.name}, {error}") from None
        if not fitting:
            return {"error": f"{self.tool.name} has no result for these arguments"}, state
        # Replies with the same `args` are a sequence, whose last one repeats.
        sequence = [reply for reply in fitting if reply.args == fitting[0].args]
        self._served[key := str(fitting[0].args)] += 1
        return sequence[min(self._served[key], len(sequence)) - 1].result, state


class HttpTool(_WrittenTool):
    async def call(self, args: Json, state: Json) -> tuple[Any, Json]:
        headers = {"Content-Type": "application/json", "X-Agenteval-Trial": self.trial.id}
        try:
            async with (
                asyncio.timeout(self.trial.support.pool.timeout),
                self.trial.machine.network.request("POST", str(self.tool.url), headers, encode(args)) as response,
            ):
                result = decode_or_keep((await response.read()).decode(response.charset, errors="replace"))
        except Unreachable as error:
            raise Outage(f"the service behind {self.tool.name} cannot be reached: {error}") from None
        if response.status < 300:
            return result, state
        if response.status in (400, 404, 409, 422):
            return result if reports_failure(result) else {"error": result or f"HTTP {response.status}"}, state
        raise Outage(f"the service behind {self.tool.name} answered HTTP {response.status}")


# Each source, with the tools that it serves.
SOURCES: dict[type[ToolSource[Any]], Callable[[Tool], bool]] = {
    PythonTool: lambda tool: isinstance(tool, Function),
    CannedTool: lambda tool: isinstance(tool, ToolSpec) and bool(tool.replies),
    HttpTool: lambda tool: isinstance(tool, ToolSpec) and tool.url is not None,
}


def source_of(tool: Tool, trial: TrialContext) -> ToolSource[Any]:
    return next(source for source, serves in SOURCES.items() if serves(tool))(tool, trial)
