"""Starting, asking and ending worker processes.

A launcher imports the slow libraries once and forks each worker, which then answers lines of JSON on a socket.
"""

import asyncio
import itertools
import json
import os
import socket
import struct
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from agenteval.core.observations import Observation
from agenteval.gateway.budget import Outage
from agenteval.runner.environments.homes import LauncherHome
from agenteval.worker.home import Plan
from agenteval.worker.leftovers import end_marked, new_mark

Message = dict[str, Any]
_CONTROL = struct.Struct("i")  # as in worker/launcher.py
_LARGEST_MESSAGE = 2**27
LOG_TAIL = 1000
END_TRIAL = {"end_trial": True}
SUPPORT_HANDLER = "support:SupportRunner"  # runs tasks/_support/; any other handler is an agent
# A port looks free until its server binds it. Given out twice, one side's server could answer for the other.
_recent_ports: deque[int] = deque(maxlen=1000)


@dataclass(frozen=True)
class Launch:
    """What to start for a version's agent. It is plain data, so that it can be sent to another machine."""

    handler: str  # the class in worker/ that takes its turns, as module:Class
    command: Sequence[str] = ()  # a program that the handler runs
    listens: bool = False  # that program is a server: it needs a port, and may die between trials
    logs_errors: bool = False  # the cause of a crash or a hang is in what the worker printed
    preload: Sequence[str] = ()  # libraries to import once, before the workers are forked
    if_imported_by: str | None = None  # preload only those that this module of the project imports
    in_our_interpreter: bool = False  # agenteval's own, not the project's


def free_port() -> int:
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _recent_ports:
            _recent_ports.append(port)
            return port


class WorkerDied(Exception):
    """The process exited before it answered."""


class OwnError(Outage):
    """agenteval's own code raised in a worker, or in a process below it. That says nothing about the agent."""


class Worker(Protocol):
    """A process that has loaded an agent, or the code in tasks/_support/, on this machine or another."""

    at_start: frozenset[Observation]  # what it observed while it loaded, which holds for each of its trials

    @property
    def alive(self) -> bool: ...

    async def ask(self, request: Message) -> Message:
        """Returns an envelope for `Host.open_reply`. Raises WorkerDied.

        If this is interrupted, the worker is ended, with its process group.
        """

    def output(self) -> str:
        """The end of what the worker and its children printed during the last request."""

    async def end_trial(self) -> frozenset[Observation]:
        """Follows each trial, also one in which the worker died. If it is alive after this, it can take another."""

    def close(self) -> None: ...


def with_output(worker: "Worker | ForkedWorker", cause: str) -> str:
    output = worker.output()
    return f"{cause.removesuffix('.')}. Its last output: {output}" if output else cause


class ForkedWorker:
    """The connection to one worker process on this machine, with the end of what it printed."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, log: int, kill: Callable[[], None]
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._log = log
        self._kill = kill
        self._tail = b""
        self._loop = asyncio.get_running_loop()
        self.alive = True
        os.set_blocking(log, False)
        self._loop.add_reader(log, self._read_log)

    def _read_log(self) -> None:
        with suppress(BlockingIOError):
            if chunk := os.read(self._log, 2**16):
                self._tail = (self._tail + chunk)[-LOG_TAIL:]
            else:
                self._loop.remove_reader(self._log)

    async def ask(self, request: Message) -> Message:
        self._tail = b""
        try:
            self._writer.write(json.dumps(request).encode() + b"\n")
            return dict(json.loads(await self._reader.readline()))
        except (ValueError, ConnectionError):
            cause = with_output(self, "the process exited")
            self.close()
            raise WorkerDied(cause) from None
        except BaseException:
            self.close()
            raise

    def output(self) -> str:
        if self.alive:
            self._read_log()
        return self._tail.decode(errors="replace").strip()

    def close(self) -> None:
        if self.alive:
            self.alive = False
            self._kill()
            self._writer.close()
            self._loop.remove_reader(self._log)
            os.close(self._log)


class Launcher:
    """The process that forks workers. Closing it ends them all."""

    def __init__(
        self, interpreter: str, folder: Path, env: Mapping[str, str], preload: Sequence[str], home: Plan
    ) -> None:
        self._home = LauncherHome(home)
        self._control, theirs = socket.socketpair()
        self._numbers = itertools.count(1)
        self._workers: dict[int, ForkedWorker] = {}
        self._mark = new_mark()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            start = "from _agenteval_worker.launcher import main; main()"
            self._process = subprocess.Popen(
                [interpreter, "-u", "-c", start, str(theirs.fileno()), self._mark, self._home.top, *preload],
                cwd=folder,
                env={**env, **self._home.variables, self._mark: "1"},
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    async def fork(self) -> ForkedWorker:
        number = next(self._numbers)
        ours, theirs = socket.socketpair()
        reader, writer = await asyncio.open_unix_connection(sock=ours, limit=_LARGEST_MESSAGE)
        log_out, log_in = os.pipe()
        with theirs, suppress(OSError):  # a dead launcher shows as a dead worker
            socket.send_fds(self._control, [_CONTROL.pack(number)], [theirs.fileno(), log_in])
        os.close(log_in)
        self._workers[number] = ForkedWorker(reader, writer, log_out, lambda: self._end(number))
        return self._workers[number]

    def _end(self, number: int) -> None:
        del self._workers[number]
        with suppress(OSError):
            self._control.sendall(_CONTROL.pack(-number))

    def wait_for_ended(self) -> None:
        """Blocks until the workers that were closed are gone."""
        with suppress(OSError):
            self._control.sendall(_CONTROL.pack(0))
            self._control.recv(_CONTROL.size)

    def output(self) -> str:
        if self._log.closed:
            return ""
        self._log.seek(0)
        return self._log.read()[-LOG_TAIL:].decode(errors="replace").strip()

    def close(self) -> None:
        self._control.close()  # first, so that it ends the workers all at once
        for worker in list(self._workers.values()):
            worker.close()
        # It may still be importing. `wait` with a timeout would poll, and so return up to 50 ms late.
        limit = threading.Timer(0.7, self._process.kill)
        limit.start()
        failed = self._process.wait()
        limit.cancel()
        if failed:
            end_marked(self._mark)
        self._home.close()
        self._log.close()
