"""Agents that run inside the worker: a Python function or class, and the built-in loop."""

from __future__ import annotations

import importlib
import inspect
import json
import os
import sys
from typing import Any

from .calling import event_loop, finish
from .imports import Layout
from .results import AgentFailed, read_result
from .toolbox import Toolbox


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
        parameters = inspect.signature(self._run).parameters
        first = next(iter(parameters.values()), None)
        by_name = first and (first.name in offered or first.kind is first.KEYWORD_ONLY)
        if by_name:
            offered["message"] = turn["message"]
        named = {name: value for name, value in offered.items() if name in parameters}
        return read_result(finish(self._run(**named) if by_name else self._run(turn["message"], **named)))


class BuiltinAgent(PythonAgent):
    def start(self) -> dict[str, Any]:
        from .builtin import ToolLoop

        with open(self._spec["prompt"], "rb") as file:
            content = file.read()
        prompt = content.decode(json.detect_encoding(content)).replace("\r\n", "\n")
        self._target = ToolLoop(prompt, self._spec["model"], self._spec["max_steps"])
        return {}
