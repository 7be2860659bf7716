"""A process takes one trial at a time, on a gateway line of its own."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from agenteval.environments.host import Host
from agenteval.environments.workers import Message, Worker, WorkerDied
from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Outage
from agenteval.gateway.server import WorkerEndpoint


class AgentProcess(Protocol):
    @property
    def endpoint(self) -> WorkerEndpoint: ...

    async def take_turn(self, turn: Message, attempt: Attempt) -> Message:
        """`output`, `calls`, `tokens` and `stopped`, or else `crash`. Raises WorkerDied."""


@dataclass
class WorkerProcess:
    endpoint: WorkerEndpoint
    worker: Worker
    host: Host

    async def take_turn(self, turn: Message, attempt: Attempt) -> Message:
        reply = await self.worker.ask(turn)
        self.host.check_files(reply)
        if "outage" in reply:
            raise Outage(reply["outage"], worth_rerun=True)
        if "crash" in reply and self.host.agent.serve:  # a server's exception is in its log, not in its answer
            reply["crash"] = reply["details"] = self.worker.with_output(reply["crash"])
        return reply

    async def is_usable(self) -> bool:
        """A server may have died since its last trial, which must not cost the next one."""
        if self.host.agent.serve:
            with suppress(WorkerDied):
                reply = await self.worker.ask({"health": True})
                self.host.check_files(reply)
                if not reply["healthy"]:
                    self.worker.close()
        return self.worker.alive
