"""An agent that is a Python function, class or framework object, and how a user's function is called, sync or async."""

from __future__ import annotations

import asyncio
import functools
import inspect
import selectors
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any, Callable

from . import workspace
from .entry import advice_for, crew_file, import_entry
from .frameworks import framework_of
from .frameworks.llama_index import is_response, read_response
from .input_files import files_of
from .isolation import CheckoutLayout
from .results import WrongEntry, call_user_code, join_pieces, read_result, read_returned
from .toolbox import Toolbox


class PythonAgent:
    """Imports the agent that `agent.python` names, and calls it for each turn."""

    @staticmethod
    def prepare() -> None:
        """Opens the event loop before the agent loads, so that its files are not counted as the agent's."""
        event_loop()

    def __init__(self, spec: dict[str, Any], layout: CheckoutLayout) -> None:
        entry, self._trial = spec["entry"], None
        self._model = spec["model"]
        self._target: Any = _imported_agent(entry, layout) if ":" in entry else crew_file(entry, layout)
        self._framework = framework_of(self._target, layout)

    def handle(self, turn: dict[str, Any]) -> dict[str, Any]:
        if turn["trial_id"] != self._trial:
            self._trial = turn["trial_id"]
            workspace.enter(turn.get("workspace"))
            asyncio.set_event_loop(event_loop())  # a fork forgets it
            self._answer = self._begin(turn)
        return self._answer(turn)

    def _begin(self, first: dict[str, Any]) -> Callable[[dict[str, Any]], dict[str, Any]]:
        if not self._framework:
            agent: Any = call_user_code(self._target) if inspect.isclass(self._target) else self._target
            return functools.partial(_call, getattr(agent, "run", agent))
        conversation = self._framework(self._target, {**first, "model": self._model})
        return lambda turn: {
            **read_result(finish(conversation.reply(turn["message"], files_of(turn)))),
            "adds_to_traffic": True,  # a tool may run another agent, whose calls the framework does not list
            "task_tools": conversation.task_tools,
        }


def _imported_agent(entry: str, layout: CheckoutLayout) -> Any:
    """What `module:name` names or, if that is a function with no parameters, what it returns."""
    module, target = import_entry(entry, layout)
    said = f"`{entry}` is"
    is_function = inspect.isfunction(inspect.unwrap(target))  # also behind a decorator such as lru_cache
    if is_function and not inspect.signature(target).parameters:
        target, said = finish(target()), f"`{entry}` takes no message, and returns"
    if not framework_of(target, layout) and not _can_be_run(target):
        raise WrongEntry("python", f"{said} {advice_for(target, module, layout)}")
    return target


def _can_be_run(target: Any) -> bool:
    return callable(getattr(target, "run", None if inspect.isclass(target) else target))


def _call(run: Callable[..., Any], turn: dict[str, Any]) -> dict[str, Any]:
    offered = {name: turn[name] for name in ("context", "history", "trial_id")}
    offered["tools"] = Toolbox(turn["tools_url"], turn["tools"])
    parameters = inspect.signature(run).parameters
    parameter = parameters.get("workspace")
    if "workspace" in turn or (parameter and parameter.default is parameter.empty):
        offered["workspace"] = turn.get("workspace")
    offered.update(_files_for(parameters, turn))
    first = next(iter(parameters.values()), None)
    by_name = first and (first.name in offered or first.kind is first.KEYWORD_ONLY)
    if by_name:
        offered["message"] = turn["message"]
    by_position = [] if by_name else [turn["message"]]
    result = finish(call_user_code(run, *by_position, **declared(run, offered)))
    if isinstance(result, (Iterator, AsyncIterator)) and not hasattr(result, "output"):
        result = join_pieces(result if isinstance(result, Iterator) else finish(_collect(result)))
    return read_returned(read_response(result) if is_response(result) else result)


def _files_for(parameters: Mapping[str, inspect.Parameter], turn: dict[str, Any]) -> dict[str, list[str]]:
    """The argument `files`, for a function that takes it. Its own default stands where the turn has none."""
    paths = turn.get("files", [])
    is_the_message = next(iter(parameters), None) == "files" and "message" not in parameters
    if "files" in parameters and not is_the_message:
        return {"files": paths} if paths or parameters["files"].default is inspect.Parameter.empty else {}
    if paths:
        names = ", ".join(file.name for file in files_of(turn))
        fix = "Give it a parameter `files` after the message, which gets their paths."
        raise WrongEntry("python", f"the task has files ({names}), and the function does not take them. {fix}")
    return {}


async def _collect(pieces: AsyncIterator[Any]) -> list[Any]:
    """In one task, since a generator may hold a task group or a context variable across its pieces."""
    return [piece async for piece in pieces]


@functools.lru_cache(maxsize=None)
def event_loop() -> asyncio.AbstractEventLoop:
    """One for the worker's life, because a module-level async client is bound to the loop that first used it."""
    # Use poll, since forks would share one epoll instance in the kernel.
    loop = asyncio.SelectorEventLoop(selectors.PollSelector() if sys.platform == "linux" else None)
    asyncio.set_event_loop(loop)
    return loop


def finish(result: Any) -> Any:
    return event_loop().run_until_complete(result) if inspect.isawaitable(result) else result


def declared(function: Callable[..., Any], offered: dict[str, Any]) -> dict[str, Any]:
    names = inspect.signature(function).parameters
    return {name: value for name, value in offered.items() if name in names}
