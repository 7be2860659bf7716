"""Reads chat logs in OpenAI's, Anthropic's or the Responses format: lists of messages, or requests with replies."""

from collections.abc import Iterator
from typing import Any

from agenteval.commands.importers.conversation import LoggedConversation, Skipped
from agenteval.commands.importers.messages import MessageEvent, events_in, first_of, is_message, tools_in, turns_of
from agenteval.commands.importers.scaffolding import without_scaffolding
from agenteval.commands.importers.side_calls import TITLES_THE_CHAT, LoggedModelCall
from agenteval.core.jsondata import Json, decode_or_keep, digest

NO_MESSAGES = "is in no known format, and has no list of messages"
_PARENT_KEYS = {"parent_id", "parentId", "parent_span_id", "parentSpanId", "span_parents"}


def read(values: list[Any], source: str) -> Iterator[LoggedConversation | Skipped]:
    for number, (messages, record) in enumerate(_records(values), 1):
        where = f"{source}: conversation {number}"
        if not messages and "messages" not in _request_in(record):
            yield Skipped(where, NO_MESSAGES)
            continue
        if record.keys() & _PARENT_KEYS and isinstance(record.get("input"), str):
            yield Skipped(where, "is a span from a tracer whose format is not known. Export the traces as OTLP")
            continue
        reply = _reply(record, messages)
        events = [*events_in(messages, "user"), *reply]
        call = LoggedModelCall(*without_scaffolding(events[:-1], events[-1:]))
        turns = turns_of([*call.given, *call.reply])
        if call.titles_the_chat:
            turns = [] if call.is_a_titler else turns[:-1]
        if not turns:
            yield Skipped(where, TITLES_THE_CHAT if call.titles_the_chat else "has no user message with a reply")
            continue
        tools = tools_in(_request_in(record).get("tools"))
        yield LoggedConversation(where, turns, tools=tools, name="" if reply else digest(messages))


def _request_in(record: Json) -> Json:
    """A record either holds its request under `request`, or is the request itself."""
    request = record.get("request")
    return request if isinstance(request, dict) else record


def _reply(record: Json, messages: Any) -> list[MessageEvent]:
    """The model's reply, if the record keeps it apart from the messages."""
    reply = first_of(record, "response", "output", "choices", "completion")
    return [] if reply is messages or not messages else events_in(reply, "assistant")


def _records(value: Any) -> Iterator[tuple[Any, Json]]:
    """Each list of messages, with the object that holds it."""
    if _is_messages(value):
        yield value, {}
    elif isinstance(value, list):
        for item in value:
            yield from _records(item)
    elif isinstance(value, dict):
        request = _request_in(value)
        if isinstance(request.get("input"), str) and first_of(value, "output", "response"):
            inner = (messages for messages, _ in _records(decode_or_keep(request["input"])) if messages)
            yield next(inner, [{"role": "user", "content": request["input"]}]), value
            return
        places = (request.get("messages"), request.get("input"), *request.values())
        messages: Any = next(filter(_is_messages, places), [])
        nested: list[tuple[Any, Json]] = []
        if not messages:  # the object may only wrap lists of records
            for child in value.values():
                if isinstance(child, list):
                    nested += [(inner, holder) for inner, holder in _records(child) if inner]
        yield from nested or [(messages, value)]


def _is_messages(value: Any) -> bool:
    """Whether this is a list of messages. In the Responses format, it may hold other kinds of item too."""
    are_items = isinstance(value, list) and all(
        isinstance(item, dict) and item.keys() & {"role", "type"} for item in value
    )
    return are_items and any(map(is_message, value))
