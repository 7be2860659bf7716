"""A version that runs on the cluster. Each worker receives it when it first needs it."""

import asyncio
import itertools
import posixpath
import threading
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from agenteval.environments.cluster.connection import NodeClient
from agenteval.environments.cluster.node import NodeFacts, VersionSpec
from agenteval.environments.cluster.relay import is_key, key_variables
from agenteval.environments.host import Host, OwnPackages
from agenteval.environments.preparation import Preparation
from agenteval.environments.version import Version, read_env_file
from agenteval.environments.workers import Launch, Message
from agenteval.errors import AgentevalError
from agenteval.findings import Finding
from agenteval.gateway.addresses import URL_VARIABLES
from agenteval.jsondata import digest
from agenteval.repo.snapshot import ENV_FILES
from agenteval.repo.transfer import TreeTransfer

_numbers = itertools.count()


@dataclass(frozen=True)
class ClusterAccess:
    """What the hosts of one cluster share."""

    transfer: TreeTransfer
    on_any_node: Callable[[Callable[[NodeClient], Coroutine[Any, Any, Any]]], Any]
    report: Callable[[Finding], None]
    wrapping: threading.Lock = field(default_factory=threading.Lock)


class RemoteHost(Host):
    def __init__(
        self, version: Version, launch: Launch, salt: bytes, start_timeout: float, cluster: ClusterAccess
    ) -> None:
        super().__init__(version, launch, salt, start_timeout)
        self.number = next(_numbers)
        self._cluster = cluster
        self._preparing: dict[NodeClient, asyncio.Task[NodeFacts]] = {}
        self._first: tuple[str, NodeFacts] | None = None
        self._key_variables = key_variables(version.config)
        settings = (name for name in self.agent.env if name in self.env and not is_key(name, self._key_variables))
        self._settings = {name: self.env[name] for name in settings}
        names, theirs = cluster.on_any_node(lambda node: node.link.ask("environment", self._key_variables))
        tree = version.revision.tree
        committed = read_env_file(tree, self.agent) if self._has_committed_env_file else {}
        urls = {name: self.env[name] for name in URL_VARIABLES if name in self.env}
        self.env = committed | urls | theirs | self._settings
        if missing := sorted(read_env_file(tree, self.agent).keys() - {*names, *self.env}):
            message = f"{self.agent.env_file} stays on this machine, and the workers lack {', '.join(missing[:5])}."
            fix = "Set keys on the workers, and list other variables under agent.env."
            cluster.report(Finding("cluster-lacks-variables", "note", message, fix))
        sent = [name for name in self.agent.include if not self._is_env_file(name)]
        for name in sorted({*self.agent.include} - {*sent, self.agent.env_file}):
            message = f"{name} may hold keys, so it stays on this machine."
            cluster.report(Finding("cluster-file-not-sent", "note", message, "Set its variables on the workers."))
        config = version.config.model_copy(update={"agent": self.agent.model_copy(update={"include": sent})})
        self.preparation = Preparation(replace(version, config=config), self.env, salt)

    @property
    def _has_committed_env_file(self) -> bool:
        return posixpath.normpath(self.agent.env_file or "") in self.version.revision.tree.paths

    def _is_env_file(self, path: str) -> bool:
        named = path == posixpath.normpath(self.agent.env_file or "")
        return named or any(fnmatchcase(posixpath.basename(path), pattern) for pattern in ENV_FILES)

    @cached_property
    def _spec(self) -> VersionSpec:
        with self.preparation.portable_copy() as folder:
            tree = self._cluster.transfer.wrap(folder)
        env_file = self.agent.env_file if self._has_committed_env_file else None
        return VersionSpec(
            ref=self.version.revision.ref,
            tree=tree,
            prefix=self.repo.prefix,
            agent=self.agent.model_copy(update={"include": [], "env_file": env_file}),
            launch=self.launch,
            ignore=self.version.ignore,
            env=self._settings,
            key_variables=self._key_variables,
            start_timeout=self._start_timeout,
        )

    async def start_worker_on(self, node: NodeClient, spec: Message) -> "RemoteWorker":
        await node.connection.call(self._prepare_once(node))
        number, files = await node.ask("start", self.number, spec)
        self.check_files({"files": files})
        return RemoteWorker(node, number)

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
        await node.link.ask("receive", self.number, sent, pack)
        facts: NodeFacts = await node.link.ask("facts", self.number)
        first, expected = self._first = self._first or (node.address, facts)
        if difference := facts.difference_from(expected):
            raise AgentevalError(
                f"The Dask workers {first} and {node.address} differ in {difference}, so a trial's result would "
                "depend on where it ran. Start every worker from the same environment."
            )
        return facts

    def _wrapped(self) -> VersionSpec:
        with self._cluster.wrapping:
            return self._spec

    @cached_property
    def _facts(self) -> NodeFacts:
        facts: NodeFacts = self._cluster.on_any_node(self._prepare_once)
        return facts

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
        """Which workers will be needed is not yet known."""

    def check_files(self, reply: Message) -> None:
        """A worker may have its own copy of the repository, installed editably. Its files end in tracked paths."""
        files, tree = reply["files"], self.version.revision.tree
        copies = [path for path in files["outside"] if any(tail in tree.paths for tail in _tails(path))]
        super().check_files(reply | {"files": files | {"foreign": [*files["foreign"], *copies]}})

    def files_unchanged(self, uncovered: dict[str, str | None], outside: dict[str, Any]) -> bool:
        """What a worker holds outside the version cannot be seen from here."""
        return not outside and super().files_unchanged(uncovered, outside)

    def close(self) -> None:
        for node in list(self._preparing):
            node.tell("release", self.number)


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(1, len(parts) - 1)]


@dataclass
class RemoteWorker:
    node: NodeClient
    number: int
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

    def close(self) -> None:
        if self.alive:
            self.alive = False
            self.node.tell("end", self.number)
