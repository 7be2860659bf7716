"""An agent that is a Python function or class, and how a user's function is called, sync or async."""

from __future__ import annotations

import asyncio
import functools
import http.client
import importlib
import inspect
import json
import os
import selectors
import sys
from typing import Any, Callable
from urllib.parse import quote, urlsplit

from .isolation import Layout
from .results import AgentFailed, OutsideCheckout, read_result


class PythonAgent:
    @staticmethod
    def prepare() -> None:
        """Opens what is ours, so that it is not taken for something that the agent opened."""
        event_loop()

    def __init__(self, spec: dict[str, Any], layout: Layout) -> None:
        name, _, attributes = spec["entry"].partition(":")
        if name.endswith(".py"):
            folder, file = os.path.split(os.path.join(layout.project, name))
            sys.path.insert(0, folder)
            name = file[: -len(".py")]
        module = importlib.import_module(name)
        file = os.path.realpath(module.__file__ or layout.project)
        if not layout.is_here(file):
            raise OutsideCheckout(file)
        self._target: Any = functools.reduce(getattr, attributes.split("."), module)
        if not callable(getattr(self._target, "run", None if inspect.isclass(self._target) else self._target)):
            raise AgentFailed(f"{spec['entry']} is neither a function nor a class with a `run` method.")

    def handle(self, turn: dict[str, Any]) -> dict[str, Any]:
        if not turn["history"]:
            asyncio.set_event_loop(event_loop())  # a fork forgets it
            agent = self._target() if inspect.isclass(self._target) else self._target
            self._run: Any = getattr(agent, "run", agent)
        offered = {name: turn[name] for name in ("context", "history", "trial_id")}
        offered["tools"] = Toolbox(turn["tools_url"], turn["tools"])
        first = next(iter(inspect.signature(self._run).parameters.values()), None)
        by_name = first and (first.name in offered or first.kind is first.KEYWORD_ONLY)
        if by_name:
            offered["message"] = turn["message"]
        named = declared(self._run, offered)
        return read_result(finish(self._run(**named) if by_name else self._run(turn["message"], **named)))


class Toolbox:
    """The `tools` argument of a Python agent."""

    def __init__(self, url: str, schemas: list[dict[str, Any]]) -> None:
        self.url = url
        self.schemas = schemas  # for Chat Completions' `tools=`

    def call(self, name: str, arguments: dict[str, Any] | str | None = None) -> str:
        """Run a tool with a dict, or with the JSON that the model wrote. Returns the text of a tool message."""
        body = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
        address = urlsplit(self.url)
        connection = http.client.HTTPConnection(address.netloc)
        try:
            connection.request("POST", f"{address.path}/{quote(name, safe='')}", body.encode(errors="replace"))
            text = connection.getresponse().read().decode()
        finally:
            connection.close()
        result = json.loads(text)
        return result if isinstance(result, str) else text

    async def acall(self, name: str, arguments: dict[str, Any] | str | None = None) -> str:
        return await asyncio.to_thread(self.call, name, arguments)


@functools.lru_cache(maxsize=None)
def event_loop() -> asyncio.AbstractEventLoop:
    """One for the worker's life, because a module-level async client is bound to the loop that first used it."""
    # Forks would share the kernel's list of an epoll, and poll has none.
    loop = asyncio.SelectorEventLoop(selectors.PollSelector() if sys.platform == "linux" else None)
    asyncio.set_event_loop(loop)
    return loop


def loop_is_busy() -> bool:
    loop: Any = event_loop()
    return bool(asyncio.all_tasks(loop)) or not all(timer.cancelled() for timer in loop._scheduled)


def finish(result: Any) -> Any:
    return event_loop().run_until_complete(result) if inspect.isawaitable(result) else result


def declared(function: Callable[..., Any], offered: dict[str, Any]) -> dict[str, Any]:
    names = inspect.signature(function).parameters
    return {name: value for name, value in offered.items() if name in names}
