"""An agent that is a program, run once a turn."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import tempfile
from typing import Any

from .isolation import Layout
from .results import MAX_ANSWER_BYTES, AgentFailed, read_printed


def in_checkout(command: list[str], layout: Layout) -> list[str]:
    """The command with its program found, and with paths into the working tree moved to this checkout."""

    def redirected(word: str) -> str:
        in_virtualenv = os.path.exists(os.path.join(os.path.dirname(word), "..", "pyvenv.cfg"))
        twin = layout.twin(word) if os.path.isabs(word) and not in_virtualenv else None
        return twin or word

    name, *arguments = map(redirected, command)
    program = shutil.which(name)
    if program is None:
        raise AgentFailed(f"`{name}` was not found, or is not executable")
    return [redirected(program), *arguments]


class CommandAgent:
    def __init__(self, spec: dict[str, Any], layout: Layout) -> None:
        self._layout = layout
        self._command = in_checkout(spec["command"], layout)

    def handle(self, turn: dict[str, Any]) -> dict[str, Any]:
        # Files, not pipes: a child that the command leaves behind would hold a pipe open.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            given.write(json.dumps(turn).encode() + b"\n")
            given.seek(0)
            code = subprocess.call(self._command, stdin=given, stdout=out, stderr=errors)
            if code:
                errors.seek(max(0, errors.seek(0, os.SEEK_END) - 16_000))
                log = errors.read().decode(errors="replace").strip().replace(self._layout.project + os.sep, "")
                # Node prints the exception first, and then its stack and every property.
                cause = [*log.splitlines()[-1:], *re.findall(r"^[\w.]*(?:Error|Exception)\b.*", log, re.MULTILINE)][-1:]
                raise AgentFailed(": ".join([f"the command exited with code {code}", *cause])[:1000], log[-1000:])
            if out.seek(0, os.SEEK_END) > MAX_ANSWER_BYTES:
                raise AgentFailed(f"the command printed more than {MAX_ANSWER_BYTES // 1_000_000} MB")
            out.seek(0)
            return read_printed(out.read())
