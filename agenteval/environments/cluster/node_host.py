"""A version on a Dask worker, made from the parcel that the command sent."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from agenteval.config import AgentConfig, Config
from agenteval.environments.cluster.keys import is_key
from agenteval.environments.host import Host, OwnPackages
from agenteval.environments.version import Version, probe_interpreter
from agenteval.environments.workers import Launch
from agenteval.jsondata import digest
from agenteval.repo.revisions import Revision
from agenteval.repo.transfer import TreeTransfer
from agenteval.repo.tree import Tree


@dataclass(frozen=True, kw_only=True)
class Order:
    ref: str
    tree: str  # the parcel
    prefix: str
    agent: AgentConfig
    launch: Launch
    ignore: tuple[str, ...]
    env: dict[str, str]  # over the worker's own
    key_variables: list[str]
    start_timeout: float


@dataclass(frozen=True)
class Facts:
    interpreter: str
    own_packages: OwnPackages
    python: str
    installed: list[Any]
    rest: str  # a digest of the program, and of the variables in agent.env

    def difference_from(self, other: "Facts") -> str:
        if self.python.split()[0] != other.python.split()[0]:
            return f"Python ({other.python.split()[0]} and {self.python.split()[0]})"
        # What `setup` installs may be a day newer on one worker, as it may be on one side of a diff.
        ours, theirs = ({name.rpartition(".")[0] for name, _ in facts.installed} for facts in (self, other))
        if ours != theirs and not self.own_packages.virtualenv:
            return f"packages ({', '.join(sorted(ours ^ theirs)[:4])})"
        return "the agent's program, or a variable in agent.env" if self.rest != other.rest else ""


class NodeHost(Host):
    def __init__(self, order: Order, folder: Path) -> None:
        tree = Tree(TreeTransfer.at(folder, order.prefix), order.tree)
        version = Version(Revision(order.ref, "", tree), Config(agent=order.agent), order.ignore)
        super().__init__(version, order.launch, b"", order.start_timeout)
        self.env |= order.env
        self._key_variables = order.key_variables

    @cached_property
    def _probe(self) -> dict[str, Any]:
        """The worker's image may hold the project too. Whatever folder that came from, it must not stand in."""
        probe = probe_interpreter(self.interpreter, self.env, [""])
        copies = [name for name in probe["copies"] if _holds_module(self.version.revision.tree.paths, name)]
        return probe | {"copies": copies, "sources": {}}

    def facts(self) -> Facts:
        program = shutil.which(self.command[0], path=self._search_path())
        size = program and os.path.isabs(program) and os.path.getsize(program)  # its date differs between machines
        variables = {name: self.env.get(name) for name in self.agent.env if not is_key(name, self._key_variables)}
        return Facts(
            self.interpreter,
            self.own_packages,
            self._probe["python"],
            self._probe["installed"],
            digest([size, variables]),
        )


def _holds_module(paths: Iterable[str], name: str) -> bool:
    folder = name.replace(".", "/")
    return any(f"/{path}".endswith((f"/{folder}/__init__.py", f"/{folder}.py")) for path in paths)
