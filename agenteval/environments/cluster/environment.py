"""Runs each piece of work on whichever worker Dask has free."""

import asyncio
import tempfile
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from agenteval.environments.cluster.connection import Connection, NodeClient
from agenteval.environments.cluster.link import MachineLost
from agenteval.environments.cluster.relay import fetch
from agenteval.environments.cluster.remote_host import ClusterAccess, RemoteHost
from agenteval.environments.host import Host
from agenteval.environments.machines import Machine, T
from agenteval.environments.version import Version
from agenteval.environments.workers import Launch, Message, Worker
from agenteval.errors import AgentevalError
from agenteval.findings import Finding
from agenteval.gateway.budget import Outage
from agenteval.gateway.network import DirectNetwork, Unreachable
from agenteval.gateway.server import Gateway
from agenteval.repo.transfer import TreeTransfer

_NODES_TRIED = 3


@dataclass(frozen=True)
class RemoteMachine:
    network: NodeClient
    gateway_url: str | None

    async def start_worker(self, host: Host, spec: Message) -> Worker:
        assert isinstance(host, RemoteHost)  # as all are that Cluster.host makes
        return await host.start_worker_on(self.network, spec)


class Cluster:
    def __init__(self, address: str, gateway: Gateway, project: str, report: Callable[[Finding], None]) -> None:
        """Workers keep versions under the name `project`, from one command to the next."""
        self._connection = Connection(address)
        self._gateway = gateway
        self._project = project
        self._report = cache(report)  # so that each finding is reported once
        self._scratch = tempfile.TemporaryDirectory(prefix="agenteval-")
        self._cluster = ClusterAccess(TreeTransfer.at(Path(self._scratch.name)), self._on_any_node, self._report)
        self._to_gateway = DirectNetwork()
        self._nodes: dict[str, NodeClient] = {}
        self._opening: dict[str, asyncio.Lock] = {}

    def host(self, version: Version, launch: Launch, salt: bytes, start_timeout: float) -> Host:
        return RemoteHost(version, launch, salt, start_timeout, self._cluster)

    async def run(self, work: Callable[[Machine], Awaitable[T]]) -> T:
        for _ in range(_NODES_TRIED):
            taken: Future[NodeClient] = Future()
            holding = asyncio.run_coroutine_threadsafe(self._hold(taken), self._connection.loop)
            try:
                node = await asyncio.wrap_future(taken)
                running = asyncio.ensure_future(work(RemoteMachine(node, node.gateway_url)))
                with suppress(Exception):
                    await running
                # A dying machine can make an agent seem to crash, so nothing counts unless it is still there.
                if await node.is_there():
                    return running.result()
                cause = node.link.lost
                message = f"The Dask worker {node.address} was lost. Its trials were started again."
                fix = "If this happens often, see that worker's log for the cause."
                self._report(Finding("cluster-worker-lost", "note", message, fix))
            except MachineLost as error:
                cause = str(error)
            finally:
                holding.cancel()
        raise Outage(f"{cause} ({_NODES_TRIED} workers were tried)")

    async def _hold(self, taken: Future[NodeClient]) -> None:
        try:
            async with self._connection.lease() as address:
                taken.set_result(await self._node(address))
                await asyncio.Future()
        except Exception as error:
            if not taken.done():
                taken.set_exception(error)

    async def _node(self, address: str) -> NodeClient:
        async with self._opening.setdefault(address, asyncio.Lock()):
            if address not in self._nodes or self._nodes[address].link.lost:
                node = NodeClient(self._connection, address, self._pass_to_gateway)
                await node.open(self._project)
                self._nodes[address] = node
            return self._nodes[address]

    def _on_any_node(self, action: Callable[[NodeClient], Coroutine[Any, Any, T]]) -> T:
        """Runs `action` without a lease. Its caller blocks the running trials, which may hold every lease."""

        async def first_to_answer() -> T:
            tried: list[str] = []
            while True:
                workers = await self._connection.workers()
                tried.append(min(workers, key=lambda address: (tried.count(address), address not in self._nodes)))
                try:
                    return await action(await self._node(tried[-1]))
                except MachineLost:
                    if len(tried) == _NODES_TRIED:
                        raise

        try:
            return self._connection.wait(first_to_answer())
        except Outage as error:
            raise AgentevalError(f"Cannot use the cluster: {error}") from None

    async def _pass_to_gateway(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> AsyncGenerator[Any, None]:
        if self._gateway.url is None:
            raise Unreachable
        async for part in fetch(self._to_gateway, method, self._gateway.url + path, headers, body):
            yield part

    async def close(self) -> None:
        async def leave() -> None:
            leaving = asyncio.gather(*(m.link.ask("leave") for m in self._nodes.values()), return_exceptions=True)
            with suppress(TimeoutError):  # a node that is not told ends by itself
                await asyncio.wait_for(leaving, 1)
            await self._to_gateway.close()

        await self._connection.call(leave())
        self._connection.close()
        self._scratch.cleanup()
