"""Tells a file's format from its content, and has the right reader read it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from agenteval.documents.parse import decode
from agenteval.errors import AgentevalError, InputError, Problem
from agenteval.importers import any_agent, chat_logs, jaeger, langfuse, otlp
from agenteval.importers.conversation import Conversation, Skipped
from agenteval.importers.messages import Json
from agenteval.importers.spans import RawTrace, conversations
from agenteval.wire.base import objects_in

MAX_BYTES = 200_000_000
EXPECTED = "Give chat logs, a trace export (OTLP, Tempo, Jaeger, Langfuse or any-agent) or a promptfoo config."


class TraceFormat(Protocol):
    def recognises(self, value: Json) -> bool: ...

    def traces(self, values: list[Json]) -> Iterator[RawTrace]: ...


TRACE_FORMATS: tuple[TraceFormat, ...] = (otlp, jaeger, langfuse, any_agent)


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise AgentevalError(f"{path} is larger than {MAX_BYTES // 1_000_000} MB. Split it.")
    return decode(str(path), path.read_bytes())


def read_conversations(text: str, source: str) -> Iterator[Conversation | Skipped]:
    values, broken = _json_values(text, source)
    objects = [one for value in values for one in objects_in(value if isinstance(value, list) else [value])]
    known = next((one for one in TRACE_FORMATS if any(map(one.recognises, objects))), None)
    if broken and not known:
        raise InputError(broken[:1])
    yield from (Skipped(f"{source}:{problem.line}", "is not valid JSON") for problem in broken)
    if known is None:
        yield from chat_logs.read(values, source)
        return
    if others := sum(not known.recognises(one) for one in objects):
        yield Skipped(source, f"has {others} object(s) that are no traces")
    yield from conversations(known.traces(list(filter(known.recognises, objects))), source)


def _json_values(text: str, source: str) -> tuple[list[Any], list[Problem]]:
    """JSON and JSON lines alike. A broken line is passed over only between whole ones: at the end, the file was cut."""
    values: list[Any] = []
    broken: list[Problem] = []
    position, line, decoder, word = 0, 1, json.JSONDecoder(), re.compile(r"\S")
    while start := word.search(text, position):
        line += text.count("\n", position, position := start.start())
        end = text.find("\n", position) + 1 or len(text)
        try:
            # One line at first, since an error counts the lines of all that comes before it.
            value, length = decoder.raw_decode(text[position:end] if values else text[position:])
        except (json.JSONDecodeError, RecursionError) as error:
            value, length = _spanning_lines(text, position) if values and not broken else (None, 0)
            if not length:
                cause = f"not valid JSON: {getattr(error, 'msg', 'nested too deep')}."
                advice = (
                    "If it was cut, export it again. Nothing was imported." if values or start[0] in "[{" else EXPECTED
                )
                broken.append(Problem(source, line + getattr(error, "lineno", 1) - 1, f"{cause} {advice}"))
                if not values or not word.search(text, end):
                    raise InputError(broken[-1:]) from None
                position, line = end, line + 1
                continue
        values.append(value)
        line += text.count("\n", position, position := position + length)
    return values, broken


def _spanning_lines(text: str, position: int) -> tuple[Any, int]:
    try:
        value, end = json.JSONDecoder().raw_decode(text, position)
    except (json.JSONDecodeError, RecursionError):
        return None, 0
    return value, end - position
