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
from .leftovers import end_marked, new_mark
from .observations import OWN_ERROR, describe_own_error
from .placed_files import PlacedFiles
from .results import describe_crash, is_own_error
from .watch import WorkerObserver

# A control message is one integer. n, with two descriptors, starts worker n, and -n ends it. 0 is echoed back, which
# shows that the earlier messages have been handled.
_CONTROL = struct.Struct("i")
_REPLY = {"choices": [{"message": {"tool_calls": [{"type": "function", "function": {}}]}}], "usage": {}}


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
        return functools.partial(
            _serve, layout, WorkerObserver(layout), functools.partial(home.Home, top, home.read_plan(top))
        )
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


def _serve(
    layout: CheckoutLayout, observer: WorkerObserver, make_home: Callable[[], home.Home], channel: socket.socket
) -> None:
    """The first request names the handler, whose constructor starts it. Those of each trial go to its `handle`."""
    requests = map(json.loads, channel.makefile("rb"))
    spec = next(requests)
    module, name = spec["handler"].split(":")  # imported on demand: a command needs neither asyncio nor HTTP
    handler_class = getattr(importlib.import_module(f".{module}", __package__), name)
    os.chdir(layout.project)  # a reset may have replaced the folder
    sys.path[:] = [layout.project, os.path.join(layout.project, "src"), *filter(None, sys.path)]
    mark = new_mark()
    os.environ.update({**spec["env"], mark: "1"})
    own_home = make_home()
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
    answer(load)
    observer.agent_is_loaded()
    if handler and before and before.allows_forks():
        own_home.remember(for_reset=True)
        fork_each_trial(serve_trial, lambda: trial_ended(own_home.reset()), mark)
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
            module = importlib.import_module(name)
            if name == "openai":
                httpx = sys.modules[module.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0]]  # or httpx2
                _call_once(module, httpx)
                _read_certificates(httpx)
    gc.freeze()
    gc.enable()


def _call_once(openai: Any, httpx: Any) -> None:
    """Makes one call to a server in this process, since most of the OpenAI SDK loads only on its first call."""
    import asyncio

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await reader.readuntil(b"\r\n\r\n")
        body = json.dumps(_REPLY).encode()
        writer.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body) + body
        )
        with contextlib.closing(writer), contextlib.suppress(asyncio.CancelledError):  # which asyncio would log
            await reader.read()

    async def call() -> None:
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            plain = httpx.AsyncClient(verify=False, trust_env=False)
            async with openai.AsyncOpenAI(api_key="unused", base_url=url, http_client=plain, max_retries=0) as client:
                await client.chat.completions.create(model="", messages=[{"role": "user", "content": ""}], timeout=5)

    asyncio.run(call())


def _read_certificates(httpx: Any) -> None:
    """Gives each worker's first client a ready TLS context. Without it, the speed benchmark takes 12-15% more CPU."""
    import ssl

    def circumstances(*args: Any, **settings: Any) -> Any:
        return args, settings, ssl.SSLContext, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")

    transports = httpx._transports.default
    create, usual = transports.create_ssl_context, {"verify": True, "cert": None, "trust_env": True}
    ready, made_in = create(**usual), circumstances(**usual)

    def first_time(*args: Any, **settings: Any) -> Any:
        transports.create_ssl_context = create
        return ready if circumstances(*args, **settings) == made_in else create(*args, **settings)

    transports.create_ssl_context = first_time
