"""What the gateway needs to know about a model API."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from agenteval.config import Model
from agenteval.trace.recorder import ToolRequest

Body = dict[str, Any]
_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")


class BadReply(Exception):
    """A 200 that holds no whole answer: an error object, HTML, or a stream that was cut."""


@dataclass(frozen=True)
class Reply:
    raw: Any
    text: str = ""
    tool_requests: list[ToolRequest] = field(default_factory=list)
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None


class Wire(Protocol):
    def override(self, body: Body, model: Model) -> Body:
        """The request with the `models` entry applied."""

    def with_usage(self, body: Body) -> Body:
        """The request, changed if need be so that the reply counts its tokens."""

    def is_only_usage(self, event: bytes) -> bool:
        """Whether a stream's event exists only because of `with_usage`."""

    def prompt(self, body: Body) -> Any: ...

    def tool_results(self, body: Body) -> list[tuple[ToolRequest, Any]]:
        """The answered tool calls in the request's history, oldest first."""

    def read(self, content: bytes, streamed: bool) -> Reply:
        """Raises BadReply."""


def split_events(buffer: bytes) -> tuple[list[bytes], bytes]:
    """The whole server-sent events in a buffer, byte for byte, and what is left over."""
    events, start = [], 0
    for end in _EVENT_END.finditer(buffer):
        events.append(buffer[start : end.end()])
        start = end.end()
    return events, buffer[start:]


def event_data(event: bytes) -> bytes:
    return b"\n".join(line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))


def stream_objects(content: bytes) -> Iterator[Body]:
    events, rest = split_events(content)
    for data in map(event_data, [*events, rest]):
        if data and data != b"[DONE]":
            yield read_object(data)


def read_object(content: bytes) -> Body:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise BadReply(f"the reply is not a JSON object: {content[:200].decode(errors='replace')}")
    if value.get("error"):
        raise BadReply(f"the reply is an error: {json.dumps(value['error'])}")
    return value


def objects_in(value: Any) -> list[Body]:
    """The objects of a list that came from outside and may be anything."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of(content: Any) -> str:
    """Message content is text, or a list of parts."""
    return content if isinstance(content, str) else "".join(str(part.get("text", "")) for part in objects_in(content))


def count(value: Any) -> int | None:
    return value if type(value) is int else None
