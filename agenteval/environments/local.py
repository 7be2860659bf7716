"""The executor with one machine: this one."""

from collections.abc import Awaitable, Callable

from agenteval.environments.host import Host
from agenteval.environments.interface import Machine, T
from agenteval.environments.version import Version
from agenteval.environments.workers import Message, Worker
from agenteval.gateway.network import DirectNetwork


class ThisMachine:
    gateway_url = None

    def __init__(self) -> None:
        self.network = DirectNetwork()

    def host(self, version: Version, salt: bytes, start_timeout: float) -> Host:
        host = Host(version, salt, start_timeout)
        host.look_ahead()
        return host

    async def start_worker(self, host: Host, spec: Message) -> Worker:
        return await host.start_worker(spec)

    async def run(self, work: Callable[[Machine], Awaitable[T]]) -> T:
        return await work(self)

    async def close(self) -> None:
        await self.network.close()
