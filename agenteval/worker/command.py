"""An agent that is a program, run once a turn."""

from __future__ import annotations

import errno
import json
import os
import re
import shutil
import tempfile
from typing import IO, Any

from . import workspace
from .isolation import CheckoutLayout
from .programs import Program
from .results import MAX_ANSWER_BYTES, AgentFailed, WrongEntry, read_printed

MESSAGE = "${MESSAGE}"
_NO_MORE_INPUT = re.compile(r"\bEOF(Error)?\b|\bAborted[.!]|not a (tty|terminal)", re.IGNORECASE)


def in_checkout(command: list[str], layout: CheckoutLayout, key: str) -> list[str]:
    """The command with its program found, and with paths into the working tree moved to this checkout."""

    def redirected(word: str) -> str:
        in_virtualenv = os.path.exists(os.path.join(os.path.dirname(word), "..", "pyvenv.cfg"))
        moved = layout.path_in_checkout(word) if os.path.isabs(word) and not in_virtualenv else None
        return moved or word

    name, *arguments = map(redirected, command)
    program = shutil.which(name)
    if program is None:
        raise WrongEntry(key, f"`{name}` was not found, or is not executable") from FileNotFoundError(name)
    return [redirected(program), *arguments]


def _end_of(output: IO[bytes], layout: CheckoutLayout) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - 16_000))
    return output.read().decode(errors="replace").strip().replace(layout.project + os.sep, "")


def _last_lines(text: str) -> str:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return " / ".join(lines[-3:])[-400:]


def exited(what: str, code: int, errors: IO[bytes], layout: CheckoutLayout, printed: str = "") -> AgentFailed:
    """`printed` is the end of its standard output, which is where a program asks a question."""
    log = _end_of(errors, layout)
    # Node prints the exception first, and then its stack and every property.
    exceptions = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", log, re.MULTILINE)
    cause = exceptions[-1][:500] if exceptions else _last_lines(log)
    message = f"{what} exited with code {code}" + (f": {cause}" if cause else "")
    wanted_input = _NO_MORE_INPUT.search(cause)
    if printed and (wanted_input or not exceptions):
        message = f'{message.rstrip(".")}. Its output ended with "{_last_lines(printed)}"'
    if wanted_input:
        message = f"{message.rstrip('.')}. If it asked a question, nobody can answer: give it a flag that skips that."
    return AgentFailed(message, log[-1000:])


def with_message(command: list[str], message: str) -> list[str]:
    """Puts the message in place of ${MESSAGE}.

    A space goes before a leading dash, so that no message is taken for an option. After `--` none is needed.
    """
    as_argument = f" {message}" if message.startswith("-") else message
    return [
        (message if "--" in command[:at] else as_argument) if word == MESSAGE else word
        for at, word in enumerate(command)
    ]


def seen_from(folder: str, command: list[str]) -> list[str]:
    """The command as it must be written to run in the workspace `folder`.

    The program, its script and the files that the workspace lacks are still those of the checkout.
    """

    def is_ours(at: int, word: str) -> bool:
        return os.path.isfile(word) and (at < 2 or not os.path.exists(os.path.join(folder, word)))

    return [os.path.abspath(word) if is_ours(at, word) else word for at, word in enumerate(command)]


class CommandAgent:
    """Runs the agent's program for each turn, and reads the answer from what it prints."""

    def __init__(self, spec: dict[str, Any], layout: CheckoutLayout) -> None:
        self._layout = layout
        self._command = in_checkout(spec["command"], layout, "command")
        # A dollar sign in a command line counts as a read of all variables, so the placeholder must not be in it.
        self._program = Program(with_message(self._command, "<message>"), spec, layout)
        self._program.preload(dict(os.environ), is_server=False)

    def handle(self, turn: dict[str, Any]) -> dict[str, Any]:
        folder = turn.get("workspace")
        workspace.enter(folder)
        words = seen_from(folder, self._command) if folder else self._command
        with tempfile.NamedTemporaryFile(suffix=".json") as given:
            given.write(json.dumps(turn).encode() + b"\n")
            given.seek(0)
            if MESSAGE not in words:
                return self._run(words, given, {}, folder)
            if "\0" in turn["message"]:
                raise AgentFailed(
                    f"the message has a NUL character, which no argument can. Leave out {MESSAGE}, and read stdin."
                )
            # Nothing on stdin, since many such programs add that to the prompt.
            command, env = with_message(words, turn["message"]), {"AGENTEVAL_TURN_FILE": given.name}
            unoffered = {tool["function"]["name"]: "not-offered" for tool in turn["tools"]}
            with open(os.devnull, "rb") as nothing:
                return {**self._run(command, nothing, env, folder), "task_tools": unoffered}

    def _run(self, command: list[str], given: IO[bytes], env: dict[str, str], folder: str | None) -> dict[str, Any]:
        env = {**os.environ, **env, **({"PWD": folder} if folder else {})}
        # Files, not pipes: a child that the command leaves behind would hold a pipe open.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            try:
                code = self._program.start(command, env, [given.fileno(), out.fileno(), errors.fileno()], folder).wait()
            except OSError as error:
                if error.errno != errno.E2BIG:
                    raise
                raise AgentFailed(
                    f"the message is too long for an argument. Leave out {MESSAGE}, and read stdin."
                ) from None
            if code:
                raise exited("the command", code, errors, self._layout, _end_of(out, self._layout))
            if out.seek(0, os.SEEK_END) > MAX_ANSWER_BYTES:
                raise AgentFailed(f"the command printed more than {MAX_ANSWER_BYTES // 1_000_000} MB")
            out.seek(0)
            return read_printed(out.read())
