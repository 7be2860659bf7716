"""The workers that run the code in tasks/_support/: tools, hooks and scorers.

A tool, hook or scorer may call a model, with a client that reads `OPENAI_BASE_URL` or `ANTHROPIC_BASE_URL`. Such calls
are cached, count towards `--max-calls` and obey `--offline`. They are not in the agent's trace or tokens, and `models`
and `--model` do not apply. If the model has no known price, `--max-cost` counts each as the dearest call so far.
"""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from agenteval.core.jsondata import digest
from agenteval.core.observations import Observation, Observations, Seen
from agenteval.core.trace.secrets import Secrets
from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Clock, Outage
from agenteval.gateway.external_rules import NotSent
from agenteval.gateway.recorder import Recorder
from agenteval.gateway.server import Gateway, WorkerEndpoint
from agenteval.gateway.startup import Startup
from agenteval.runner.environments.checkout_lock import holding
from agenteval.runner.environments.host import CannotStart, Host
from agenteval.runner.environments.machines import Machine
from agenteval.runner.environments.workers import SUPPORT_HANDLER, Message, OwnError, Worker, WorkerDied
from agenteval.suite.config.models import Model
from agenteval.suite.library.support import SupportFunction

SUPPLIED_TO_TOOLS = ("state", "trial_id")
_MOST_IDLE = 64  # workers on one machine


class InlineScript(NamedTuple):
    """Code that is written in a task file."""

    name: str
    path: str


class SupportWorker(NamedTuple):
    """A worker process that has loaded files from tasks/_support/."""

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
        self.described: dict[SupportFunction, tuple[Message, frozenset[Observation]]] = {}
        self._idle: dict[Machine, list[SupportWorker]] = defaultdict(list)

    @asynccontextmanager
    async def session(
        self, machine: Machine, functions: Iterable[object], seen: Observations, sample: tuple[str, str] | None
    ) -> AsyncIterator["SupportSession"]:
        """For one trial's tools and hooks, or for one scorer. What it observes is added to `seen`.

        Its model calls are cached under `sample`, and are in no trace.
        """
        paths = sorted({function.path for function in functions if isinstance(function, SupportFunction)})
        recorder, clock = Recorder("", "", Secrets()), Clock(self.timeout)
        attempt = Attempt(
            route=self.route,
            network=machine.network,
            clock=clock,
            recorder=recorder,
            sample=sample,
            is_the_agents=False,
        )
        session = SupportSession(self, machine, paths, seen, attempt)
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
        startup = Startup(self.route, machine.network)
        endpoint = await self.gateway.open_endpoint(machine.gateway_url, self.route, startup)
        # It gets no placeholder key, since a tool may take a key as the sign to use a model.
        env = endpoint.environment(self.host.env)
        spec = {"handler": SUPPORT_HANDLER, "paths": paths, "env": env, "lease": self.host.checkout_lock.lease}
        try:
            process = await machine.start_worker(self.host, spec)
        except CannotStart as error:
            raise startup.outage or error from None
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
        function: SupportFunction | InlineScript,
        offered: Message,
        seen: Observations,
        sample: tuple[str, str] | None = None,
        **request: Any,
    ) -> Message:
        """In a session of its own. Raises Outage."""
        while True:
            own = Observations()
            try:
                async with (
                    holding([self.host.checkout_lock], own),
                    self.session(machine, [function], own, sample) as session,
                ):
                    reply = await session.run(action, function, offered, **request)
            except Outage:
                if not own.has(Seen.CONTAMINATED):
                    raise
            if not own.has(Seen.CONTAMINATED):
                seen.include(*own.groups)
                return reply


@dataclass
class SupportSession:
    """One use of a support worker, for a trial's tools and hooks or for one scorer.

    Its calls share memory and files with each other, and with no other session.
    """

    pool: SupportPool
    machine: Machine
    paths: list[str]
    seen: Observations
    attempt: Attempt
    worker: SupportWorker | None = None
    workspace: str | None = None
    agent_home: str | None = None  # a trial's tools and hooks share the agent's home and temporary folders

    async def release(self) -> None:
        worker, self.worker = self.worker, None
        if worker:
            self.seen.include(await worker.process.end_trial())
            if worker.process.alive:
                self.pool.give_back(self.machine, worker)

    async def call(
        self, action: str, function: SupportFunction | InlineScript, tool_of: Attempt | None = None, **request: Any
    ) -> Message:
        """Raises TimeoutError, having ended the worker, and Outage."""
        self.attempt.tool_of = tool_of
        clock = tool_of.clock if tool_of else None
        request |= {"action": action, "path": function.path, "name": function.name, "workspace": self.workspace}
        request["agent_home"] = self.agent_home
        try:
            with (clock or Clock(0)).paused():
                if self.worker and not self.worker.process.alive:
                    await self.release()
                self.worker = self.worker or await self.pool.take(self.machine, self.paths)
            self.seen.include(self.worker.process.at_start)
            reply = await self._ask(self.worker, request, clock)
        except (CannotStart, WorkerDied) as error:
            if isinstance(error, CannotStart) and Observation(Seen.CONTAMINATED) in error.observed:
                self.seen.include(error.observed)
            raise Outage(f"{function.name} in {function.path} could not run: {error}") from None
        except OwnError:
            if self.worker:
                self.worker.process.close()
            raise
        if "crash" in reply:
            for name in reply["exceptions"] or ():
                self.seen.add(Seen.SUPPORT_RAISED, name)
            self.pool.gateway.calls.forget(self.attempt.call_keys)  # a reply that it cannot read must not be replayed
            kind = Outage if names_outage(reply, self.pool.host.agent.errors) else SupportCrash
            raise kind(f"{function.name} in {function.path} raised {reply['crash']}")
        return reply

    async def _ask(self, worker: SupportWorker, request: Message, trial_clock: Clock | None) -> Message:
        attempt = self.attempt
        began = time.monotonic()
        attempt.clock = Clock(request.get("limit", self.pool.timeout))
        made_before = len(attempt.requests)
        with self.pool.gateway.connected(worker.endpoint, attempt):
            async with attempt.clock.running():
                envelope = await worker.process.ask(request)
            await attempt.settle()
        reply = self.pool.host.open_reply(envelope, self.seen, of_agent=False)
        if len(attempt.requests) > made_before:
            self.seen.add(Seen.SUPPORT_CALLED_MODEL)
        if trial_clock and len(attempt.requests) > made_before:  # so that a replay takes as long as the live call
            trial_clock.add(max(0, attempt.clock.elapsed - (time.monotonic() - began)))
        if outage := attempt.outage:  # even where the code caught it and went on
            attempt.outage = None
            what = "was stopped" if isinstance(outage, NotSent) else "could not call its model"
            cause = f"{request['name']} in {request['path']} {what}: {outage}"
            raise Outage(cause, worth_rerun=outage.worth_rerun)
        return reply

    async def run(
        self, action: str, function: SupportFunction | InlineScript, offered: Message, **request: Any
    ) -> Message:
        """Calls a scorer, hook or description. A crash or timeout there is not the agent's, so it raises Outage."""
        try:
            return await self.call(action, function, offered=offered, **request)
        except SupportCrash as error:
            raise Outage(str(error)) from None
        except TimeoutError:
            cause = f"{function.name} in {function.path} took over {self.attempt.clock.limit:g} s"
            raise Outage(f"{cause} (run.tool_timeout)") from None

    async def describe(self, function: SupportFunction) -> Message:
        """A tool's description and schema. Only the first trial asks, so the others get what that one observed."""
        described = self.pool.described
        if function not in described:
            about = await self.run("describe", function, dict.fromkeys(SUPPLIED_TO_TOOLS))
            described[function] = about, self.worker.process.at_start if self.worker else frozenset()
        about, observed = described[function]
        self.seen.include(observed)
        return about
