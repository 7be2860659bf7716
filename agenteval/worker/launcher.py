"""Imports the slow libraries once, then forks a worker on request. When agenteval goes, however it goes, so do they."""

from __future__ import annotations

import contextlib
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
from .leftovers import end_marked
from .preloading import preload
from .results import describe_crash
from .watch import Watch

ORDER = struct.Struct("i")  # n, with two descriptors: start worker n. -n: end it.


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    mark = sys.argv[2]
    preload(sys.argv[3:])
    layout = Layout.from_environment()
    watch = Watch(layout)
    del sys.argv[1:]
    workers: dict[int, int] = {}
    try:
        while True:
            data, descriptors, _, _ = socket.recv_fds(control, ORDER.size, 2)
            if not data:
                return
            (number,) = ORDER.unpack(data)
            if number < 0:
                _end([workers.pop(-number)])
                continue
            pid = os.fork()
            if pid == 0:
                control.close()
                _become_worker(layout, watch, *descriptors)
            with contextlib.suppress(OSError):
                os.setpgid(pid, pid)
            workers[number] = pid
            for descriptor in descriptors:
                os.close(descriptor)
    finally:
        _end(list(workers.values()))
        end_marked(mark)
        os._exit(0)


def _end(pids: list[int]) -> None:
    # A worker is reaped only here, so its id cannot have passed to another process.
    for pid in pids:
        with contextlib.suppress(OSError):
            os.killpg(pid, signal.SIGKILL)
        os.kill(pid, signal.SIGKILL)
    for pid in pids:
        os.waitpid(pid, 0)


def _become_worker(layout: Layout, watch: Watch, channel: int, log: int) -> None:
    try:
        os.setpgid(0, 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)
        os.set_inheritable(channel, False)
        _serve(layout, watch, socket.socket(fileno=channel))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _plain(value: Any) -> Any:
    import dataclasses

    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _serve(layout: Layout, watch: Watch, channel: socket.socket) -> None:
    requests = map(json.loads, channel.makefile("rb"))
    spec = next(requests)
    module, name = spec["handler"].split(":")  # imported on demand: a command needs neither asyncio nor HTTP
    handler = getattr(importlib.import_module(f".{module}", __package__), name)(spec, layout)
    sys.path[:] = [layout.project, os.path.join(layout.project, "src"), *filter(None, sys.path)]
    os.environ.update(spec["env"])
    watch.start()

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

    if reply(handler.start):
        for request in requests:
            reply(lambda request=request: handler.handle(request))
