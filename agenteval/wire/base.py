"""What the gateway needs to know about a model API."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agenteval.config import Model
from agenteval.jsondata import decode_object
from agenteval.trace.recorder import ToolRequest

Body = dict[str, Any]
_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_TOKEN_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
_REQUEST_AT_FAULT = re.compile(
    r"invalid_(request|prompt)|request_too_large|context_length|previous_response|content_filter|policy|image"
)


class BadReply(Exception):
    """A 200 that holds no whole answer: an error object, HTML, or a stream that was cut."""


class Rejected(BadReply):
    """An error inside a 200 that blames the request, so that asking again would not help."""


@dataclass(frozen=True)
class Reply:
    raw: Any
    text: str = ""
    tool_requests: list[ToolRequest] = field(default_factory=list)
    finish_reason: str | None = None
    input_tokens: int | None = None  # all of them, with the two kinds below
    cached_tokens: int = 0  # read from the provider's prompt cache
    cache_write_tokens: int = 0  # written to it
    output_tokens: int | None = None  # all of them, with those of reasoning
    reasoning_tokens: int = 0  # 0 too where the provider does not count them apart
    provider_calls: list[tuple[ToolRequest, Any]] = field(default_factory=list)  # tools that it ran, and their results
    held_ids: list[str] = field(default_factory=list)  # of what the provider keeps for later requests to refer to
    had_effects: bool = False  # which a replay would leave out


class Wire(ABC):
    converses = True  # whether a reply is the model's answer, to which the `models` entry applies
    unread_format: str | None = None  # the API's name, where nothing can be read from its calls

    def handles(self, body: Body) -> bool:
        return True

    def override(self, body: Body, model: Model) -> Body:
        """The request with the `models` entry applied."""
        return body

    def with_settings(self, body: Body, model: Model, limit: str) -> Body:
        """For `override`. `limit` is this API's name for `max_tokens`."""
        given = {"model": model.model, "temperature": model.temperature, "top_p": model.top_p, limit: model.max_tokens}
        return body | {name: value for name, value in given.items() if value is not None}

    def with_usage(self, body: Body) -> Body:
        """The request, changed if need be so that the reply counts its tokens."""
        return body

    def is_only_usage(self, event: bytes) -> bool:
        """Whether a stream's event exists only because of `with_usage`."""
        return False

    def prompt(self, body: Body) -> Any:
        """The request's messages, the system prompt first."""
        return body.get("messages")

    def own_settings(self, body: Body) -> Body:
        """What the agent chose, under the names that a `models` entry has for it."""
        first = next(iter(objects_in(self.prompt(body))), {})
        return {
            "temperature": body.get("temperature"),
            "top_p": body.get("top_p"),
            "max_tokens": next((body[name] for name in _TOKEN_LIMITS if name in body), None),
            "system_prompt": text_of(first.get("content")) if is_system(first) else None,
        }

    def continues(self, body: Body) -> str | None:
        """The id of an earlier reply, where the provider holds the history up to it."""
        return None

    def tool_results(self, body: Body) -> list[tuple[ToolRequest, Any]]:
        """The answered tool calls in the request's history, oldest first."""
        return []

    def read(self, content: bytes, streamed: bool) -> Reply:
        """Raises BadReply."""
        try:
            return self.parse(self.assemble(content) if streamed else read_object(content))
        except (LookupError, TypeError, AttributeError):
            start = content[:200].decode(errors="replace")
            raise BadReply(f"the reply is not in the {type(self).__name__} format: {start}") from None

    def assemble(self, content: bytes) -> Body:
        """A stream, in the shape of a reply that was not streamed."""
        return read_object(content)

    @abstractmethod
    def parse(self, raw: Body) -> Reply:
        """It may take the reply's shape on trust."""


def split_events(buffer: bytes) -> tuple[list[bytes], bytes]:
    """The whole server-sent events in a buffer, byte for byte, and what is left over."""
    events, start = [], 0
    for end in _EVENT_END.finditer(buffer):
        events.append(buffer[start : end.end()])
        start = end.end()
    return events, buffer[start:]


def event_data(event: bytes) -> bytes:
    return b"\n".join(line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))


def events_in(content: bytes) -> Iterator[Body]:
    events, rest = split_events(content)
    for data in map(event_data, [*events, rest]):
        if data and data != b"[DONE]":
            yield read_object(data)


def read_object(content: bytes) -> Body:
    if (value := decode_object(content)) is None:
        raise BadReply(f"the reply is not a JSON object: {content[:200].decode(errors='replace')}")
    if value.get("error"):
        raise failure(value["error"])
    return value


def failure(error: Any) -> BadReply:
    cause = error.get("code") or error.get("type") if isinstance(error, dict) else None
    kind = Rejected if _REQUEST_AT_FAULT.search(str(cause)) else BadReply
    return kind(f"the reply is an error: {json.dumps(error)}")


def parameters(body: Body) -> Body:
    """What a trace keeps of a request besides its prompt: no schema, and no tool's settings, which may hold a key."""
    plain = {name: value for name, value in body.items() if not isinstance(value, dict | list) or name == "metadata"}
    tools = [one["function"] if isinstance(one.get("function"), dict) else one for one in objects_in(body.get("tools"))]
    offered = [f"{tool.get('name') or tool.get('type')}: {tool.get('description') or ''}" for tool in tools]
    kept = {name: value for name, value in plain.items() if name not in ("model", "input", "instructions", "system")}
    return kept | ({"tools": offered} if offered else {})


def objects_in(value: Any) -> list[Body]:
    """The objects of a list that came from outside and may be anything."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def is_system(message: Body) -> bool:
    return message.get("role") in ("system", "developer")


def text_of(content: Any) -> str:
    """Message content is text, or a list of parts."""
    return content if isinstance(content, str) else "".join(str(part.get("text", "")) for part in objects_in(content))


def count(value: Any) -> int | None:
    return value if type(value) is int else None


def first_count(usage: Any, *paths: str) -> int:
    """The first count above 0 at one of these dotted paths. Providers of one format name the same count differently."""
    for path in paths:
        value = usage
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if found := count(value):
            return found
    return 0


def uncounted_reasoning(usage: Body, *sides: str) -> int:
    """Gemini and xAI, in OpenAI's formats, count reasoning in the total but not in the output. It is paid for."""
    counts = [found for side in sides if (found := count(usage.get(side))) is not None]
    return max(0, first_count(usage, "total_tokens") - sum(counts)) if len(counts) == len(sides) else 0
