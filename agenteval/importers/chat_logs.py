"""Chat logs in OpenAI's, Anthropic's or the Responses shape: bare lists, or requests with their replies."""

from collections.abc import Iterator
from typing import Any

from agenteval.importers.conversation import Conversation, Skipped
from agenteval.importers.messages import Event, Json, events_in, first_of, is_message, tools_in, turns_of
from agenteval.jsondata import digest


def read(values: list[Any], source: str) -> Iterator[Conversation | Skipped]:
    for number, (messages, record) in enumerate(_records(values), 1):
        where = f"{source}: conversation {number}"
        if turns := turns_of([*events_in(messages, "user"), *_reply(record, messages)]):
            request = record.get("request") if isinstance(record.get("request"), dict) else record
            name = "" if _reply(record, messages) else digest(messages)
            yield Conversation(where, turns, tools=tools_in(request and request.get("tools")), name=name)
        else:
            yield Skipped(where, "has no user message with a reply")


def _reply(record: Json, messages: Any) -> list[Event]:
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
        request = value["request"] if isinstance(value.get("request"), dict) else value
        if isinstance(request.get("input"), str) and first_of(value, "output", "response"):
            yield [{"role": "user", "content": request["input"]}], value
            return
        places = (request.get("messages"), request.get("input"), *request.values())
        messages: Any = next(filter(_is_messages, places), [])
        lists = [] if messages else [child for child in value.values() if isinstance(child, list)]
        yield from [record for child in lists for record in _records(child) if record[0]] or [(messages, value)]


def _is_messages(value: Any) -> bool:
    """The Responses shape has many kinds of item besides messages."""
    are_items = isinstance(value, list) and all(
        isinstance(item, dict) and item.keys() & {"role", "type"} for item in value
    )
    return are_items and any(map(is_message, value))
