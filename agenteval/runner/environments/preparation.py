"""Each version runs in a checkout, with what no commit holds: `include`, the output of `setup`, and node_modules.

`setup` runs once for each version. Its model calls are cached and counted, except on a cluster, and no `models` entry
applies to them. What it installed, and the caches of Cargo, Gradle and Next.js, are kept while the dependency files are
unchanged. It must install into the checkout: a plain `pip install` changes the environment that both sides share, so
the verdict stays `incomplete`. A branch that adds `setup` with new dependencies, or adds `serve` to a `url`, has it
applied to base too.

A `setup` that fails is tried once more in an empty checkout. If head's still fails, base's is run again from nothing.
If that works, head has regressed. If not, as when a package index is down, the verdict is `incomplete`.

An untracked `.env`, and an ignored `.python-version`, `.tool-versions`, `.nvmrc`, `.node-version` or `uv.toml`,
describe the machine. The nearest of each, from the top of the repository upwards, is linked above every checkout.
"""

import json
import os
import posixpath
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from agenteval.core.errors import AgentevalError, is_disk_full_message
from agenteval.core.jsondata import digest
from agenteval.core.observations import Observation, Observations, Seen, with_home_advice
from agenteval.runner.environments.children import Children, descendants
from agenteval.runner.environments.homes import plan_home, remove_unchanged_copies
from agenteval.runner.environments.setup_gateway import SetupGateway
from agenteval.runner.environments.workers import LOG_TAIL
from agenteval.suite.library.sources import SUPPORT_DIR
from agenteval.versions.repo.checkout import Checkout, checkouts_dir
from agenteval.versions.repo.revisions import WORKING_TREE
from agenteval.versions.repo.snapshot import ENV_FILES
from agenteval.versions.repo.tree import LeftOut, Tree
from agenteval.versions.repo.working_tree import has_uncommitted_edits
from agenteval.versions.version import Version, file_stamp, folder_stamp, read_env_file
from agenteval.worker import home, leftovers

_NODE_MODULES = "node_modules"
_WRITTEN_BY_AN_INSTALL = ("", ".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
# They would have `setup` install into the user's environment, which both sides share.
_SHARED_ENVIRONMENT = ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT")
# Tools look for these in parent folders. They describe the machine, not a version, unless git has them.
_FOUND_ABOVE = (".env", ".python-version", ".tool-versions", ".nvmrc", ".node-version", "uv.toml")


class CannotStart(Exception):
    """This version's code does not load, or its setup fails."""

    observed: frozenset[Observation] = frozenset()  # while it tried


class SetupOutage(CannotStart):
    """A model call of `setup` failed, through no fault of this version's."""


def cannot_start(cause: str, observed: Iterable[Observation] = ()) -> CannotStart | AgentevalError:
    """The error for a failed start. A full disk stops the command, since it says nothing about the version."""
    if is_disk_full_message(cause):
        return AgentevalError(f"The disk is full, so the agent cannot start: {cause}\nFree some space and run again.")
    observed = frozenset(observed)
    error = CannotStart(with_home_advice(cause, Observations([observed])))
    # Another program, such as a server or `setup`, tells of its exception only in what it printed.
    printed = (Observation(Seen.START_RAISED, name) for name in re.findall(r"\b[A-Z]\w+Error\b", cause))
    error.observed = frozenset([*observed, *printed])
    return error


class NodeModules:
    """The working tree's node_modules, linked into a checkout. The repository's own packages stay the checkout's."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._repo = tree.repo
        self._manifests = [
            path
            for path in tree.dependency_files
            if posixpath.basename(path) == "package.json" and _NODE_MODULES not in path.split("/")
        ]
        owners = {"", self._repo.prefix, *(self._repo.prefix + posixpath.dirname(path) for path in self._manifests)}
        places = sorted({posixpath.normpath(posixpath.join(owner, _NODE_MODULES)) for owner in owners})
        self._places = [place for place in places if (self._repo.top / place).is_dir()]

    def stamps(self) -> list[Any]:
        return [file_stamp(self._repo.top / place / name) for place in self._places for name in _WRITTEN_BY_AN_INSTALL]

    def link_into(self, top: Path) -> bool:
        """Links the packages into the checkout. False if there are none, or the checkout has installed its own."""
        made = [top / place for place in self._places if (top / place).exists()]
        if any(next(folder.glob("[!.]*"), None) for folder in made):
            return False
        # The folder holds only a build tool's cache. It is kept with the output of `setup`, so no link may go in it.
        if made:
            self.link_above(top)
        for place in self._places:
            if top / place not in made:
                self._link(self._repo.top / place, top / place, top)
        return bool(self._places)

    def link_above(self, top: Path) -> None:
        """Links the packages into the checkout's parent folder.

        A `setup` that only builds finds them there, and one that installs leaves them alone.
        """
        for place in dict.fromkeys((self._repo.prefix + _NODE_MODULES, _NODE_MODULES)):
            if place in self._places:
                self._link(self._repo.top / place, top.parent / _NODE_MODULES, top)

    def unlink_above(self, top: Path) -> None:
        shutil.rmtree(top.parent / _NODE_MODULES, ignore_errors=True)

    def _link(self, source: Path, target: Path, top: Path, scope: str = "") -> None:
        target.mkdir(parents=True, exist_ok=True)
        for entry in source.iterdir():
            if not scope and (entry.name.startswith("@") or entry.name == ".bin") and entry.is_dir():
                self._link(entry, target / entry.name, top, f"{entry.name}/")
            elif not entry.name.startswith("."):  # the rest are caches, which a run would write to
                with suppress(FileExistsError):
                    (target / entry.name).symlink_to(self._destination(entry, scope + entry.name, top))

    def _destination(self, entry: Path, name: str, top: Path) -> Path:
        if name in self._local_packages:  # some package managers copy these, where others link them
            return top / self._local_packages[name]
        real = entry.resolve()
        if real.is_relative_to(self._repo.top):
            inside = real.relative_to(self._repo.top)
            if _NODE_MODULES not in inside.parts:
                return top / inside
        return real

    @cached_property
    def _local_packages(self) -> dict[str, str]:
        found = {}
        for path, content in self._tree.read(self._manifests).items():
            with suppress(ValueError, AttributeError, TypeError):
                manifest = json.loads(content)
                for name, wanted in (manifest.get("dependencies", {}) | manifest.get("devDependencies", {})).items():
                    folder = posixpath.join(posixpath.dirname(path), wanted.removeprefix("file:"))
                    if wanted.startswith("file:") and posixpath.normpath(f"{folder}/package.json") in self._manifests:
                        found[name] = os.path.normpath(self._repo.prefix + folder)
        return found


class Setup:
    """Runs `agent.setup`. What that starts may serve the trials, so a watchdog ends it only with the command."""

    def __init__(self) -> None:
        self.timed_out = False
        self._mark = leftovers.new_mark()
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", leftovers.__file__, self._mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def run(self, command: str, folder: Path, env: Mapping[str, str], timeout: float) -> str | None:
        """Runs the command, and returns why it failed, if it did.

        It stays in our process group, so that it can ask for a password.
        """
        with tempfile.TemporaryFile() as log:  # a pipe would stay open for as long as a child of it lives
            shell = subprocess.Popen(
                ["sh", "-c", command],
                cwd=folder,
                env={**env, self._mark: "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            try:
                code = shell.wait(timeout)
                failure = f"exited with code {code}" if code else None
            except subprocess.TimeoutExpired:
                self.timed_out = True
                failure = f"did not finish within {timeout:g} s (agent.setup_timeout)"
            finally:
                if shell.returncode != 0:
                    self._end(shell)
            log.seek(max(0, log.seek(0, os.SEEK_END) - LOG_TAIL))
            output = log.read().decode(errors="replace").strip()
        return failure and ": ".join(filter(None, [f"agent.setup {failure}", output]))

    def has_service(self) -> bool:
        return bool(leftovers.marked(self._mark))

    def _end(self, shell: "subprocess.Popen[bytes]") -> None:
        if shell.returncode is None:
            for pid in (*descendants(shell.pid), shell.pid):
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            shell.wait()
        leftovers.end_marked(self._mark)

    def close(self) -> None:
        self._watchdog.communicate()


class Preparation:
    """Makes one version's checkout ready to run: its files, `agent.include`, `agent.setup` and node_modules."""

    def __init__(self, version: Version, env: Mapping[str, str], salt: bytes) -> None:
        self.left_out = LeftOut(version.ignore, version.revision.tree)
        self.links_node_modules = False
        self.children = Children()
        self.gateway: SetupGateway | None = None  # a cluster's worker has none
        self._revision = version.revision
        self._tree = version.revision.tree
        self._repo = self._tree.repo
        self._agent = version.config.agent
        self._env = env
        self._salt = salt
        # A copy of node_modules would hold the working tree's workspace packages. It is linked instead.
        self._included = [name for name in self._agent.include if Path(name).name != _NODE_MODULES]
        self._checkout: Checkout | None = None
        self._setup: Setup | None = None
        self._failure: Exception | None = None
        self._preparing = threading.Lock()

    def checkout(self) -> Checkout:
        with self._preparing:
            if self._checkout is None:
                self._checkout = Checkout(self._tree)
                try:
                    self._fill(self._checkout)
                # The error is kept, so that the next caller does not get a half-made checkout.
                except Exception as error:
                    self._failure = error
        self.require_sound()
        if self._failure:
            raise self._failure
        return self._checkout

    def require_sound(self) -> None:
        """Raises if the checkout was damaged, or if a child process may have run another version's code."""
        if self._checkout:
            self._checkout.require_intact()
        self.children.require_none_escaped()

    @property
    def met_outage(self) -> bool:
        return isinstance(self._failure, SetupOutage)

    def has_service(self) -> bool:
        """Whether a process that `setup` started is still running."""
        return self._setup is not None and self._setup.has_service()

    def refill(self) -> None:
        """Make the checkout as it first was, after an agent wrote in it. The next `checkout` raises any error."""
        checkout = self.checkout()
        with self._preparing:
            try:
                self._fill(checkout)
            except Exception as error:
                self._failure = error

    @contextmanager
    def portable_copy(self) -> Iterator[Path]:
        """A folder with the version's files and `include`, and nothing that was made for this machine."""
        with closing(Checkout(self._tree)) as checkout:
            checkout.fill(needed=self._is_needed)
            self._copy_included(checkout)
            yield checkout.top

    def environment(self, checkout: Checkout) -> dict[str, str]:
        # The agent's own git commands must not find a repository above, such as one of the user's dotfiles.
        return {**self._env, "PWD": str(checkout.project), "GIT_CEILING_DIRECTORIES": str(checkouts_dir(self._repo))}

    @cached_property
    def node_modules(self) -> NodeModules:
        return NodeModules(self._tree)

    @cached_property
    def private_inputs(self) -> str:
        """A digest of what the working tree and the environment add. Raises where they cannot be used."""
        for name in self._included:
            if not (self._repo.project / name).exists():
                raise AgentevalError(f"agent.include: {name} is not in the working tree. Create it, or remove it.")
        for name in filter(self._is_needed, self._tree.submodules if self._revision.ref == WORKING_TREE else ()):
            if has_uncommitted_edits(self._repo.project / name):
                raise AgentevalError(
                    f"The submodule {name} has uncommitted edits, which would go untested. Commit them inside it."
                )
        names = sorted({*self._agent.variables, *read_env_file(self._tree, self._agent), "PYTHONPATH"})
        included = [folder_stamp(self._repo.project / name) for name in self._included]
        return digest([self._salt.hex(), {name: self._env.get(name) for name in names}, included])

    def _is_needed(self, path: str) -> bool:
        if path in self._tree.submodules and path in self._included:
            return False
        return path not in self.left_out or path.startswith(SUPPORT_DIR)

    def _fill(self, checkout: Checkout) -> None:
        setup = self._agent.setup
        dependencies = digest([setup, self._tree.dependency_files, self.private_inputs]) if setup else ""
        set_up = partial(self._set_up, checkout) if setup else None
        version = self._tree.id + (self.gateway.addresses(self._env) if self.gateway else "")
        try:
            checkout.fill(dependencies, version, set_up, self._is_needed)
        except SetupOutage:
            raise
        except CannotStart:  # a package index may have been down, or what an earlier setup left may be in the way
            checkout.require_intact()
            checkout.fill(dependencies, version, set_up, self._is_needed)
        self._add_unversioned(checkout)
        self.links_node_modules = self.node_modules.link_into(checkout.top)

    def _set_up(self, checkout: Checkout) -> None:
        self._add_unversioned(checkout)
        self.node_modules.link_above(checkout.top)
        env = {name: value for name, value in self.environment(checkout).items() if name not in _SHARED_ENVIRONMENT}
        if self._setup:  # what an earlier run of it started
            self._setup.close()
        # It starts from a new home each time, or a prompt that it copied there once would outlast its version.
        plan = plan_home(self._agent, env, checkout.downloads)
        home.remove(str(checkout.setup_home))
        env |= home.furnish(str(checkout.setup_home), plan)
        if self.gateway:
            env |= self.gateway.begin(env)
            folders = {"checkout": str(checkout.top), "project": str(checkout.project)}
            env["AGENTEVAL_SETUP_FOLDERS"] = json.dumps(folders)  # for worker/document_paths.py
        self._setup = Setup()
        try:
            failure = self._setup.run(self._agent.setup or "", checkout.project, env, self._agent.setup_timeout)
        finally:
            self.node_modules.unlink_above(checkout.top)
            remove_unchanged_copies(checkout.setup_home, plan)
        if self.gateway and (outage := self.gateway.end(timed_out=self._setup.timed_out)):
            raise SetupOutage(f"agent.setup could not call its model: {outage}")
        if failure:
            named = home.paths_named_in(failure, str(checkout.setup_home))
            missed = filter(None, (home.left_in_real_home(path, str(checkout.setup_home), plan) for path in named))
            raise cannot_start(failure, [Observation(Seen.HOME_FILE_MISSED, path) for path in missed])

    def _add_unversioned(self, checkout: Checkout) -> None:
        self._copy_included(checkout)
        self.node_modules.unlink_above(checkout.top)
        for name in _FOUND_ABOVE:
            link = checkout.top.with_name(name)
            link.unlink(missing_ok=True)
            if source := self._untracked_above(name):
                link.symlink_to(source)

    def _untracked_above(self, name: str) -> Path | None:
        """The nearest file of this name that a program in the working tree would find, and that no version has."""
        in_a_snapshot = ["--cached"] if name in ENV_FILES else ["--cached", "--others", "--exclude-standard"]
        for folder in (self._repo.top, self._repo.common_dir.parent, *self._repo.top.parents):
            if (folder / name).is_file() and not self._repo.ask("-C", str(folder), "ls-files", *in_a_snapshot, name):
                return folder / name
        return None

    def _copy_included(self, checkout: Checkout) -> None:
        submodules = tuple(f"{path}/" for path in self._tree.submodules if self._is_needed(path))

        def copy_unless_versioned(source: str | Path, target: str | Path) -> None:
            # Overwriting a file that git has would give both sides the working tree's version of it.
            path = os.path.relpath(target, checkout.project)
            if path not in self._tree.paths and not (path.startswith(submodules) and os.path.exists(target)):
                shutil.copy2(source, target)

        for name in self._included:
            source, target = self._repo.project / name, checkout.project / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                skip = shutil.ignore_patterns(".git", "__pycache__")
                shutil.copytree(source, target, ignore=skip, copy_function=copy_unless_versioned, dirs_exist_ok=True)
            else:
                copy_unless_versioned(source, target)

    def close(self) -> None:
        self.children.close()
        if self._setup:
            self._setup.close()
            self._setup = None
        if self.gateway:
            self.gateway.close()
        if self._checkout:
            self._checkout.close()
