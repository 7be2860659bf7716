"""Detects the format of a log or a trace export from its content, and passes it to the right reader."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from agenteval.commands.importers import adk_evalsets, any_agent, chat_logs, jaeger, langfuse, langsmith, otlp
from agenteval.commands.importers.conversation import LoggedConversation, Skipped
from agenteval.commands.importers.spans import RawTrace, conversations
from agenteval.core.errors import AgentevalError, InputError, Problem
from agenteval.core.jsondata import Json, objects_in
from agenteval.suite.documents.parse import check_unfenced, decode

MAX_BYTES = 200_000_000
"""Bytes in a file"""
EXPECTED = (
    "Give chat logs, a trace export (OTLP, Tempo, Jaeger, Langfuse, LangSmith or any-agent), an ADK evalset "
    "or a promptfoo config."
)


class TraceFormat(Protocol):
    """A module that reads one tracer's exports. To add a format, list its module in `TRACE_FORMATS`."""

    def recognises(self, value: Json) -> bool: ...

    def traces(self, values: list[Json]) -> Iterator[RawTrace]: ...


TRACE_FORMATS: tuple[TraceFormat, ...] = (otlp, jaeger, langfuse, langsmith, any_agent)


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise AgentevalError(f"{path} is larger than {MAX_BYTES // 1_000_000} MB. Split it. Nothing was imported.")
    return decode(str(path), path.read_bytes())


def read_conversations(text: str, source: str) -> Iterator[LoggedConversation | Skipped]:
    check_unfenced(source, text)
    values, broken = _json_values(text, source)
    objects = [one for value in values for one in objects_in(value if isinstance(value, list) else [value])]
    known = next((one for one in TRACE_FORMATS if any(map(one.recognises, objects))), None)
    if broken and not known:
        raise InputError(broken[:1])
    yield from (Skipped(f"{source}:{problem.line}", "is not valid JSON") for problem in broken)
    if known is None:
        if any(map(adk_evalsets.recognises, objects)):
            yield from adk_evalsets.read(objects, source)
        else:
            yield from chat_logs.read(values, source)
        return
    if others := sum(not known.recognises(one) for one in objects):
        yield Skipped(source, f"holds objects that are not traces: {others} of {len(objects)}")
    yield from conversations(known.traces(list(filter(known.recognises, objects))), source)


def _json_values(text: str, source: str) -> tuple[list[Any], list[Problem]]:
    """The values in a JSON or JSON lines text, and a problem for each line that was skipped as broken.

    A broken line is skipped only if it lies between valid lines. At the end, it means that the file was cut off.
    """
    values: list[Any] = []
    broken: list[Problem] = []
    decoder = json.JSONDecoder()
    non_space = re.compile(r"\S")
    position, line = 0, 1
    is_json_lines = True
    while start := non_space.search(text, position):
        line += text.count("\n", position, start.start())
        position = start.start()
        # A decoding error counts the lines of all the text before it, which is slow if there are many errors. So after
        # the first, each line is decoded on its own.
        offset, rest = (position, text[position : _next_line(text, position)]) if broken else (0, text)
        try:
            value, end = decoder.raw_decode(rest, position - offset)
        except (json.JSONDecodeError, RecursionError) as error:
            if not values and start[0] not in "[{":
                raise AgentevalError(f"{source} is not in a known format. {EXPECTED} Nothing was imported.") from None
            is_a_line = bool(values) and is_json_lines
            fault = getattr(error, "msg", "nested too deep").removesuffix(" at").removesuffix(" starting")
            cause = f"not valid JSON: {fault}. Fix it or, if the file was cut, export it again. Nothing was imported."
            broken.append(Problem(source, line if is_a_line else getattr(error, "lineno", line), cause))
            position, line = _next_line(text, position), line + 1
            if not is_a_line or not non_space.search(text, position):
                raise InputError(broken[-1:]) from None
            continue
        values.append(value)
        newlines = text.count("\n", position, offset + end)
        position = offset + end
        line += newlines
        is_json_lines = is_json_lines and not newlines
    return values, broken


def _next_line(text: str, position: int) -> int:
    return text.find("\n", position) + 1 or len(text)
