"""Running `agent.setup`. What it starts may serve the trials, and ends with the command."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from agenteval.worker import leftovers

_LOG_TAIL = 1000


class Setup:
    def __init__(self) -> None:
        self._mark = leftovers.new_mark()
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", leftovers.__file__, self._mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def run(self, command: str, folder: Path, env: Mapping[str, str]) -> str | None:
        """Returns why it failed, if it did. It stays in our process group, so it can ask for a password."""
        with tempfile.TemporaryFile() as log:  # a pipe would stay open for as long as a child of it lives
            code = subprocess.call(
                ["sh", "-c", command],
                cwd=folder,
                env={**env, self._mark: "1"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL))
            output = log.read().decode(errors="replace").strip()
        return f"agent.setup exited with code {code}: {output}" if code else None

    def close(self) -> None:
        self._watchdog.communicate()
