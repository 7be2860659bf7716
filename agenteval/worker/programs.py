"""Starts the agent's program or server: as a fork that has its packages loaded where that is safe, or else anew.

fork_server.py is the other end. A launcher's workers share one fork server. Where the imports depend on something that
differs between workers, such as the home folder, a worker that runs many trials starts its own.

A program also starts anew in a workspace, behind a shell or `uv run`, with `preload: false`, and under
`gate.max_increase.latency`, so that imports count in the time of both sides. Forks share Python's hash seed and what a
package computed at import.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

from . import forking
from .isolation import CheckoutLayout

FORK_SERVER_VARIABLE = "AGENTEVAL_FORK_SERVER"  # as in site/sitecustomize.py
ACCEPTED, REFUSED = b"y", b"n"
_LONGEST_COMMAND = 100_000  # in bytes. Near the system's limit, only a real start shows whether it fits.


class ForkedProgram:
    """A program that a fork server started. It has the part of `subprocess.Popen` that workers use."""

    def __init__(self, line: socket.socket) -> None:
        self._line = line
        self.returncode: int | None = None

    def poll(self) -> int | None:
        with contextlib.suppress(BlockingIOError):
            self._read_code(socket.MSG_DONTWAIT)
        return self.returncode

    def wait(self) -> int:
        return self._read_code(0)

    def _read_code(self, flags: int) -> int:
        if self.returncode is None:
            self.returncode = int(self._line.recv(16, flags) or -signal.SIGKILL)
            self._line.close()
        return self.returncode


class Program:
    """A command line, which can be started many times with other arguments."""

    def __init__(self, command: list[str], spec: dict[str, Any], layout: CheckoutLayout) -> None:
        self._command = command
        self._mark = spec["mark"]
        self._folder = spec["launcher_folder"]
        self._fixed = _words_before_arguments(command, layout) if spec["preload"] else 0
        self._server: str | None = None  # the name of its socket

    def preload(self, env: dict[str, str], *, is_server: bool) -> None:
        """Finds or starts a fork server, and waits for its imports. A server is started only once by each worker."""
        if not self._fixed:
            return
        self._server = "fork-server"
        self._start_fork_server(env, is_server, owner=None)
        if not is_server and self._ask(self._command, env, [])[0] == REFUSED:
            self._server = f"fork-server-{self._mark[-16:]}"
            self._start_fork_server(env, is_server, owner=os.getpid())
            self._ask(self._command, env, [])

    def start(
        self, command: list[str], env: dict[str, str], streams: Sequence[int], folder: str | None = None
    ) -> ForkedProgram | subprocess.Popen[bytes]:
        """`streams` are the descriptors of its input, output and errors."""
        is_same = not folder and command[: self._fixed] == self._command[: self._fixed]
        if self._server and is_same and sum(len(os.fsencode(word)) for word in command) < _LONGEST_COMMAND:
            _, program = self._ask(command, env, streams)
            if program:
                forking.note_program_started()
                return program
        return subprocess.Popen(command, stdin=streams[0], stdout=streams[1], stderr=streams[2], env=env, cwd=folder)

    @contextlib.contextmanager
    def _address(self) -> Iterator[str]:
        """A socket's path may be only about 100 bytes long, so this one goes through a descriptor of its folder."""
        folder = os.open(self._folder, os.O_RDONLY)
        try:
            yield f"/proc/self/fd/{folder}/{self._server}"
        finally:
            os.close(folder)

    def _start_fork_server(self, env: dict[str, str], is_server: bool, owner: int | None) -> None:
        """Does nothing if another worker has started it. It lacks this worker's mark, so as to outlive a trial."""
        scratch = os.path.join(self._folder, str(self._server))
        with socket.socket(socket.AF_UNIX) as listener, open(f"{scratch}.start", "ab+") as file:
            try:
                with self._address() as address:
                    listener.bind(address)
            except OSError:
                return
            listener.listen(socket.SOMAXCONN)
            settings = {
                "listener": listener.fileno(),
                "scratch": scratch,
                "owner": owner,
                "mark": self._mark,
                "words": self._command[: self._fixed],
            }
            env = {name: value for name, value in env.items() if name != self._mark}
            env[FORK_SERVER_VARIABLE] = json.dumps(settings)
            # Python notes at its start whether each stream is a file or a pipe, so these are of the program's kind.
            streams: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), None if is_server else file)
            mark = os.environ.pop(self._mark)  # or spawning.py would hand it on
            try:
                subprocess.call(self._command, env=env, pass_fds=[listener.fileno()], **streams)
            finally:
                os.environ[self._mark] = mark

    def _ask(
        self, command: list[str], env: dict[str, str], streams: Sequence[int]
    ) -> tuple[bytes, ForkedProgram | None]:
        """With no streams, it only asks whether the program could start. A fork server that gave up has no answer."""
        request = {"arguments": command[self._fixed :], "env": env, "mark": self._mark, "group": os.getpgrp()}
        line, answer = socket.socket(socket.AF_UNIX), b""
        with contextlib.suppress(OSError), self._address() as address:
            line.connect(address)
            socket.send_fds(line, [b" "], streams)
            line.sendall(json.dumps(request).encode() + b"\n")
            answer = line.recv(1)
        if answer == ACCEPTED and streams:
            return answer, ForkedProgram(line)
        line.close()
        return answer, None


def _words_before_arguments(command: list[str], layout: CheckoutLayout) -> int:
    """How many words name a script or module for the project's Python to run. It is 0 for any other command."""
    folder, name = os.path.split(command[0])
    wrappers = os.path.join(layout.wrapper_venv, "bin")
    ours = (wrappers, os.path.dirname(layout.interpreter["executable"]), layout.interpreter["scripts"])
    if folder not in ours or not os.path.isfile(os.path.join(wrappers, name)):
        return 0
    if not os.path.islink(os.path.join(wrappers, name)):  # a console script
        return 1
    at = 1
    while command[at : at + 1] in (["-u"], ["-B"]):
        at += 1
    if re.fullmatch(r"-m [\w.]+", " ".join(command[at : at + 2])):
        return at + 2
    return at + 1 if re.fullmatch(r"[^-].*\.py", "".join(command[at : at + 1])) else 0
