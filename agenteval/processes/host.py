"""One version, ready to run: its checkout, interpreter and workers. Each is made when first needed."""

import asyncio
import json
import os
import shutil
import subprocess
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from agenteval.errors import AgentevalError
from agenteval.jsondata import digest
from agenteval.processes.version import (
    WORKER_DIR,
    Version,
    agent_environment,
    file_stamp,
    find_interpreter,
    folder_stamp,
    probe_interpreter,
    read_env_file,
)
from agenteval.processes.workers import Launcher, Message, Worker, WorkerDied
from agenteval.repo.checkout import Checkout, checkouts_dir
from agenteval.repo.tree import LeftOut


class CannotStart(Exception):
    """This version's code does not load, or its setup fails."""


class Host:
    def __init__(self, version: Version, salt: bytes, start_timeout: float) -> None:
        self.version = version
        self.repo = version.revision.tree.repo
        self.agent = version.config.agent
        self.env = agent_environment(self.repo, self.agent)
        self.uncovered_reads: dict[str, str | None] = {}  # files that the agent read and its fingerprint leaves out
        self.outside_files: dict[str, list[int] | None] = {}  # code and data that it used from outside git
        self._salt = salt
        self._start_timeout = start_timeout
        self._left_out = LeftOut(version.ignore)
        self._checkout: Checkout | None = None
        self._setup_failure: str | None = None
        self._preparing = threading.Lock()
        self._launchers: dict[tuple[str, ...], Launcher] = {}

    def checkout(self) -> Checkout:
        with self._preparing:
            if self._checkout is None:
                self._refuse_submodules()
                self._checkout = Checkout(self.version.revision.tree)
                try:
                    self._fill(self._checkout)
                except CannotStart as error:
                    self._setup_failure = str(error)
        if self._setup_failure:
            raise CannotStart(self._setup_failure)
        return self._checkout

    def _refuse_submodules(self) -> None:
        tree = self.version.revision.tree
        if names := [path for path in tree.submodules if path not in self._left_out and path not in self.agent.include]:
            raise AgentevalError(
                f"Submodules are not checked out: {', '.join(names)}. If the agent does not use them, list them under "
                "agent.ignore. To give both sides the working tree's copy, list them under agent.include."
            )

    def _fill(self, checkout: Checkout) -> None:
        def set_up() -> None:
            self._copy_included(checkout)
            inherited = {name: value for name, value in self._env_in(checkout).items() if name != "VIRTUAL_ENV"}
            done = subprocess.run(
                ["sh", "-c", self.agent.setup or ""],
                cwd=checkout.project,
                env=inherited,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            if done.returncode:
                output = done.stdout.decode(errors="replace").strip()[-1000:]
                raise CannotStart(f"agent.setup exited with code {done.returncode}: {output}")

        tree = self.version.revision.tree
        dependencies = (
            digest([self.agent.setup, tree.dependency_files, self._private_inputs]) if self.agent.setup else ""
        )
        checkout.fill(dependencies, tree.id, set_up if self.agent.setup else None)
        self._copy_included(checkout)

    def _copy_included(self, checkout: Checkout) -> None:
        def copy_unless_versioned(source: str | Path, target: str | Path) -> None:
            # Overwriting a file that git has would give both sides the working tree's version of it.
            if os.path.relpath(target, checkout.project) not in self._versioned_files:
                shutil.copy2(source, target)

        for name in self.agent.include:
            source, target = self.repo.project / name, checkout.project / name
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                skip = shutil.ignore_patterns(".git", "__pycache__")
                shutil.copytree(source, target, ignore=skip, copy_function=copy_unless_versioned, dirs_exist_ok=True)
            else:
                copy_unless_versioned(source, target)

    @cached_property
    def _versioned_files(self) -> set[str]:
        return set(self.version.revision.tree.paths)

    @cached_property
    def _private_inputs(self) -> str:
        for name in self.agent.include:
            if not (self.repo.project / name).exists():
                raise AgentevalError(f"agent.include: {name} is not in the working tree. Create it, or remove it.")
        names = sorted({*self.agent.env, *read_env_file(self.repo, self.agent), "PYTHONPATH"})
        included = [folder_stamp(self.repo.project / name) for name in self.agent.include]
        return digest([self._salt.hex(), {name: self.env.get(name) for name in names}, included])

    @cached_property
    def _working_trees(self) -> list[Path]:
        return self.repo.working_trees()

    @cached_property
    def interpreter(self) -> str:
        return find_interpreter(self.repo, self.agent, self.checkout().project if self.agent.setup else None)

    @cached_property
    def _probe(self) -> dict[str, Any]:
        return probe_interpreter(self.interpreter, self.env, self._working_trees)

    @cached_property
    def command(self) -> list[str]:
        """`agent.command`, where `.venv/bin/python` means the working tree's virtualenv unless setup makes one."""
        program, *arguments = self.agent.command or [""]
        local = self.repo.project / program
        if not self.agent.setup and (local.parent.parent / "pyvenv.cfg").exists():
            program = str(local)
        return [program, *arguments]

    @cached_property
    def machine(self) -> str:
        """A digest of all that is not in git and can change what this version does."""
        programs = [shutil.which(self.command[0], path=self._search_path()), *self.command[1:]]
        stamps = [file_stamp(word) for word in programs if word and os.path.isabs(word) and os.path.isfile(word)]
        return digest([self._private_inputs, self._probe, stamps])

    def _search_path(self) -> str:
        folder = Path(self.interpreter).parent
        return os.pathsep.join([str(folder), self.env.get("PATH", os.defpath)])

    def _env_in(self, checkout: Checkout) -> dict[str, str]:
        # The checkout lies inside the user's .git, which the agent's own git commands must not find.
        return self.env | {"PWD": str(checkout.project), "GIT_CEILING_DIRECTORIES": str(checkouts_dir(self.repo))}

    def _launcher(self, checkout: Checkout, interpreter: str, preload: Sequence[str]) -> Launcher:
        if (key := (interpreter, *preload)) not in self._launchers:
            layout = {
                "checkout": str(checkout.top),
                "project": str(checkout.project),
                "others": list(map(str, self._working_trees)),
                "checkouts": str(checkouts_dir(self.repo)),
            }
            env = self._env_in(checkout) | {"AGENTEVAL_LAYOUT": json.dumps(layout), "PATH": self._search_path()}
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(WORKER_DIR / "site"), env.get("PYTHONPATH")]))
            self._launchers[key] = Launcher(interpreter, checkout.project, env, preload)
        return self._launchers[key]

    async def start_worker(self, spec: Message, preload: Sequence[str] = (), interpreter: str | None = None) -> Worker:
        checkout = await asyncio.to_thread(self.checkout)
        launcher = self._launcher(checkout, interpreter or self.interpreter, preload)
        worker = await launcher.fork()
        try:
            async with asyncio.timeout(self._start_timeout):
                reply = await worker.ask({"env": {}, **spec, "installed_copies": self._probe["copies"]})
        except TimeoutError:
            raise CannotStart(f"it did not load within {self._start_timeout:g} s") from None
        except WorkerDied as error:
            raise CannotStart(f"{error} {launcher.output()}".strip()) from None
        if spec["role"] != "support":
            self.check_files(reply)
        if "crash" in reply:
            worker.close()
            raise CannotStart(reply["crash"])
        return worker

    def check_files(self, reply: Message) -> None:
        """Stop if the agent used another version's files, and note those that its fingerprint does not cover."""
        files, revision = reply["files"], self.version.revision
        shared = [self.repo.project / name for name in (*self.agent.include, self.agent.env_file) if name]
        foreign = [path for path in files["foreign"] if not any(map(Path(path).is_relative_to, shared))]
        if wrong := reply.get("elsewhere") or next(iter(foreign), None):
            raise AgentevalError(
                f"The agent at {revision.ref} used {wrong}, which is not in that version's checkout, so its results "
                "would not be its own.\nBuild paths from __file__, install the project with `pip install -e`, and "
                "keep the entry point in the repository."
            )
        self.uncovered_reads |= {path: revision.tree.stamp(path) for path in files["here"] if path in self._left_out}
        self.outside_files |= {path: file_stamp(path) for path in files["outside"]}

    def files_unchanged(self, uncovered: dict[str, str | None], outside: dict[str, Any]) -> bool:
        """Whether the files that a cached trial used, beyond its fingerprint, are as they were."""
        return all(self.version.revision.tree.stamp(path) == stamp for path, stamp in uncovered.items()) and all(
            file_stamp(path) == stamp for path, stamp in outside.items()
        )

    def close(self) -> None:
        for launcher in self._launchers.values():
            launcher.close()
        if self._checkout:
            self._checkout.close()
