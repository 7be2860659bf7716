"""Workers that run the functions in one version's tasks/_support/."""

import asyncio
import re
from collections import defaultdict
from typing import Any

from agenteval.environments.host import CannotStart, Host
from agenteval.environments.machines import Machine
from agenteval.environments.workers import SUPPORT_HANDLER, Message, Worker, WorkerDied
from agenteval.gateway.budget import Outage
from agenteval.gateway.clock import Clock
from agenteval.jsondata import digest
from agenteval.library.support import Function

SUPPLIED_TO_TOOLS = ("state", "trial_id")


class SupportCrash(Outage):
    """A function in tasks/_support/ raised."""


def names_outage(reply: Message, errors: list[str]) -> bool:
    """Whether a crash is one that `agent.errors` calls an outage."""
    if reply.get("exceptions") is None:  # a command or `success: false` has only its text
        return any(re.search(rf"\b{re.escape(name)}\b", f"{reply['crash']}\n{reply.get('details')}") for name in errors)
    return any(name in reply["exceptions"] for name in errors)


class SupportPool:
    def __init__(self, host: Host, timeout: float) -> None:
        self.timeout = timeout
        # A tool may open a data file that its code never names, so any of them can change a trial.
        files = host.version.revision.tree.support_files
        self.data_digest = digest({path: stamp for path, stamp in files.items() if not path.endswith(".py")})
        self._host = host
        self._idle: dict[Machine, list[Worker]] = defaultdict(list)
        self._described: dict[Function, Message] = {}

    async def call(
        self, machine: Machine, action: str, function: Function, clock: Clock | None = None, **request: Any
    ) -> Message:
        """Raises TimeoutError, having ended the worker, and Outage."""
        request |= {"action": action, "path": function.path, "name": function.name}
        idle = self._idle[machine]
        try:
            with (clock or Clock(0)).paused():
                worker = idle.pop() if idle else await machine.start_worker(self._host, {"handler": SUPPORT_HANDLER})
            async with asyncio.timeout(self.timeout):
                reply = await worker.ask(request)
        except (CannotStart, WorkerDied) as error:
            raise Outage(f"{function.name} in {function.path} could not run: {error}") from None
        idle.append(worker)
        if "crash" in reply:
            kind = Outage if names_outage(reply, self._host.agent.errors) else SupportCrash
            raise kind(f"{function.name} in {function.path} raised {reply['crash']}")
        return reply

    async def run(self, machine: Machine, action: str, function: Function, offered: Message) -> Message:
        """For scorers, hooks and descriptions, where neither a crash nor a timeout can be the agent's doing."""
        try:
            return await self.call(machine, action, function, offered=offered)
        except SupportCrash as error:
            raise Outage(str(error)) from None
        except TimeoutError:
            raise Outage(
                f"{function.name} in {function.path} took over {self.timeout:g} s (run.tool_timeout)"
            ) from None

    async def describe(self, machine: Machine, function: Function) -> Message:
        if function not in self._described:
            self._described[function] = await self.run(machine, "describe", function, dict.fromkeys(SUPPLIED_TO_TOOLS))
        return self._described[function]
