"""Imports the slow libraries once, then forks a worker on request. When agenteval goes, however it goes, so do they."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import struct
import sys
import traceback
from typing import Any

from .imports import Layout
from .results import describe_crash
from .watch import Watch

ORDER = struct.Struct("i")  # n, with two descriptors: start worker n. -n: end it.
_ROLES = {  # imported on demand: a command needs neither asyncio nor HTTP
    "python": (".agents", "PythonAgent"),
    "builtin": (".agents", "BuiltinAgent"),
    "command": (".command", "CommandAgent"),
    "url": (".server", "RemoteAgent"),
    "serve": (".server", "ServedAgent"),
    "support": (".support", "Support"),
}


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    _preload(sys.argv[2:])
    del sys.argv[1:]
    workers: dict[int, int] = {}
    try:
        while True:
            data, descriptors, _, _ = socket.recv_fds(control, ORDER.size, 2)
            if not data:
                return
            (number,) = ORDER.unpack(data)
            if number < 0:
                _end(workers.pop(-number))
                continue
            pid = os.fork()
            if pid == 0:
                control.close()
                _become_worker(*descriptors)
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)
            workers[number] = pid
            for descriptor in descriptors:
                os.close(descriptor)
    finally:
        for pid in workers.values():
            _end(pid)
        os._exit(0)


def _preload(names: list[str]) -> None:
    for name in names:
        with contextlib.suppress(Exception):  # the agent's own import will report it
            module = importlib.import_module(name)
            if name == "openai":
                _warm_up(module)
    gc.freeze()


def _warm_up(openai: Any) -> None:
    """Most of the SDK loads on its first call. One made in memory, with no thread or socket, serves every worker."""
    httpx = sys.modules[openai.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0]]  # httpx or httpx2
    reply = {"choices": [{"message": {"tool_calls": [{"type": "function", "function": {}}]}}], "usage": {}}
    in_memory = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json=reply)), trust_env=False)
    with openai.OpenAI(api_key="unused", base_url="http://unused.invalid", http_client=in_memory) as client:
        client.chat.completions.create(model="", messages=[{"role": "user", "content": ""}])
    for name in (httpx.__name__.replace("httpx", "httpcore"), "anyio._backends._asyncio", "concurrent.futures.thread"):
        importlib.import_module(name)


def _end(pid: int) -> None:
    # A worker is reaped only here, so its id cannot have passed to another process.
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def _become_worker(channel: int, log: int) -> None:
    try:
        os.setpgid(0, 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)
        os.set_inheritable(channel, False)
        _serve(socket.socket(fileno=channel))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _plain(value: Any) -> Any:
    import dataclasses

    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _serve(channel: socket.socket) -> None:
    layout = Layout.from_environment()
    requests = map(json.loads, channel.makefile("rb"))
    spec = next(requests)
    module, name = _ROLES[spec["role"]]
    role = getattr(importlib.import_module(module, __package__), name)(spec, layout)
    sys.path[:] = [layout.project, os.path.join(layout.project, "src"), *filter(None, sys.path)]
    os.environ.update(spec["env"])
    watch = Watch(layout)

    def reply(action: Any) -> bool:
        try:
            encoded = json.dumps({**action(), "files": watch.news()}, default=_plain)
            succeeded = True
        except BaseException as error:
            files = watch.news()  # before the traceback reads source files
            encoded = json.dumps({**describe_crash(error, layout), "files": files})
            succeeded = False
        channel.sendall(encoded.encode() + b"\n")
        return succeeded

    if reply(role.start):
        for request in requests:
            reply(lambda request=request: role.handle(request))
