"""Finds the conversations in a log, and the turns in a conversation."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agenteval.documents.parse import decode
from agenteval.errors import AgentevalError, InputError, Problem
from agenteval.jsondata import decode_or_keep
from agenteval.wire.base import Body, text_of
from agenteval.wire.chat import ChatCompletions

MAX_LOG_BYTES = 200_000_000


def read_conversations(log: Path) -> Iterator[Body]:
    if log.stat().st_size > MAX_LOG_BYTES:
        raise AgentevalError(f"{log} is larger than {MAX_LOG_BYTES // 1_000_000} MB. Split it.")
    text, position, values = decode(str(log), log.read_bytes()), 0, []
    while start := re.compile(r"\S").search(text, position):  # JSON and JSONL alike
        try:
            value, position = json.JSONDecoder().raw_decode(text, start.start())
        except (json.JSONDecodeError, RecursionError) as error:
            fault = getattr(error, "msg", "nested too deep")
            cause = f"not valid JSON: {fault}. Mend or remove it; nothing was imported."
            raise InputError([Problem(str(log), getattr(error, "lineno", 1), cause)]) from None
        values.append(value)
    yield from _records(values)


def _records(value: Any) -> Iterator[Body]:
    if _is_messages(value):
        yield {"messages": value}
    elif isinstance(value, list):
        for item in value:
            yield from _records(item)
    elif isinstance(value, dict):
        messages: Any = next(filter(_is_messages, (value.get("messages"), *value.values())), [])
        lists = [] if messages else [child for child in value.values() if isinstance(child, list)]
        nested = [record for child in lists for record in _records(child) if record["messages"]]
        yield from nested or [{"messages": messages, "tools": value.get("tools")}]


def _is_messages(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) and "role" in item for item in value)


def turns_of(messages: list[Body]) -> list[Body]:
    """Each user message that got a reply, with the calls and the answer that followed."""
    groups: list[tuple[list[str], list[Body]]] = []
    for message in messages:
        if message["role"] == "user":
            if not groups or groups[-1][1]:
                groups.append(([], []))
            groups[-1][0].append(text_of(message.get("content")))
        elif groups and message["role"] in ("assistant", "tool", "function"):
            groups[-1][1].append(message)
    return [
        {
            "message": "\n\n".join(said).strip() or "(no text)",
            "calls": [
                [request.name, request.args, decode_or_keep(result)]
                for request, result in ChatCompletions().tool_results({"messages": replies})
                if isinstance(request.args, dict)
            ],
            "answer": next((text_of(m.get("content")) for m in reversed(replies) if m["role"] == "assistant"), ""),
        }
        for said, replies in groups
        if replies
    ]
