"""With `--scheduler ADDRESS`, `AGENTEVAL_SCHEDULER` or Python's `scheduler=`, trials run on whichever Dask worker is
free.

- Workers run the agent, `setup`, tools and scorers, and make the requests, so `localhost` means the worker. The cache,
  caps, locks and verdict stay with the command. `run.concurrency` still bounds it all.
- Workers need git, and no shared disk. A version travels once to each, through the scheduler's memory, so keep large
  data on the workers. Each keeps five projects in Dask's `--local-directory`.
- The agent runs in the worker's Python, or in that of `agent.interpreter` or `setup`. Workers that differ in Python or
  packages are refused. Cached model calls are shared with local runs, but whole trials are not.
- Keys come from each worker's environment. Of your variables, only `agent.env` is sent, and addresses such as
  `OPENAI_BASE_URL` where the workers set none. An uncommitted `env_file` is not. A worker's key reaches a recorded host
  in a header or the URL, but not in the body.
- A lost worker's trials start again on another, up to three workers in all. With no worker or scheduler for 30 s
  (`DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT`), a command ends as `incomplete`, or exits 2 if it had not begun.
"""

import asyncio
import itertools
import posixpath
import tempfile
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError
from agenteval.core.findings import Finding
from agenteval.core.jsondata import digest
from agenteval.core.observations import Observation, Seen
from agenteval.gateway.addresses import URL_VARIABLES
from agenteval.gateway.budget import Outage
from agenteval.gateway.network import DirectNetwork, Unreachable
from agenteval.gateway.server import Gateway
from agenteval.runner.environments.cluster.connection import Connection, NodeClient
from agenteval.runner.environments.cluster.link import MachineLost
from agenteval.runner.environments.cluster.node import NodeFacts, VersionSpec
from agenteval.runner.environments.cluster.relay import fetch, is_key
from agenteval.runner.environments.host import Host, OwnPackages
from agenteval.runner.environments.machines import Machine, T
from agenteval.runner.environments.preparation import Preparation
from agenteval.runner.environments.workers import SUPPORT_HANDLER, Launch, Message, Worker
from agenteval.versions.repo.snapshot import ENV_FILES
from agenteval.versions.repo.transfer import TreeTransfer
from agenteval.versions.version import Version, read_env_file

_NODES_TRIED = 3
_host_numbers = itertools.count()


@dataclass(frozen=True)
class RemoteMachine:
    """One node of the cluster, while it is reserved for a piece of work."""

    network: NodeClient
    gateway_url: str | None

    async def start_worker(self, host: Host, spec: Message) -> Worker:
        assert isinstance(host, RemoteHost)  # as all are that Cluster.host makes
        return await host.start_worker_on(self.network, spec)


class Cluster:
    """The environment that runs trials on a Dask cluster, and retries them elsewhere if a node is lost."""

    def __init__(self, address: str, gateway: Gateway, project: str, report: Callable[[Finding], None]) -> None:
        """Workers keep versions under the name `project`, from one command to the next."""
        self._connection = Connection(address)
        self._gateway = gateway
        self._project = project
        self.report = cache(report)  # so that each finding is reported once
        self._scratch = tempfile.TemporaryDirectory(prefix="agenteval-")
        self.transfer = TreeTransfer.at(Path(self._scratch.name))
        self.transfer_lock = threading.Lock()
        self._to_gateway = DirectNetwork()
        self._nodes: dict[str, NodeClient] = {}
        self._opening: dict[str, asyncio.Lock] = {}

    def host(self, version: Version, launch: Launch, salt: bytes, start_timeout: float) -> Host:
        return RemoteHost(version, launch, salt, start_timeout, self)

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
                self.report(catalogue.CLUSTER_WORKER_LOST(message, fix))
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

    def on_any_node(self, action: Callable[[NodeClient], Coroutine[Any, Any, T]]) -> T:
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
            leaving = asyncio.gather(*(n.link.ask("leave") for n in self._nodes.values()), return_exceptions=True)
            with suppress(TimeoutError):  # a node that is not told ends by itself
                await asyncio.wait_for(leaving, 1)
            await self._to_gateway.close()

        await self._connection.call(leave())
        self._connection.close()
        self._scratch.cleanup()


class RemoteHost(Host):
    """A version that runs on the cluster, as the command sees it."""

    def __init__(self, version: Version, launch: Launch, salt: bytes, start_timeout: float, cluster: Cluster) -> None:
        super().__init__(version, launch, salt, start_timeout)
        self._number = next(_host_numbers)
        self._cluster = cluster
        self._env_file = posixpath.normpath(self.agent.env_file or "")
        self._preparing: dict[NodeClient, asyncio.Task[NodeFacts]] = {}
        self._first: tuple[str, NodeFacts] | None = None
        endpoints = (*version.config.models, version.config.scoring.judge)
        self._key_variables = [entry.api_key_env for entry in endpoints if entry and entry.api_key_env]
        own = (name for name in self.agent.variables if name in self.env)
        settings = (name for name in own if not is_key(name, self._key_variables))
        self._settings = {name: self.env[name] for name in settings}
        names, theirs = cluster.on_any_node(lambda node: node.link.ask("environment", self._key_variables))
        tree = version.revision.tree
        self._committed_env_file = self.agent.env_file if self._env_file in tree.paths else None
        committed = read_env_file(tree, self.agent) if self._committed_env_file else {}
        urls = {name: self.env[name] for name in URL_VARIABLES if name in self.env}
        self.env = committed | urls | theirs | self._settings
        if missing := sorted(read_env_file(tree, self.agent).keys() - {*names, *self.env}):
            message = f"{self.agent.env_file} stays on this machine, and the workers lack {', '.join(missing[:5])}."
            fix = "Set keys on the workers, and list other variables under agent.env."
            cluster.report(catalogue.CLUSTER_LACKS_VARIABLES(message, fix))
        sent = [name for name in self.agent.include if not self._is_env_file(name)]
        for name in sorted({*self.agent.include} - {*sent, self.agent.env_file}):
            message = f"{name} may hold keys, so it stays on this machine."
            cluster.report(catalogue.CLUSTER_FILE_NOT_SENT(message))
        config = version.config.model_copy(update={"agent": self.agent.model_copy(update={"include": sent})})
        self.preparation = Preparation(replace(version, config=config), self.env, salt)

    def _is_env_file(self, path: str) -> bool:
        return path == self._env_file or any(fnmatchcase(posixpath.basename(path), pattern) for pattern in ENV_FILES)

    @cached_property
    def _spec(self) -> VersionSpec:
        with self.preparation.portable_copy() as folder:
            tree = self._cluster.transfer.wrap(folder)
        return VersionSpec(
            ref=self.version.revision.ref,
            tree=tree,
            prefix=self.repo.prefix,
            agent=self.agent.model_copy(update={"include": [], "env_file": self._committed_env_file}),
            launch=self.launch,
            ignore=self.version.ignore,
            env=self._settings,
            key_variables=self._key_variables,
            start_timeout=self._start_timeout,
        )

    async def start_worker_on(self, node: NodeClient, spec: Message) -> "RemoteWorker":
        await node.connection.call(self._prepare_once(node))
        number, observed = await node.ask("start", self._number, spec)
        if spec["handler"] != SUPPORT_HANDLER:
            # Files are stamped again here: the node's tree has other ids, and it cannot tell a copy from a library.
            observed = self.observations_in(
                (one for one in observed if one.kind != Seen.IGNORED_FILE_READ), of_agent=True
            )
        return RemoteWorker(node, number, observed)

    async def _prepare_once(self, node: NodeClient) -> NodeFacts:
        """On the connection's loop. Raises CannotStart."""
        if node not in self._preparing:
            self._preparing[node] = asyncio.create_task(self._prepare(node))
        return await asyncio.shield(self._preparing[node])

    async def _prepare(self, node: NodeClient) -> NodeFacts:
        transfer = self._cluster.transfer
        sent = await asyncio.to_thread(self._wrapped)
        held = await node.link.ask("held")
        pack = None if sent.tree in held else await asyncio.to_thread(transfer.pack, sent.tree, held)
        await node.link.ask("receive", self._number, sent, pack)
        facts: NodeFacts = await node.link.ask("facts", self._number)
        if self._first is None:
            self._first = (node.address, facts)
        first, expected = self._first
        if difference := facts.difference_from(expected):
            raise AgentevalError(
                f"The Dask workers {first} and {node.address} differ in {difference}, so a trial's result would "
                "depend on where it ran. Start every worker from the same environment."
            )
        return facts

    def _wrapped(self) -> VersionSpec:
        with self._cluster.transfer_lock:
            return self._spec

    @cached_property
    def _facts(self) -> NodeFacts:
        return self._cluster.on_any_node(self._prepare_once)

    @cached_property
    def interpreter(self) -> str:
        return self._facts.interpreter

    @property
    def own_packages(self) -> OwnPackages:
        return self._facts.own_packages

    @cached_property
    def machine(self) -> str:
        private, facts = self.preparation.private_inputs, self._facts
        return digest(["cluster", private, facts.python, facts.installed, facts.rest])

    def warm_up(self) -> None:
        """Does nothing, since it is not yet known which nodes will be needed."""

    def _of_agent(self, one: Observation) -> list[Observation]:
        """A worker may have its own copy of the repository, installed editably. Its files end in tracked paths."""
        tracked = self.version.revision.tree.paths
        if one.kind is Seen.OUTSIDE_FILE_READ and any(tail in tracked for tail in _tails(one.subject)):
            one = one._replace(kind=Seen.OTHER_VERSION_READ)
        return super()._of_agent(one)

    def is_unchanged(self, one: Observation) -> bool:
        """What a worker holds outside the version cannot be seen from here."""
        return one.kind is not Seen.OUTSIDE_FILE_READ and super().is_unchanged(one)

    def close(self) -> None:
        for node in list(self._preparing):
            node.tell("release", self._number)


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(1, len(parts) - 1)]


@dataclass
class RemoteWorker:
    """The command's handle on a worker process that runs on a node."""

    node: NodeClient
    number: int
    at_start: frozenset[Observation]
    alive: bool = True
    _output: str = ""

    async def ask(self, request: Message) -> Message:
        try:
            reply, self._output = await self.node.ask("ask", self.number, request)
        except BaseException:
            self.close()
            raise
        return dict(reply)

    def output(self) -> str:
        return self._output

    async def end_trial(self) -> frozenset[Observation]:
        if not self.alive:
            # `close` sent this without waiting, so it may not have arrived yet.
            await self.node.ask("end", self.number)
        end, self.alive = await self.node.ask("end_trial", self.number)
        return frozenset(end)

    def close(self) -> None:
        if self.alive:
            self.alive = False
            self.node.tell("end", self.number)
