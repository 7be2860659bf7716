"""A Dask worker, as the command sees it."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from agenteval.environments.cluster.connection import Connection
from agenteval.environments.cluster.link import SILENCE_SECONDS, Handler, Link, MachineLost
from agenteval.environments.host import Host
from agenteval.environments.workers import Message, followed_by
from agenteval.gateway.network import Response

if TYPE_CHECKING:
    from agenteval.environments.cluster.remote_host import RemoteHost

_DONE = object()


class RemoteMachine:
    def __init__(self, connection: Connection, address: str, gateway: Handler) -> None:
        self.address = address
        self.link = Link({"gateway": gateway})
        self.gateway_url: str | None = None
        self.network = self
        self._connection = connection
        self._name = secrets.token_hex(16)
        self._carriers: list[asyncio.Task[None]] = []

    async def open(self, project: str) -> None:
        self.gateway_url = await self._connection.open_station(self.address, self._name, project)
        self._carriers = [asyncio.create_task(self._carry(outward)) for outward in (True, False)]

    async def _carry(self, outward: bool) -> None:
        try:
            while not self.link.lost:
                if not outward:
                    poll = self._connection.exchange(self.address, self._name, None)
                    self.link.deliver(await asyncio.wait_for(poll, SILENCE_SECONDS))
                elif frames := await self.link.collect():
                    await self._connection.exchange(self.address, self._name, frames)
        except Exception:  # Dask reports a broken connection in many ways
            self.link.close(f"the Dask worker {self.address} was lost")

    async def ask(self, name: str, *args: Any) -> Any:
        """From the command's own loop."""
        return await self._connection.call(self.link.ask(name, *args))

    def tell(self, name: str, *args: Any) -> None:
        """From any thread, without waiting."""
        asyncio.run_coroutine_threadsafe(self.link.ask(name, *args), self._connection.loop)

    async def is_there(self) -> bool:
        with suppress(MachineLost):
            await self.ask("ping")
        return not self.link.lost

    async def start_worker(self, host: Host, spec: Message) -> "RemoteWorker":
        remote = cast("RemoteHost", host)
        await self._connection.call(remote.prepare_on(self))
        number, files = await self.ask("start", remote.number, spec)
        host.check_files({"files": files})
        return RemoteWorker(self, number)

    @asynccontextmanager
    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, *, proxied: bool = False
    ) -> AsyncIterator[Response]:
        loop, arrived = asyncio.get_running_loop(), asyncio.Queue[Any]()

        async def receive() -> None:
            try:
                async for part in self.link.stream("fetch", method, url, dict(headers), body, proxied):
                    loop.call_soon_threadsafe(arrived.put_nowait, part)
                loop.call_soon_threadsafe(arrived.put_nowait, _DONE)
            except Exception as error:
                loop.call_soon_threadsafe(arrived.put_nowait, error)

        async def parts() -> AsyncGenerator[Any, None]:
            while (part := await arrived.get()) is not _DONE:
                if isinstance(part, Exception):
                    raise part
                yield part

        receiving = asyncio.run_coroutine_threadsafe(receive(), self._connection.loop)
        try:
            status, named, charset = await anext(chunks := parts())
            yield Response(status, named, charset, chunks)
        finally:
            receiving.cancel()


@dataclass
class RemoteWorker:
    machine: RemoteMachine
    number: int
    alive: bool = True
    _output: str = ""

    async def ask(self, request: Message) -> Message:
        try:
            reply, self._output = await self.machine.ask("ask", self.number, request)
        except BaseException:
            self.close()
            raise
        return dict(reply)

    def with_output(self, cause: str) -> str:
        return followed_by(self._output, cause)

    def close(self) -> None:
        if self.alive:
            self.alive = False
            self.machine.tell("end", self.number)
