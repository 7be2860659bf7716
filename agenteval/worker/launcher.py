"""Imports the slow libraries once, then forks a worker on request. It ends them all when its control socket closes."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import json
import os
import signal
import socket
import struct
import sys
import traceback
from typing import Any, Callable

from . import home, hook, workspace
from .forking import Footprint, fork_each_trial, held_paths
from .isolation import CheckoutLayout
from .leading_imports import leading_imports
from .leftovers import end_marked, new_mark
from .observations import OWN_ERROR, describe_own_error
from .placed_files import PlacedFiles
from .results import describe_crash, is_own_error
from .warm_up import warm_up_openai
from .watch import WorkerObserver

# A control message is one integer. n, with two descriptors, starts worker n, and -n ends it. 0 is echoed back, which
# shows that the earlier messages have been handled.
_CONTROL = struct.Struct("i")
_ENTRY_PREFIX = "entry:"  # among the libraries to preload, it marks the agent's module
# These read no address and no home folder at import, so workers can share them. They do read settings, and so are
# loaded only where the agent imports them before any code of its own has run.
_SHARED_IF_FIRST = (
    "langchain",
    "langchain_core",
    "langchain_openai",
    "langgraph",
    "openai",
    "pydantic",
    "typing_extensions",
)


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    mark = sys.argv[2]
    top = sys.argv[3]
    workspace.place_beside(top)
    _preload(sys.argv[4:])
    serve = _prepare(top)
    del sys.argv[1:]
    workers: dict[int, int] = {}
    try:
        while True:
            data, descriptors, _, _ = socket.recv_fds(control, _CONTROL.size, 2)
            if not data:
                return
            (number,) = _CONTROL.unpack(data)
            if number == 0:
                control.sendall(data)
                continue
            if number < 0:
                _end([workers.pop(-number)])
                continue
            pid = os.fork()
            if pid == 0:
                control.close()
                _become_worker(serve, *descriptors)
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)
            workers[number] = pid
            for descriptor in descriptors:
                os.close(descriptor)
    finally:
        _end(list(workers.values()))
        end_marked(mark)
        home.remove_all(top)
        os._exit(0)


def _prepare(top: str) -> Callable[[socket.socket], None]:
    """Returns what each worker runs. An error here is left for the workers to report, since only they can."""
    try:
        layout = CheckoutLayout()
        return functools.partial(_serve, layout, WorkerObserver(layout), top, home.read_plan(top))
    except Exception as error:
        return functools.partial(_report_own_error, error)


def _report_own_error(error: BaseException, channel: socket.socket) -> None:
    reply = {"observed": [(OWN_ERROR, describe_own_error(error), "")]}
    channel.sendall(json.dumps(reply).encode() + b"\n")
    while channel.recv(2**16):  # hanging up first would look like a crash
        pass


def _end(pids: list[int]) -> None:
    # A worker is reaped only here, so its id cannot have passed to another process.
    for pid in pids:
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        os.kill(pid, signal.SIGKILL)
    for pid in pids:
        os.waitpid(pid, 0)


def _become_worker(serve: Callable[[socket.socket], None], descriptor: int, log: int) -> None:
    channel = socket.socket(fileno=descriptor)
    try:
        os.setpgid(0, 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)
        channel.set_inheritable(False)
        serve(channel)
    except OSError:
        traceback.print_exc()  # the agent may have closed our files, or deleted its own folder
    except Exception as error:  # `_serve` catches those of the agent
        _report_own_error(error, channel)
    finally:
        os._exit(0)


def _plain(value: Any) -> Any:
    import dataclasses

    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _serve(layout: CheckoutLayout, observer: WorkerObserver, top: str, plan: home.Plan, channel: socket.socket) -> None:
    """The first request names the handler, whose constructor starts it. Those of each trial go to its `handle`."""
    requests = map(json.loads, channel.makefile("rb"))
    spec = next(requests)
    module, name = spec["handler"].split(":")  # imported on demand: a command needs neither asyncio nor HTTP
    handler_class = getattr(importlib.import_module(f".{module}", __package__), name)
    os.chdir(layout.project)  # a reset may have replaced the folder
    sys.path[:] = [layout.project, os.path.join(layout.project, "src"), *filter(None, sys.path)]
    mark = new_mark()
    os.environ.update({**spec["env"], mark: "1"})
    spec.update(mark=mark, launcher_folder=top)
    own_home = home.Home(top, plan)
    placed_files = PlacedFiles(own_home.top)
    observer.start(own_home)
    if "url" not in spec:  # a worker's requests to the agent's server are not the agent's own
        hook.connect()
    handler: Any = None

    def answer(action: Callable[..., dict[str, Any]], *args: Any) -> None:
        try:
            encoded = json.dumps(action(*args), default=_plain)
        except BaseException as error:
            observed = observer.report()  # before the traceback reads source files
            encoded = json.dumps(describe_crash(error, layout))
            if is_own_error(error):
                observed.append((OWN_ERROR, describe_own_error(error), ""))
        else:
            observed = observer.report()
        if '"crash":' in encoded:
            observed += observer.missed_in_home(home.paths_named_in(encoded, own_home.top))
        channel.sendall(f'{{"observed": {json.dumps(observed)}, "reply": {encoded}}}\n'.encode())

    def load() -> dict[str, Any]:
        nonlocal handler
        handler = handler_class(spec, layout)
        return {}

    def handle(request: dict[str, Any]) -> Any:
        if request.get("agent_home"):
            own_home.join(request["agent_home"])
        reply = handler.handle(request)
        placed_files.observe_use()
        return reply

    def serve_trial() -> bool:
        for request in requests:
            if "end_trial" in request:
                return True
            if "where_is_home" in request:
                answer(lambda: {"home": own_home.top})
            elif "held_paths" in request:
                answer(lambda: {"paths": held_paths()})
            elif "place_files" in request:
                answer(placed_files.place, request["place_files"])
            else:
                answer(handle, request)
        return False

    def trial_ended(reusable: bool) -> None:
        placed_files.remove()
        if not reusable:
            end_marked(mark)
            own_home.close()
        channel.sendall(json.dumps({"reusable": reusable}).encode() + b"\n")

    getattr(handler_class, "prepare", lambda: None)()
    before = Footprint() if spec["between_trials"] == "fork" else None
    with before.generators.watching_imports() if before else contextlib.nullcontext():
        answer(load)
    observer.agent_is_loaded()
    if handler and before and before.allows_forks():
        own_home.remember(for_reset=True)
        fork_each_trial(serve_trial, lambda: trial_ended(own_home.reset()), mark, before.generators)
    elif spec["between_trials"] == "keep":
        own_home.remember(for_reset=False)
        while handler and serve_trial():
            trial_ended(own_home.is_unchanged())  # files cannot be taken from a process that may be using them
    else:
        own_home.remember(for_reset=False)
        if handler and serve_trial():
            trial_ended(reusable=False)


def _preload(names: list[str]) -> None:
    """Does once what every worker would repeat. It must leave no thread or socket behind, since a fork follows."""
    gc.disable()  # all that is loaded here stays
    for name in names:
        with contextlib.suppress(Exception):  # the agent's own import will report it
            if name.startswith(_ENTRY_PREFIX):
                _preload_leading_imports(name[len(_ENTRY_PREFIX) :])
                continue
            module = importlib.import_module(name)
            if name == "openai":
                warm_up_openai(module)
    gc.freeze()
    gc.enable()


def _preload_leading_imports(entry: str) -> None:
    layout = CheckoutLayout()
    found = leading_imports(layout, script=entry) if entry.endswith(".py") else leading_imports(layout, module=entry)
    for one in found:
        if one.module.partition(".")[0] in _SHARED_IF_FIRST:
            one.run()
            if "openai" in sys.modules:
                warm_up_openai(sys.modules["openai"])
        elif not one.is_standard:
            return
