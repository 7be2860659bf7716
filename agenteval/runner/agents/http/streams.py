"""OpenAI chunks, AI SDK streams and streams of plain text need no `answer`. Their reasoning is left out.

In any other stream of server-sent events or JSON lines, the reply is the list of events, and a list of texts is joined.
An event is its data, with its name under `event`; data that is no object goes under `data`. An error event, such as
`error`, `failed`, `abort`, `RUN_ERROR` or `response.failed`, is a crash, whatever came before it. So is an OpenAI or AI
SDK stream that stops before its last event.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from agenteval.core.jsondata import decode_object, decode_or, objects_in, to_text
from agenteval.core.trace.messages import text_of
from agenteval.core.wording import shorten
from agenteval.worker.results import AgentFailed

StreamEvent = Any
_LINE_END = re.compile(r"\r\n|[\r\n]")  # and not the others that `splitlines` knows, which JSON text may hold
_JSON_LINES = re.compile(r"ndjson|jsonl|json-?lines|stream\+json")
_ERROR = re.compile(r"(?i)(run_|response\.)?(error|failed)|abort")
_DONE = "[DONE]"
_ENDED_EARLY = "the server's stream ended before its reply did"
# Before version 5, the AI SDK sent lines of `CODE:JSON`. These are read as the events that it sends now.
_AI_SDK_PART = re.compile(r"""([0-9a-k]):(["{\[].*)""")
_AI_SDK_EVENTS: dict[str, Callable[[Any], StreamEvent]] = {
    "0": lambda text: {"type": "text-delta", "delta": text},
    "3": lambda text: {"type": "error", "errorText": text},
    "9": lambda call: {"type": "tool-input-available", **call, "input": call.get("args")},
    "a": lambda call: {"type": "tool-output-available", **call, "output": call.get("result")},
    "e": lambda step: {"type": "finish-step", **step},
}


def events_of(text: str, kind: str, *, guess_json_lines: bool) -> list[StreamEvent] | None:
    """Splits a streamed reply into its events.

    None for a reply that is no stream. Servers often give a stream no content type, or the wrong one.
    """
    lines = [line for line in _LINE_END.split(text) if line.strip()]
    declared = kind == "text/event-stream"
    looks_like_events = text.startswith(("data:", "event:")) and text.endswith(("\n\n", "\r\n\r\n"))
    if looks_like_events or (declared and any(line.startswith(("data:", "event:")) for line in lines)):
        return _server_sent_events(text)
    if declared and all(line.startswith((":", "retry:", "id:")) for line in lines):
        return []
    if text.endswith("\n") and (events := _ai_sdk_parts(lines)):
        return events
    if _JSON_LINES.search(kind):
        try:
            return [json.loads(line) for line in lines if line != _DONE]
        except (ValueError, RecursionError):
            raise AgentFailed("a line of the server's stream is not JSON, or was cut short") from None
    if (declared or len(lines) > 1) and all(objects := [decode_object(line.encode()) for line in lines]):
        return objects if declared or guess_json_lines or _is_openai(objects) else None
    return None


def _server_sent_events(text: str) -> list[StreamEvent]:
    """Parses server-sent events into their data.

    A named event gets its name under `event`. If its data is not an object, the data then goes under `data`.
    """
    sent: list[tuple[str, str]] = []
    name, lines = "", list[str]()
    for line in [*_LINE_END.split(text), ""]:
        field, _, value = line.partition(":")
        if field == "event":
            name = value.strip()
        elif field == "data":
            lines.append(value.removeprefix(" "))
        elif not line:
            if lines or name:
                sent.append(("" if name == "message" else name, "\n".join(lines)))
            name, lines = "", []

    # A piece of plain text such as 1.50 or [2] would pass for JSON, so all pieces of one name are read alike.
    is_json: dict[str, bool] = defaultdict(lambda: True)
    for name, data in sent:
        if data != _DONE and not data.lstrip().startswith("{"):
            is_json[name] &= isinstance(decode_or(None, data), str | list)
    events = []
    for name, data in sent:
        decoded = decode_or(None, data)
        event = decoded if isinstance(decoded, dict) or (is_json[name] and decoded is not None) else data
        if data == _DONE:
            continue
        if name:
            fields = event if isinstance(event, dict) else {"data": event}
            event = {"event": name, **fields}
        events.append(event)
    return events


def _ai_sdk_parts(lines: list[str]) -> list[StreamEvent] | None:
    events = []
    for line in lines:
        part = _AI_SDK_PART.fullmatch(line)
        if not part:
            return None
        value = decode_or(None, part[2])
        if value is None:
            return None
        known = part[1] in _AI_SDK_EVENTS and isinstance(value, str if part[1] in "03" else dict)
        events.append(_AI_SDK_EVENTS[part[1]](value) if known else {"type": "data", "data": value})
    return events


def require_whole(events: list[StreamEvent], text: str) -> None:
    """Raises AgentFailed if the stream reported an error or ended early, since a partial text is no answer."""
    objects = objects_in(events)
    if error := next(filter(_is_error, objects), None):
        raise AgentFailed(f"the server's stream reported an error: {shorten(to_text(error), 500)}")
    if not events:
        raise AgentFailed("the server's stream held no event")
    kinds = [event.get("type") for event in objects]
    if text.rstrip().endswith(_DONE):
        return
    if _is_openai(objects) and not _finish_reasons(objects):
        raise AgentFailed(_ENDED_EARLY)
    if "text-start" in kinds and "finish" not in kinds:
        raise AgentFailed(_ENDED_EARLY)


def _is_error(event: Mapping[str, Any]) -> bool:
    if "error" in (event.get("finishReason"), *_finish_reasons([event])):
        return True
    if kinds := [event[key] for key in ("type", "event") if key in event]:
        return any(_ERROR.fullmatch(str(kind)) for kind in kinds)
    return bool(event.get("error")) and not any("tool" in key for key in event)  # an agent can outlive a tool's error


def _is_openai(events: list[StreamEvent]) -> bool:
    return any("delta" in choice for choice in _first_choices(events))


def _first_choices(events: list[StreamEvent]) -> list[dict[str, Any]]:
    choices = (choice for event in objects_in(events) for choice in objects_in(event.get("choices")))
    return [choice for choice in choices if not choice.get("index")]


def _finish_reasons(events: list[StreamEvent]) -> list[Any]:
    return [choice["finish_reason"] for choice in _first_choices(events) if choice.get("finish_reason")]


def known_result(events: list[StreamEvent]) -> dict[str, Any] | None:
    """The result in a stream of a known format: `output`, and `trajectory` if it lists tool calls. Otherwise None."""
    objects = objects_in(events)
    if _is_openai(events):
        deltas = objects_in([choice.get("delta") for choice in _first_choices(events)])
        return {"output": "".join(text_of(delta.get("content")) or text_of(delta.get("refusal")) for delta in deltas)}
    if any(event.get("type") == "finish-step" or _is_ai_sdk_text(event) for event in objects):
        return _ai_sdk_result(objects)
    if all(isinstance(event, str) for event in events):
        return {"output": "".join(events)}
    return None


def _is_ai_sdk_text(event: Mapping[str, Any]) -> bool:
    return event.get("type") == "text-delta" and isinstance(event.get("delta"), str)


def _ai_sdk_result(events: list[dict[str, Any]]) -> dict[str, Any] | None:
    steps = [""]
    calls: dict[str, dict[str, Any]] = {}
    for event in events:
        kind, call = event.get("type"), str(event.get("toolCallId"))
        if _is_ai_sdk_text(event):
            steps[-1] += event["delta"]
        elif kind == "text-delta":  # the SDK's own objects, and not its protocol
            return None
        elif kind == "finish-step":
            steps.append("")
        elif kind == "reset-step":
            steps[-1] = ""
        elif kind in ("tool-input-available", "tool-input-error"):
            calls[call] = {"name": event.get("toolName"), "arguments": event.get("input")}
        elif kind == "tool-output-available" and call in calls:
            calls[call]["output"] = event.get("output")
        if kind in ("tool-input-error", "tool-output-error", "tool-output-denied") and call in calls:
            calls[call] |= {"output": event.get("errorText"), "status": "error"}
    # A server may leave its tools out of the stream, so a stream without any does not show that there were none.
    return {"output": "\n\n".join(filter(None, steps)), **({"trajectory": [*calls.values()]} if calls else {})}
