"""What a command needs of this machine, or of a cluster."""

from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

from agenteval.environments.host import Host
from agenteval.environments.version import Version
from agenteval.environments.workers import Message, Worker
from agenteval.gateway.network import Network

T = TypeVar("T")


class Machine(Protocol):
    @property
    def network(self) -> Network: ...

    @property
    def gateway_url(self) -> str | None:
        """Where its processes reach the gateway, if not at the gateway's own address."""

    async def start_worker(self, host: Host, spec: Message) -> Worker:
        """Raises CannotStart."""


class Environment(Protocol):
    def host(self, version: Version, salt: bytes, start_timeout: float) -> Host: ...

    async def run(self, work: Callable[[Machine], Awaitable[T]]) -> T:
        """Where its machine is lost, `work` starts again on another. Raises Outage when that does not help."""

    async def close(self) -> None: ...
