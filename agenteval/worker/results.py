"""Reads what an agent returned, printed or raised, whatever its shape."""

from __future__ import annotations

import contextlib
import json
import math
import os
import traceback
from collections.abc import Iterable
from typing import Any, Callable

from .isolation import CheckoutLayout

MAX_ANSWER_BYTES = 10_000_000
_OURS = os.path.join(os.path.dirname(__file__), "")
_PASS_CALLS_ON = ("call_user_code", "call_stat")  # a wrong argument there is the user's mistake
_PROGRAMMING_ERRORS = (AssertionError, AttributeError, IndexError, KeyError, NameError, TypeError, UnboundLocalError)
_FIELDS = {"output", "trajectory", "retrieved", "state", "success", "error", "status"}  # also in node.cjs
_MARKS_OF_DATA = ("model_dump", "__dataclass_fields__")


class AgentFailed(Exception):
    """A failure that is reported without a traceback, which would only show our own code."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class WrongEntry(AgentFailed):
    """The config's entry cannot work as it stands. `key` is the one under `agent`, whose line the host adds."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class OutsideCheckout(Exception):
    """The agent's entry point was imported from outside this version's checkout. The message is the file."""


def call_user_code(function: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    """An exception from this call is the user's, even where it is raised here, as for a wrong number of arguments."""
    return function(*args, **named)


def is_own_error(error: BaseException) -> bool:
    """Whether it, or what caused it, is a mistake in programming that was raised in this package."""
    causes = [error]
    while (cause := causes[-1].__cause__) and cause not in causes:
        causes.append(cause)
    for link in causes:
        codes = [frame.f_code for frame, _ in traceback.walk_tb(link.__traceback__)]
        raised_here = codes and codes[-1].co_filename.startswith(_OURS) and codes[-1].co_name not in _PASS_CALLS_ON
        if raised_here and type(link) in _PROGRAMMING_ERRORS:
            return True
    return False


def describe_crash(error: BaseException, layout: CheckoutLayout) -> dict[str, Any]:
    if isinstance(error, OutsideCheckout):
        return {"elsewhere": str(error)}
    if isinstance(error, WrongEntry):
        names = [type(error.__cause__).__name__] if error.__cause__ else []
        return {"crash": str(error), "details": "", "exceptions": names, "config_key": error.key}
    if isinstance(error, AgentFailed):
        return {"crash": str(error), "details": error.log, "exceptions": None}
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


def field_of(record: Any, name: str, default: Any = None) -> Any:
    return record.get(name, default) if isinstance(record, dict) else getattr(record, name, default)


def _number(value: Any) -> float:
    return value if isinstance(value, (int, float)) and math.isfinite(value) else 0


def read_result(result: Any) -> dict[str, Any]:
    """An agent returns text, yields it in pieces, or gives a dict or an object with these fields:

    | Field | Meaning |
    |---|---|
    | `output` | The answer. It is required. |
    | `trajectory` | The tool calls, in place of those in the model traffic: a list, or `steps` and `total_tokens`. |
    | `retrieved` | What it looked up, best first, as texts or `{id, text}`. |
    | `state` | A dict to lay over the task's `state`, for `expected` to check. |
    | `success`, `error` | `success: false` is a crash, which `error` describes. |
    | `status` | `max_steps_reached`, if it gave up at its own limit. |

    A tool call has a `name`, and may have `arguments`, `output`, `status` and `latency_ms`. With no `status`, its
    `output` decides. An empty list says that there were none. The classes `AgentResult`, `Trajectory`, `ToolCall` and
    `BaseAgent`, which `agenteval` exports, are optional.
    """
    if isinstance(result, str):
        result = {"output": result}
    if field_of(result, "success") is False:
        raise AgentFailed(str(field_of(result, "error") or "the agent reported success: false"))
    output = field_of(result, "output", AgentFailed)
    if output is AgentFailed:
        raise AgentFailed(f"the agent returned {type(result).__name__}. Return text, or data such as a dict.")
    if isinstance(output, str) and len(output) > MAX_ANSWER_BYTES:
        raise AgentFailed(f"the answer is larger than {MAX_ANSWER_BYTES // 1_000_000} MB")
    trajectory, state = field_of(result, "trajectory"), field_of(result, "state")
    steps = trajectory if isinstance(trajectory, list) else field_of(trajectory, "steps") or []
    return {
        "output": "" if output is None else output,
        "calls": [_read_step(step) for step in steps],
        "reports_calls": trajectory is not None and not _is_default(result, trajectory),
        "tokens": _number(field_of(trajectory, "total_tokens")),
        "stopped": field_of(result, "status") == "max_steps_reached",
        "retrieved": _read_retrieved(field_of(result, "retrieved")),
        "state": state if isinstance(state, dict) else None,  # an agent may use the name for a word, such as "done"
    }


def read_returned(result: Any) -> dict[str, Any]:
    """A function may also return data with no `output`, as a classifier or an extractor does: a dict, a list, a
    dataclass or a pydantic model. The answer is then that data as JSON, for `json` or a `label` with a `field` to
    check. For any other check, name the part that is the answer, as in `answer: reply.text` under `agent`.
    """
    is_data = isinstance(result, (dict, list)) or any(hasattr(result, mark) for mark in _MARKS_OF_DATA)
    if not is_data or field_of(result, "output", AgentFailed) is not AgentFailed:
        return read_result(result)
    # Not `state` or `status`, which in such data are likelier to be its own words.
    known = {name: field_of(result, name) for name in ("retrieved", "trajectory")}
    failed = field_of(result, "success") is False or field_of(result, "error")
    read = read_result({**known, "output": result, "success": not failed, "error": field_of(result, "error")})
    return {**read, "is_data": True}


def join_pieces(pieces: Iterable[Any]) -> dict[str, Any]:
    """The result of an agent that yields its answer. A piece is text, or a dict with some of a result's fields."""
    texts, fields, length = [], {}, 0
    for piece in pieces:
        if isinstance(piece, str):
            texts.append(piece)
            length += len(piece)
            if length > MAX_ANSWER_BYTES:
                break
        elif isinstance(piece, dict) and piece.keys() <= _FIELDS:
            fields.update(piece)
        elif piece is not None:  # as the last chunk of a model's stream has for its text
            kind = f"a dict with {', '.join(map(str, piece))}" if isinstance(piece, dict) else type(piece).__name__
            raise AgentFailed(f"the agent yielded {kind}. Yield the text of each piece.")
    return {"output": "".join(texts), **fields}


def _read_retrieved(given: Any) -> list[str] | None:
    """The agent's `retrieved` as texts, or None if the agent uses that name for something else, such as a count."""
    texts = [given] if isinstance(given, str) else given
    if not isinstance(texts, (list, tuple)):
        return None
    return [
        json.dumps(text, ensure_ascii=False, skipkeys=True, default=str) if isinstance(text, dict) else str(text)
        for text in texts
    ]


def _is_default(result: Any, trajectory: Any) -> bool:
    """An `AgentResult` that was given no trajectory still has an empty one, which says nothing about its calls."""
    declared = getattr(result, "__dataclass_fields__", {}).get("trajectory")
    default = getattr(declared, "default_factory", None)
    return callable(default) and bool(trajectory == default())


def _read_step(step: Any) -> dict[str, Any]:
    if not isinstance(field_of(step, "name"), str):
        raise AgentFailed("a step of the agent's `trajectory` has no `name`. Give each step its tool's name.")
    return {
        "name": field_of(step, "name"),
        "arguments": field_of(step, "arguments"),
        "output": field_of(step, "output"),
        "latency_ms": _number(field_of(step, "latency_ms")),
        "status": _read_status(step),
    }


def _read_status(step: Any) -> str | None:
    """None where the agent gave none. A dataclass's default says nothing about this call."""
    status, declared = field_of(step, "status"), getattr(step, "__dataclass_fields__", {}).get("status")
    if not status or (status == "success" and status is getattr(declared, "default", None)):
        return None
    word = str(getattr(status, "value", status))
    return "success" if word.lower() in ("success", "succeeded", "ok", "completed") else word


def read_printed(content: bytes) -> dict[str, Any]:
    """Text, or JSON with `output`."""
    text = content.decode("utf-8-sig", errors="replace").strip()
    with contextlib.suppress(ValueError):
        result = json.loads(text)
        if isinstance(result, dict) and "output" in result:
            return read_result(result)
    return read_result(text)
