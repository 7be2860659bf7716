"""An agent that is an exported JavaScript or TypeScript function. One Node process takes all turns of a trial."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import tempfile
from typing import Any

from . import observations
from .command import exited, in_checkout
from .isolation import CheckoutLayout
from .results import AgentFailed, WrongEntry, join_pieces, read_returned
from .suggestions import nearest, project_files

_RUNNER = os.path.join(os.path.dirname(__file__), "node.cjs")
_SOURCES = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".tsx")


class NodeAgent:
    """Starts node.cjs with the agent's function, and passes each turn to it."""

    def __init__(self, spec: dict[str, Any], layout: CheckoutLayout) -> None:
        self._layout = layout
        file, _, export = spec["entry"].rpartition(":")
        if not os.path.isfile(file):
            fix = nearest(file, project_files(layout, _SOURCES)) or "If it is built, build it in agent.setup."
            raise WrongEntry("node", f"there is no file `{file}`. {fix}")
        ours, theirs = socket.socketpair()
        self._channel = ours.makefile("rwb")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            command = [*in_checkout(spec["command"], layout, "node"), _RUNNER, str(theirs.fileno()), file, export]
            self._node = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stderr=self._log, pass_fds=[theirs.fileno()]
            )
        loaded = self._reply()
        if "crash" in loaded:
            raise AgentFailed(loaded["crash"])
        if "exports" in loaded:
            listed = ", ".join(f"`{name}`" for name in loaded["exports"][:8])
            fix = nearest(export, loaded["exports"]) or (f"It exports {listed}." if listed else "Export one.")
            raise WrongEntry("node", f"{file} exports no function `{export}`. {fix}")

    def handle(self, turn: dict[str, Any]) -> dict[str, Any]:
        with contextlib.suppress(ConnectionError):  # its reply will say how it ended
            self._channel.write(json.dumps(turn).encode() + b"\n")
            self._channel.flush()
        reply = self._reply()
        if "crash" in reply:
            return reply
        return read_returned(join_pieces(reply["pieces"]) if "pieces" in reply else reply.get("result"))

    def _reply(self) -> dict[str, Any]:
        line = b""
        with contextlib.suppress(ConnectionError):
            line = self._channel.readline()
        if not line.endswith(b"\n"):
            raise exited("Node", self._node.wait(), self._log, self._layout)
        reply: dict[str, Any] = json.loads(line)
        if "own_error" in reply:
            observations.observe(observations.OWN_ERROR, reply["own_error"])
            raise AgentFailed(reply["own_error"])
        if "wrong_entry" in reply:
            raise WrongEntry("node", reply["wrong_entry"])
        return reply
