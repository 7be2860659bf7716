"""Runs one turn of an agent, and reads its result whatever its shape."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import json
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from typing import Any

from .calling import declared, event_loop, finish
from .imports import Layout
from .toolbox import Toolbox

MAX_ANSWER_BYTES = 10_000_000


class AgentFailed(Exception):
    """The message says it all; a traceback would only show our own code."""


def describe_crash(error: BaseException, layout: Layout) -> dict[str, Any]:
    if isinstance(error, AgentFailed):
        return {"crash": str(error), "details": str(error), "exceptions": None}
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if layout.is_here(frame.filename) and not layout.is_installed(frame.filename)]
    where = f" ({os.path.relpath(own[-1].filename, layout.project)}:{own[-1].lineno})" if own else ""
    chain: list[BaseException] = [error]
    for link in chain:
        causes = [link.__cause__ or link.__context__, *getattr(link, "exceptions", ())]
        chain += [cause for cause in causes if isinstance(cause, BaseException) and cause not in chain]
    kinds = [kind for link in chain for kind in type(link).__mro__]
    details = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    return {
        "crash": f"{type(error).__name__}: {str(error)[:2000]}{where}",
        "details": details.replace(layout.project + os.sep, "")[-8000:],
        "exceptions": [name for kind in kinds for name in (kind.__name__, f"{kind.__module__}.{kind.__name__}")],
    }


def _field(record: Any, name: str, default: Any = None) -> Any:
    return record.get(name, default) if isinstance(record, dict) else getattr(record, name, default)


def _number(value: Any) -> float:
    return value if isinstance(value, (int, float)) else 0


def _read_result(result: Any) -> dict[str, Any]:
    if isinstance(result, str):
        result = {"output": result}
    if _field(result, "success") is False:
        raise AgentFailed(str(_field(result, "error") or "the agent reported success: false"))
    output = _field(result, "output", AgentFailed)
    if output is AgentFailed:
        raise AgentFailed(f"the agent returned {type(result).__name__}. Return text, or something with `output`.")
    if isinstance(output, str) and len(output) > MAX_ANSWER_BYTES:
        raise AgentFailed(f"the answer is larger than {MAX_ANSWER_BYTES // 1_000_000} MB")
    trajectory = _field(result, "trajectory")
    steps = trajectory if isinstance(trajectory, list) else _field(trajectory, "steps") or []
    return {
        "output": "" if output is None else output,
        "calls": [_read_step(step) for step in steps],
        "tokens": _number(_field(trajectory, "total_tokens")),
        "stopped": _field(result, "status") == "max_steps_reached",
    }


def _read_step(step: Any) -> dict[str, Any]:
    if not isinstance(_field(step, "name"), str):
        raise AgentFailed("a step of the agent's `trajectory` has no `name`. Give each step its tool's name.")
    status = _field(step, "status") or "success"
    return {
        "name": _field(step, "name"),
        "arguments": _field(step, "arguments") or {},
        "output": _field(step, "output"),
        "latency_ms": _number(_field(step, "latency_ms")),
        "status": str(getattr(status, "value", status)),
    }


class PythonAgent:
    def __init__(self, spec: dict[str, Any], layout: Layout) -> None:
        self._spec = spec
        self._layout = layout
        self._target: Any = None
        self._run: Any = None

    def start(self) -> dict[str, Any]:
        event_loop()
        name, _, attributes = self._spec["entry"].partition(":")
        if name.endswith(".py"):
            folder, file = os.path.split(os.path.join(self._layout.project, name))
            sys.path.insert(0, folder)
            name = file[: -len(".py")]
        self._target = module = importlib.import_module(name)
        file = os.path.realpath(module.__file__ or self._layout.project)
        if not self._layout.is_here(file):
            return {"elsewhere": file}
        for attribute in attributes.split("."):
            self._target = getattr(self._target, attribute)
        if not callable(getattr(self._target, "run", None if inspect.isclass(self._target) else self._target)):
            raise AgentFailed(f"{self._spec['entry']} is neither a function nor a class with a `run` method.")
        return {}

    def handle(self, turn: dict[str, Any]) -> dict[str, Any]:
        if not turn["history"]:
            # A new instance for each trial, or one trial's memory would leak into the next.
            agent = self._target() if inspect.isclass(self._target) else self._target
            self._run = getattr(agent, "run", agent)
        offered = {name: turn[name] for name in ("context", "history", "trial_id")}
        offered["tools"] = Toolbox(turn["tools_url"], turn["tools"])
        first = next(iter(inspect.signature(self._run).parameters.values()), None)
        if first and (first.name in offered or first.kind is first.KEYWORD_ONLY):
            return _read_result(finish(self._run(**declared(self._run, {**offered, "message": turn["message"]}))))
        return _read_result(finish(self._run(turn["message"], **declared(self._run, offered))))


class BuiltinAgent(PythonAgent):
    def start(self) -> dict[str, Any]:
        from .builtin import ToolLoop

        with open(self._spec["prompt"], "rb") as file:
            content = file.read()
        prompt = content.decode(json.detect_encoding(content)).replace("\r\n", "\n")
        self._target = ToolLoop(prompt, self._spec["model"], self._spec["max_steps"])
        return {}


class CommandAgent:
    def __init__(self, spec: dict[str, Any], layout: Layout) -> None:
        self._layout = layout
        self._command: list[str] = spec["command"]

    def start(self) -> dict[str, Any]:
        self._command = [self._redirected(word) for word in self._command]
        program = shutil.which(self._command[0])
        if program is None:
            raise AgentFailed(f"`{self._command[0]}` was not found, or is not executable")
        self._command[0] = self._redirected(program)
        return {}

    def _redirected(self, word: str) -> str:
        in_virtualenv = os.path.exists(os.path.join(os.path.dirname(word), "..", "pyvenv.cfg"))
        twin = self._layout.twin(word) if os.path.isabs(word) and not in_virtualenv else None
        return twin or word

    def handle(self, turn: dict[str, Any]) -> dict[str, Any]:
        # Files, not pipes: a child that the command leaves behind would hold a pipe open.
        with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
            given.write(json.dumps(turn).encode() + b"\n")
            given.seek(0)
            code = subprocess.call(self._command, stdin=given, stdout=out, stderr=errors)
            if code:
                errors.seek(max(0, errors.seek(0, os.SEEK_END) - 1000))
                tail = errors.read().decode(errors="replace").strip().replace(self._layout.project + os.sep, "")
                raise AgentFailed(f"the command exited with code {code}" + (f": {tail}" if tail else ""))
            if out.seek(0, os.SEEK_END) > MAX_ANSWER_BYTES:
                raise AgentFailed(f"the command printed more than {MAX_ANSWER_BYTES // 1_000_000} MB")
            out.seek(0)
            text = out.read().decode("utf-8-sig", errors="replace").strip()
        with contextlib.suppress(ValueError):
            result = json.loads(text)
            if isinstance(result, dict) and "output" in result:
                return _read_result(result)
        return _read_result(text)


ROLES: dict[str, Any] = {"python": PythonAgent, "builtin": BuiltinAgent, "command": CommandAgent}
