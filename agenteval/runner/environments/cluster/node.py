"""One command's part on one Dask worker: its versions, their processes, and the way in and out for HTTP."""

import asyncio
import itertools
import os
import shutil
import time
from collections.abc import AsyncGenerator, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from agenteval.core.jsondata import digest
from agenteval.core.observations import Observation
from agenteval.gateway.addresses import URL_VARIABLES
from agenteval.gateway.network import DirectNetwork, Settings
from agenteval.runner.environments.cluster.link import POLL_SECONDS, SILENCE_SECONDS, Link, protocol
from agenteval.runner.environments.cluster.relay import GatewayRelay, NodeKeys, fetch, is_key
from agenteval.runner.environments.folders import PlacedWorker
from agenteval.runner.environments.host import Host, OwnPackages
from agenteval.runner.environments.workers import Launch, Message
from agenteval.suite.config.agent import AgentConfig
from agenteval.suite.config.file import Config
from agenteval.suite.http_mapping import variables_in
from agenteval.versions.repo.revisions import Revision
from agenteval.versions.repo.transfer import TreeTransfer
from agenteval.versions.repo.tree import Tree
from agenteval.versions.version import Version, probe_interpreter

_KEPT_PROJECTS = 5
_nodes: dict[str, "RemoteNode"] = {}


async def open_node(dask_worker: Any, name: str, their_protocol: str, project: str) -> str | None:
    """Returns the gateway's address on this node, or None if the command runs another version of agenteval."""
    if their_protocol != protocol():
        return None
    dask_worker.handlers["agenteval"] = _exchange
    folder = Path(dask_worker.local_directory, "agenteval", project)
    if not _nodes:
        TreeTransfer.prune(folder.parent, _KEPT_PROJECTS)
    node = _nodes[name] = RemoteNode(name, TreeTransfer.at(folder))
    return await node.relay.open()


async def _exchange(node: str, frames: bytes | None) -> bytes:
    """A Dask handler. Without `frames`, it waits for those that go the other way."""
    if node not in _nodes:
        raise ConnectionError("it stopped waiting for this command")
    _nodes[node].last_heard = time.monotonic()
    if frames is None:
        return await _nodes[node].link.collect()
    _nodes[node].link.deliver(frames)
    return b""


@dataclass(frozen=True, kw_only=True)
class VersionSpec:
    """What a node needs, besides the files, to run a version."""

    ref: str
    tree: str  # its id in the TreeTransfer
    prefix: str
    agent: AgentConfig
    launch: Launch
    ignore: tuple[str, ...]
    env: dict[str, str]  # over the worker's own
    key_variables: list[str]
    start_timeout: float


@dataclass(frozen=True)
class NodeFacts:
    """What a version takes from its node. Nodes must agree on it."""

    interpreter: str
    own_packages: OwnPackages
    python: str
    installed: list[Any]
    rest: str  # a digest of the program, and of the variables in agent.env

    def difference_from(self, other: "NodeFacts") -> str:
        if self.python.split()[0] != other.python.split()[0]:
            return f"Python ({other.python.split()[0]} and {self.python.split()[0]})"
        # What `setup` installs may be a day newer on one worker, as it may be on one side of a diff.
        ours, theirs = ({name.rpartition(".")[0] for name, _ in facts.installed} for facts in (self, other))
        if ours != theirs and not self.own_packages.virtualenv:
            return f"packages ({', '.join(sorted(ours ^ theirs)[:4])})"
        return "the agent's program, or a variable in agent.env or headers" if self.rest != other.rest else ""


class NodeHost(Host):
    """A version on a node, made from the tree that the command sent."""

    def __init__(self, sent: VersionSpec, folder: Path) -> None:
        tree = Tree(TreeTransfer.at(folder, sent.prefix), sent.tree)
        version = Version(Revision(sent.ref, "", tree), Config(agent=sent.agent), sent.ignore)
        super().__init__(version, sent.launch, b"", sent.start_timeout)
        self.env |= sent.env
        self._key_variables = sent.key_variables

    @cached_property
    def _probe(self) -> dict[str, Any]:
        """The worker's image may hold the project too. Whatever folder that came from, it must not be imported."""
        probe = probe_interpreter(self.interpreter, self.env, [""])
        copies = [name for name in probe["copies"] if _holds_module(self.version.revision.tree.paths, name)]
        return probe | {"copies": copies, "sources": {}}

    def facts(self) -> NodeFacts:
        program = shutil.which(self.command[0], path=self._search_path())
        size = program and os.path.isabs(program) and os.path.getsize(program)  # its date differs between machines
        variables = {name: self.env.get(name) for name in self.agent.env if not is_key(name, self._key_variables)}
        # A key in a header identifies a user, so it must be the same on every node.
        variables |= {name: self.env.get(name) for name in variables_in(self.agent.headers)}
        python, installed = self._probe["python"], self._probe["installed"]
        return NodeFacts(self.interpreter, self.own_packages, python, installed, digest([size, variables]))


def _holds_module(paths: Iterable[str], name: str) -> bool:
    folder = name.replace(".", "/")
    return any(f"/{path}".endswith((f"/{folder}/__init__.py", f"/{folder}.py")) for path in paths)


class RemoteNode:
    """Serves one command's calls over a link. It closes itself when the command leaves or falls silent."""

    def __init__(self, name: str, transfer: TreeTransfer) -> None:
        self._keys = NodeKeys()
        self._hide = self._keys.secrets.hide
        handlers = (self.ping, self.environment, self.held, self.receive, self.facts, self.start, self.ask, self.fetch)
        named = {
            handler.__name__: handler for handler in (*handlers, self.end_trial, self.end, self.release, self.leave)
        }
        self.link = Link(named, self._hide)
        self.last_heard = time.monotonic()
        self.relay = GatewayRelay(self.link, self._keys)
        self._transfer = transfer
        self._network = DirectNetwork()
        self._hosts: dict[int, NodeHost] = {}
        self._workers: dict[int, PlacedWorker] = {}
        self._numbers = itertools.count()
        self._lifetime = asyncio.create_task(self._close_when_abandoned(name))

    async def _close_when_abandoned(self, name: str) -> None:
        try:
            while time.monotonic() < self.last_heard + SILENCE_SECONDS:
                await asyncio.sleep(POLL_SECONDS)
        finally:
            del _nodes[name]
            self.link.close("the command is gone")
            self._release_all()
            await self.relay.close()
            await self._network.close()

    def _release_all(self) -> None:
        while self._hosts:
            self._hosts.popitem()[1].close()

    async def ping(self) -> None:
        """An answer shows that the node is still there."""

    async def environment(self, key_variables: list[str]) -> tuple[list[str], dict[str, str]]:
        """The names of all its variables, with the values that the gateway needs and placeholders for keys."""
        shown = {name: os.environ[name] for name in (*URL_VARIABLES, "NO_PROXY", "no_proxy") if name in os.environ}
        return list(os.environ), shown | self._keys.learn(os.environ, key_variables)

    async def held(self) -> list[str]:
        return await asyncio.to_thread(self._transfer.held)

    async def receive(self, number: int, sent: VersionSpec, pack: bytes | None) -> None:
        if pack:
            await asyncio.to_thread(self._transfer.unpack, sent.tree, pack)
        self._hosts[number] = host = await asyncio.to_thread(NodeHost, sent, self._transfer.private_dir)
        self._keys.learn(host.env, sent.key_variables)

    async def facts(self, number: int) -> NodeFacts:
        return await asyncio.to_thread(self._hosts[number].facts)

    async def start(self, number: int, spec: Message) -> tuple[int, frozenset[Observation]]:
        host = self._hosts[number]
        worker = await host.start_worker(spec | {"env": self._keys.reveal(spec.get("env", {}))})
        self._workers[worker_number := next(self._numbers)] = worker
        return worker_number, worker.at_start

    async def ask(self, worker_number: int, request: Message) -> Any:
        worker = self._workers[worker_number]
        return self._hide([await worker.ask(request), worker.output()])

    async def fetch(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes, settings: Settings | None
    ) -> AsyncGenerator[Any, None]:
        hide, url = self._keys.secrets.hide_in_bytes, self._keys.reveal({"url": url})["url"]
        async for part in fetch(self._network, method, url, self._keys.reveal(headers), body, settings, hide):
            yield part

    async def end_trial(self, worker_number: int) -> tuple[frozenset[Observation], bool]:
        """Also says whether the worker is still alive."""
        worker = self._workers[worker_number]
        end = await worker.end_trial()
        if not worker.alive:
            del self._workers[worker_number]
        return end, worker.alive

    async def end(self, worker_number: int) -> None:
        if worker := self._workers.get(worker_number):
            worker.close()

    async def release(self, number: int) -> None:
        if host := self._hosts.pop(number, None):
            host.close()

    async def leave(self) -> None:
        self._release_all()
        self.last_heard = time.monotonic() - SILENCE_SECONDS + POLL_SECONDS
