"""One command's part on one Dask worker: its versions, their processes, and the way in and out for HTTP."""

import asyncio
import itertools
import os
import time
from collections.abc import AsyncGenerator, Mapping
from pathlib import Path
from typing import Any

from agenteval.environments.cluster.keys import Keys
from agenteval.environments.cluster.link import POLL_SECONDS, SILENCE_SECONDS, Link, protocol
from agenteval.environments.cluster.node_host import NodeHost, Order
from agenteval.environments.cluster.relay import Entrance, fetch
from agenteval.environments.preparation import CannotStart
from agenteval.environments.workers import ForkedWorker, Message, WorkerDied
from agenteval.gateway.addresses import URL_VARIABLES
from agenteval.gateway.network import DirectNetwork
from agenteval.repo.transfer import TreeTransfer

_KEPT_PROJECTS = 5
Results = AsyncGenerator[Any, None]
_stations: dict[str, "RemoteNode"] = {}


async def open_station(dask_worker: Any, name: str, their_protocol: str, project: str) -> str | None:
    """The URL that stands for the gateway here, or None if this agenteval is another."""
    if their_protocol != protocol():
        return None
    dask_worker.handlers["agenteval"] = _exchange
    folder = Path(dask_worker.local_directory, "agenteval", project)
    if not _stations:
        TreeTransfer.prune(folder.parent, _KEPT_PROJECTS)
    station = _stations[name] = RemoteNode(name, TreeTransfer.at(folder))
    return await station.entrance.open()


async def _exchange(station: str, frames: bytes | None) -> bytes:
    """A Dask handler. Without `frames`, it waits for those that go the other way."""
    if station not in _stations:
        raise ConnectionError("it stopped waiting for this command")
    _stations[station].last_heard = time.monotonic()
    if frames is None:
        return await _stations[station].link.collect()
    _stations[station].link.deliver(frames)
    return b""


class RemoteNode:
    def __init__(self, name: str, parcels: TreeTransfer) -> None:
        handlers = (self.ping, self.environment, self.held, self.receive, self.facts, self.start, self.ask, self.fetch)
        self.link = Link({handler.__name__: handler for handler in (*handlers, self.end, self.release, self.leave)})
        self.last_heard = time.monotonic()
        self._keys = Keys()
        self._hide = self._keys.secrets.hide
        self.entrance = Entrance(self.link, self._keys)
        self._parcels = parcels
        self._network = DirectNetwork()
        self._hosts: dict[int, NodeHost] = {}
        self._workers: dict[int, ForkedWorker] = {}
        self._numbers = itertools.count()
        self._lifetime = asyncio.create_task(self._close_when_abandoned(name))

    async def _close_when_abandoned(self, name: str) -> None:
        try:
            while time.monotonic() < self.last_heard + SILENCE_SECONDS:
                await asyncio.sleep(POLL_SECONDS)
        finally:
            del _stations[name]
            self.link.close("the command is gone")
            self._release_all()
            await self.entrance.close()
            await self._network.close()

    def _release_all(self) -> None:
        while self._hosts:
            self._hosts.popitem()[1].close()

    async def ping(self) -> Results:
        yield None

    async def environment(self, key_variables: list[str]) -> Results:
        """The names of all its variables, with the values that the gateway needs and stand-ins for keys."""
        shown = {name: os.environ[name] for name in (*URL_VARIABLES, "NO_PROXY", "no_proxy") if name in os.environ}
        yield list(os.environ), shown | self._keys.learn(os.environ, key_variables)

    async def held(self) -> Results:
        yield await asyncio.to_thread(self._parcels.held)

    async def receive(self, number: int, order: Order, pack: bytes | None) -> Results:
        if pack:
            await asyncio.to_thread(self._parcels.unpack, order.tree, pack)
        self._hosts[number] = host = await asyncio.to_thread(NodeHost, order, self._parcels.private_dir)
        self._keys.learn(host.env, order.key_variables)
        yield None

    async def facts(self, number: int) -> Results:
        try:
            yield await asyncio.to_thread(self._hosts[number].facts)
        except CannotStart as error:
            raise CannotStart(self._hide(str(error))) from None

    async def start(self, number: int, spec: Message) -> Results:
        host = self._hosts[number]
        try:
            worker = await host.start_worker(spec | {"env": self._keys.reveal(spec.get("env", {}))})
        except CannotStart as error:
            raise CannotStart(self._hide(str(error))) from None
        self._workers[worker_number := next(self._numbers)] = worker
        yield worker_number, {"here": list(host.uncovered_reads), "outside": list(host.outside_files), "foreign": []}

    async def ask(self, worker_number: int, request: Message) -> Results:
        worker = self._workers[worker_number]
        try:
            yield self._hide([await worker.ask(request), worker.output()])
        except WorkerDied as error:
            raise WorkerDied(self._hide(str(error))) from None

    async def fetch(self, method: str, url: str, headers: Mapping[str, str], body: bytes, proxied: bool) -> Results:
        hide = self._keys.secrets.hide_in_bytes
        async for part in fetch(self._network, method, url, self._keys.reveal(headers), body, proxied, hide):
            yield part

    async def end(self, worker_number: int) -> Results:
        self._workers.pop(worker_number).close()
        yield None

    async def release(self, number: int) -> Results:
        if host := self._hosts.pop(number, None):
            host.close()
        yield None

    async def leave(self) -> Results:
        self._release_all()
        self.last_heard = time.monotonic() - SILENCE_SECONDS + POLL_SECONDS
        yield None
