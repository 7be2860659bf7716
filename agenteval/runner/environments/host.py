"""One version, ready to run: its checkout, interpreter and workers. Each is made when first needed."""

import asyncio
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import digest
from agenteval.core.observations import Observation, Observations, Seen
from agenteval.runner.environments.checkout_lock import CheckoutLock
from agenteval.runner.environments.folders import PlacedWorker, WorkFolder, WorkFolders
from agenteval.runner.environments.homes import plan_home, stamps_of_copied
from agenteval.runner.environments.preparation import CannotStart as CannotStart
from agenteval.runner.environments.preparation import Preparation, cannot_start
from agenteval.runner.environments.variables import Variables
from agenteval.runner.environments.workers import (
    SUPPORT_HANDLER,
    Launch,
    Launcher,
    Message,
    OwnError,
    WorkerDied,
    free_port,
    with_output,
)
from agenteval.suite.library.sources import SUPPORT_DIR, TASKS_DIR, Sources
from agenteval.versions.repo.checkout import checkouts_dir
from agenteval.versions.version import (
    WORKER_DIR,
    Version,
    agent_environment,
    file_stamp,
    find_interpreter,
    probe_interpreter,
)


class OwnPackages(NamedTuple):
    """What `setup` installed in a checkout, which the two sides therefore do not share."""

    node_modules: bool
    virtualenv: bool
    setup_outputs: list[str]


class Host:
    """Starts one version's workers on this machine, and reads what they report."""

    def __init__(self, version: Version, launch: Launch, salt: bytes, start_timeout: float) -> None:
        self.version = version
        self.launch = launch
        self.repo = version.revision.tree.repo
        self.agent = version.config.agent
        self.env = agent_environment(version.revision.tree, self.agent)
        self.preparation = Preparation(version, self.env, salt)
        self.variables = Variables(self.env, salt)
        self.checkout_lock = CheckoutLock()
        self.times_imports = False  # whether a command must make its imports in each turn, so that they count as time
        self._start_timeout = start_timeout
        self._groups: dict[frozenset[Observation], frozenset[Observation]] = {}  # so that trials share equal ones
        self._listings: dict[str, str] = {}  # a digest of the paths in a folder
        self._folders = WorkFolders(self.preparation)

    @cached_property
    def _working_trees(self) -> list[Path]:
        return self.repo.working_trees()

    @cached_property
    def interpreter(self) -> str:
        checkout = self.preparation.checkout().project if self.agent.setup else None
        return find_interpreter(self.repo, self.agent, checkout)

    @property
    def own_packages(self) -> OwnPackages:
        setup_outputs = self.preparation.checkout().setup_outputs if self.agent.setup else []
        virtualenv = Path(self.interpreter).is_relative_to(checkouts_dir(self.repo))
        return OwnPackages(not self.preparation.links_node_modules, virtualenv, setup_outputs)

    @cached_property
    def _probing(self) -> Future[dict[str, Any]]:
        folders = [*self._working_trees, checkouts_dir(self.repo)]
        background = ThreadPoolExecutor(1)
        probing = background.submit(probe_interpreter, self.interpreter, self.env, folders)
        background.shutdown(wait=False)
        return probing

    @cached_property
    def _probe(self) -> dict[str, Any]:
        return self._probing.result()

    def look_ahead(self) -> None:
        """Start to ask the interpreter what it has installed. Any error is raised when that is needed."""
        if not self.agent.setup:
            with suppress(AgentevalError):
                self._probing  # noqa: B018

    @cached_property
    def command(self) -> list[str]:
        """The agent's program, where `.venv/bin/python` means the working tree's virtualenv unless setup makes one."""
        program, *arguments = self.launch.command or [""]
        local = self.repo.project / program
        if not self.agent.setup and (local.parent.parent / "pyvenv.cfg").exists():
            program = str(local)
        return [program, *arguments]

    @cached_property
    def machine(self) -> str:
        """A digest of all that is not in git and can change what this version does."""
        programs = [shutil.which(self.command[0], path=self._search_path()), *self.command[1:]]
        stamps = [file_stamp(word) for word in programs if word and os.path.isabs(word) and os.path.isfile(word)]
        prepared: list[object] = [self.preparation.private_inputs, self.preparation.node_modules.stamps()]
        prepared += stamps_of_copied(self.agent, self.env)
        return digest([prepared, self._probe["python"], self._probe["installed"], stamps])

    def _search_path(self) -> str:
        return os.pathsep.join([os.path.dirname(self.interpreter), self.env.get("PATH", os.defpath)])

    @cached_property
    def _preload(self) -> list[str]:
        if not self.agent.preload or sys.platform != "linux":
            return []
        if self.launch.if_imported_by is None:
            return list(self.launch.preload)
        imported = Sources(self.version.revision.tree).packages_imported(self.launch.if_imported_by)
        libraries = [name for name in self.launch.preload if name.partition(".")[0] in imported]
        return [*libraries, f"entry:{self.launch.if_imported_by}"]  # as worker/launcher.py reads it

    def _launcher(self, folder: WorkFolder, for_agent: bool) -> Launcher:
        interpreter = sys.executable if for_agent and self.launch.in_our_interpreter else self.interpreter
        preload = self._preload if for_agent else []
        key = (interpreter, *preload)
        if key not in folder.launchers:
            checkout = self.preparation.checkout()

            def moved(path: str) -> str:
                return path.replace(f"{checkout.top}/", f"{folder.top}/")

            layout = {
                "checkout": str(folder.top),
                "project": str(folder.project),
                "others": list(map(str, self._working_trees)),
                "checkouts": str(checkouts_dir(self.repo)),
                "copies": self._probe["copies"],
                "sources": self._probe["sources"],
            }
            env = self.preparation.environment(checkout)
            env |= self.preparation.children.variables(layout, self._probe, moved(self._search_path()))
            env["PWD"] = str(folder.project)
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(WORKER_DIR / "site"), env.get("PYTHONPATH")]))
            handler = f"_agenteval_worker.{self.launch.handler.partition(':')[0]}"
            home = plan_home(self.agent, env, checkout.downloads, checkout.setup_home if self.agent.setup else None)
            folder.launchers[key] = Launcher(moved(interpreter), folder.project, env, [handler, *preload], home)
        return folder.launchers[key]

    def warm_up(self) -> None:
        """Have the agent's libraries load in the background."""
        with suppress(CannotStart):
            if folder := self._folders.still_shared():
                self._launcher(folder, for_agent=True)

    def warm_up_early(self) -> None:
        """Warm up while the tasks are still being read. `setup` does not run yet, and any error is raised later."""
        if not self.agent.setup:
            with suppress(AgentevalError):
                self.preparation.private_inputs  # noqa: B018
                self.warm_up()

    async def start_worker(self, spec: Message) -> PlacedWorker:
        """`spec` has the `handler` and its arguments, and any `lease` of the checkout. Raises CannotStart."""
        while True:
            folder = await self._folders.take(spec.get("lease", 0))
            launcher = self._launcher(folder, for_agent=spec["handler"] != SUPPORT_HANDLER)
            worker = PlacedWorker(await launcher.fork(), folder, self._folders)
            try:
                await self._load(worker, launcher, spec)
            except OwnError:
                worker.close()
                raise
            except CannotStart:
                worker.close()
                if not self._folders.is_contaminated(folder):
                    raise
            if worker.alive and not self._folders.is_contaminated(folder):
                return worker
            worker.close()

    def _between_trials(self, for_agent: bool) -> str:
        """Whether a worker is kept as it is, forks for each trial, or ends."""
        if for_agent and self.agent.reuse:
            return "keep"
        if for_agent and self.launch.listens:  # a server is a process of its own, which a fork would not renew
            return "end"
        return "fork" if sys.platform == "linux" and (self.agent.preload or not for_agent) else "end"

    async def _load(self, worker: PlacedWorker, launcher: Launcher, spec: Message) -> None:
        for_agent = spec["handler"] != SUPPORT_HANDLER
        listens = for_agent and self.launch.listens
        port = free_port() if listens else None
        here: Message = {"command": self.command, "port": port, "between_trials": self._between_trials(for_agent)}
        here["start_timeout"] = self._start_timeout
        here["preload"] = self.agent.preload and sys.platform == "linux"
        try:
            async with asyncio.timeout(self._start_timeout):
                envelope = await worker.ask({"env": {}, **here, **spec})
        except TimeoutError:
            awaited = "listen on ${PORT}" if listens else "load"
            raise CannotStart(with_output(worker, f"it did not {awaited} within {self._start_timeout:g} s")) from None
        except WorkerDied as error:
            raise cannot_start(f"{error} {launcher.output()}".strip()) from None
        worker.at_start = self.observations_in(envelope["observed"], of_agent=for_agent)
        reply = self._reply_in(envelope)
        if "crash" in reply:
            raised = (Observation(Seen.START_RAISED, name) for name in reply["exceptions"] or ())
            cause = with_output(worker, self.cause_of(reply)) if listens else self.cause_of(reply)
            raise cannot_start(cause, [*worker.at_start, *raised])
        if here["between_trials"] == "fork":
            worker.keep_after_writes()

    def cause_of(self, reply: Message) -> str:
        """The message of a worker's crash, with the config's line if the config is at fault."""
        place = f"{self.version.where(reply['config_key'])}: " if "config_key" in reply else ""
        return f"{place}{reply['crash']}"

    def open_reply(self, envelope: Message, seen: Observations, *, of_agent: bool) -> Message:
        """Returns a worker's reply, and adds what it observed to `seen`. Raises as `observations_in` does."""
        seen.include(self.observations_in(envelope["observed"], of_agent=of_agent))
        return self._reply_in(envelope)

    def _reply_in(self, envelope: Message) -> Message:
        reply: Message = envelope["reply"]
        if "elsewhere" in reply:
            raise self._outside_checkout_error(reply["elsewhere"])
        return reply

    def observations_in(self, reported: Iterable[Sequence[str]], *, of_agent: bool) -> frozenset[Observation]:
        """Reads what a worker reported.

        Raises OwnError for an exception in agenteval's code, and AgentevalError if the agent used another version.
        """
        found = [Observation(Seen(kind), subject, detail) for kind, subject, detail in reported]
        for one in found:
            if one.kind is Seen.OWN_ERROR:
                raise OwnError(f"agenteval has a bug, in the agent's process: {one.subject}. Please report it.")
        if of_agent:
            self.preparation.require_sound()
        read = self._of_agent if of_agent else _of_support_code
        group = frozenset(result for one in self.variables.with_digests(found) for result in read(one))
        return self._groups.setdefault(group, group)

    def _of_agent(self, one: Observation) -> list[Observation]:
        """Stamps each file that the fingerprint does not cover, so that a cached trial can be checked against it."""
        if one.kind is Seen.FILE_READ:
            return self.reading(one.subject)
        if one.kind is Seen.OUTSIDE_FILE_READ:
            return [one._replace(detail=str(file_stamp(one.subject)))]
        if one.kind is Seen.OTHER_VERSION_READ:
            shared = [self.repo.project / name for name in (*self.agent.include, self.agent.env_file) if name]
            if not any(map(Path(one.subject).is_relative_to, shared)):
                raise self._outside_checkout_error(one.subject)
            return []
        return [one]

    def reading(self, path: str) -> list[Observation]:
        """The observations to record when the agent reads this file of the project."""
        read = Observation(Seen.FILE_READ, path)
        if path not in self.preparation.left_out:
            return [read]
        return [read, Observation(Seen.IGNORED_FILE_READ, path, self._stamp(path))]

    def _stamp(self, path: str) -> str:
        """It also covers the names in the file's folder, since an agent that reads one document may read them all."""
        tree, folder = self.version.revision.tree, os.path.dirname(path)
        if folder and folder not in self._listings and not path.startswith(TASKS_DIR):
            self._listings[folder] = digest(sorted(other for other in tree.paths if other.startswith(f"{folder}/")))
        return f"{tree.stamp(path)}{self._listings.get(folder, '')}"

    def _outside_checkout_error(self, path: str) -> AgentevalError:
        """The error for an agent that used a file from outside its version's checkout."""
        return AgentevalError(
            f"The agent at {self.version.revision.ref} used {path}, which is not in that version's checkout, so its "
            "results would not be its own.\nBuild paths from the importing file's own, install the project with "
            "`pip install -e` or agent.setup, and keep the entry point in the repository."
        )

    def is_unchanged(self, one: Observation) -> bool:
        """Whether a file that a cached trial used, beyond its fingerprint, is as it was then."""
        if one.kind is Seen.IGNORED_FILE_READ:
            return self._stamp(one.subject) == one.detail
        return one.kind is not Seen.OUTSIDE_FILE_READ or str(file_stamp(one.subject)) == one.detail

    def close(self) -> None:
        self._folders.close()
        self.preparation.close()


def _of_support_code(one: Observation) -> list[Observation]:
    """Filters an observation of a tool, hook or scorer. Of the files it read, only the application's are kept."""
    if one.kind is Seen.FILE_READ:
        return [] if one.subject.startswith(SUPPORT_DIR) else [Observation(Seen.SUPPORT_FILE_READ, one.subject)]
    return [] if one.kind in (Seen.OUTSIDE_FILE_READ, Seen.OTHER_VERSION_READ) else [one]
