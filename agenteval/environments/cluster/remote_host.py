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

from agenteval.environments.cluster.keys import is_key, key_variables
from agenteval.environments.cluster.machine import RemoteMachine
from agenteval.environments.cluster.node_host import Facts, Order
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
class Shipping:
    parcels: TreeTransfer
    on_any_machine: Callable[[Callable[[RemoteMachine], Coroutine[Any, Any, Any]]], Any]
    report: Callable[[Finding], None]
    wrapping: threading.Lock = field(default_factory=threading.Lock)


class RemoteHost(Host):
    def __init__(self, version: Version, launch: Launch, salt: bytes, start_timeout: float, shipping: Shipping) -> None:
        super().__init__(version, launch, salt, start_timeout)
        self.number = next(_numbers)
        self._shipping = shipping
        self._preparing: dict[RemoteMachine, asyncio.Task[Facts]] = {}
        self._first: tuple[str, Facts] | None = None
        self._key_variables = key_variables(version.config)
        settings = (name for name in self.agent.env if name in self.env and not is_key(name, self._key_variables))
        self._settings = {name: self.env[name] for name in settings}
        names, theirs = shipping.on_any_machine(lambda machine: machine.link.ask("environment", self._key_variables))
        tree = version.revision.tree
        committed = read_env_file(tree, self.agent) if self._has_committed_env_file else {}
        urls = {name: self.env[name] for name in URL_VARIABLES if name in self.env}
        self.env = committed | urls | theirs | self._settings
        if missing := sorted(read_env_file(tree, self.agent).keys() - {*names, *self.env}):
            message = f"{self.agent.env_file} stays on this machine, and the workers lack {', '.join(missing[:5])}."
            fix = "Set keys on the workers, and list other variables under agent.env."
            shipping.report(Finding("cluster-lacks-variables", "note", message, fix))
        sent = [name for name in self.agent.include if not self._is_env_file(name)]
        for name in sorted({*self.agent.include} - {*sent, self.agent.env_file}):
            message = f"{name} may hold keys, so it stays on this machine."
            shipping.report(Finding("cluster-file-not-sent", "note", message, "Set its variables on the workers."))
        config = version.config.model_copy(update={"agent": self.agent.model_copy(update={"include": sent})})
        self.preparation = Preparation(replace(version, config=config), self.env, salt)

    @property
    def _has_committed_env_file(self) -> bool:
        return posixpath.normpath(self.agent.env_file or "") in self.version.revision.tree.paths

    def _is_env_file(self, path: str) -> bool:
        named = path == posixpath.normpath(self.agent.env_file or "")
        return named or any(fnmatchcase(posixpath.basename(path), pattern) for pattern in ENV_FILES)

    @cached_property
    def _order(self) -> Order:
        with self.preparation.for_elsewhere() as folder:
            parcel = self._shipping.parcels.wrap(folder)
        env_file = self.agent.env_file if self._has_committed_env_file else None
        return Order(
            ref=self.version.revision.ref,
            tree=parcel,
            prefix=self.repo.prefix,
            agent=self.agent.model_copy(update={"include": [], "env_file": env_file}),
            launch=self.launch,
            ignore=self.version.ignore,
            env=self._settings,
            key_variables=self._key_variables,
            start_timeout=self._start_timeout,
        )

    async def prepare_on(self, machine: RemoteMachine) -> Facts:
        """On the connection's loop. Raises CannotStart."""
        if machine not in self._preparing:
            self._preparing[machine] = asyncio.create_task(self._prepare(machine))
        return await asyncio.shield(self._preparing[machine])

    async def _prepare(self, machine: RemoteMachine) -> Facts:
        parcels = self._shipping.parcels
        order = await asyncio.to_thread(self._wrapped)
        held = await machine.link.ask("held")
        pack = None if order.tree in held else await asyncio.to_thread(parcels.pack, order.tree, held)
        await machine.link.ask("receive", self.number, order, pack)
        facts: Facts = await machine.link.ask("facts", self.number)
        first, expected = self._first = self._first or (machine.address, facts)
        if difference := facts.difference_from(expected):
            raise AgentevalError(
                f"The Dask workers {first} and {machine.address} differ in {difference}, so a trial's result would "
                "depend on where it ran. Start every worker from the same environment."
            )
        return facts

    def _wrapped(self) -> Order:
        with self._shipping.wrapping:
            return self._order

    @cached_property
    def _facts(self) -> Facts:
        facts: Facts = self._shipping.on_any_machine(self.prepare_on)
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
        for machine in list(self._preparing):
            machine.tell("release", self.number)


def _tails(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(1, len(parts) - 1)]
