"""Reads Langfuse's exports, by turning each observation into a span with OpenInference's attributes.

It takes traces, or the list from `/v2/observations` with `fields=core,basic,io,metadata`, all pages in one file.
"""

import ast
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from agenteval.commands.importers.spans import RawTrace, Span, UnreadableTraceError, seconds_at
from agenteval.core.jsondata import Json, camel_or_snake, decode_or_keep, objects_in

_KINDS = {"GENERATION": "LLM", "GUARDRAIL": "GUARDRAIL", "EVALUATOR": "EVALUATOR"}
_OTHER_TYPES = ("SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EMBEDDING")


def _records(value: Json) -> list[Json]:
    return objects_in(value.get("data", [value]))


def _is_observation(record: Json) -> bool:
    return record.get("type") in (*_KINDS, *_OTHER_TYPES) and camel_or_snake(record, "traceId") is not None


def _is_trace(record: Json) -> bool:
    is_a_row = {"id", "timestamp", "tags", "bookmarked"} <= record.keys()  # of the table of traces
    return "observations" in record or is_a_row


def recognises(value: Json) -> bool:
    return any(_is_trace(record) or _is_observation(record) for record in _records(value))


def traces(values: list[Json]) -> Iterator[RawTrace]:
    by_trace: dict[str, list[Json]] = defaultdict(list)
    for record in (record for value in values for record in _records(value)):
        if _is_observation(record):
            by_trace[str(camel_or_snake(record, "traceId"))].append(record)
        elif _is_trace(record):
            trace = record["trace"] if isinstance(record.get("trace"), dict) else record
            yield str(trace.get("id")), partial(_spans, trace, objects_in(record.get("observations")))
    meta = values[-1].get("meta")
    has_next_page = isinstance(meta, dict) and bool(meta.get("cursor"))
    for trace_id, observations in by_trace.items():
        yield trace_id, partial(_spans_of_flat_list, observations, has_next_page=has_next_page)


def _spans_of_flat_list(observations: list[Json], *, has_next_page: bool) -> list[Span]:
    if not any("input" in one or "output" in one for one in observations):
        raise UnreadableTraceError("has no `input` or `output`. Export it again with `fields=core,basic,io,metadata`")
    spans = [_span(one, None) for one in observations]
    if has_next_page and all(span.parent for span in spans):  # the newest come first, so the root is last
        raise UnreadableTraceError("goes on in the next page. Follow `meta.cursor`, and put all pages in one file")
    return spans


def _spans(trace: Json, observations: list[Json]) -> list[Span]:
    """A span for each observation, after a root span that holds the trace's own input, output and session."""
    spans = [_span(one, "trace") for one in observations]
    whole = _in_and_out(trace) | {"openinference.span.kind": "CHAIN", "session.id": camel_or_snake(trace, "sessionId")}
    start = min(span.start for span in spans) if spans else seconds_at(trace["timestamp"])
    return [Span(id="trace", parent=None, start=start, attributes=whole), *spans]


def _span(observation: Json, root: str | None) -> Span:
    kind = observation["type"]
    attributes = _in_and_out(observation) | {"openinference.span.kind": _KINDS.get(kind, "CHAIN")}
    attributes["session.id"] = camel_or_snake(observation, "sessionId")
    metadata = decode_or_keep(observation.get("metadata"))
    original = decode_or_keep(metadata.get("attributes")) if isinstance(metadata, dict) else None
    original = original if isinstance(original, dict) else {}
    attributes |= {name: value for name, value in original.items() if "tool" in name.lower()}
    if kind == "TOOL":
        attributes.setdefault("tool.name", original.get("ai.toolCall.name") or observation["name"])
        if observation.get("level") == "ERROR":
            reason = camel_or_snake(observation, "statusMessage") or attributes["output.value"] or "the call failed"
            attributes["output.value"] = {"error": reason}
    parent = camel_or_snake(observation, "parentObservationId")
    if root is None and camel_or_snake(observation, "isRootObservation"):
        parent = None  # its parent is in a service that does not report to Langfuse
    start = seconds_at(observation.get("start_time") or observation["startTime"])
    return Span(id=observation["id"], parent=parent or root, start=start, attributes=attributes)


def _in_and_out(record: Json) -> Json:
    return {f"{name}.value": _decoded(record.get(name)) for name in ("input", "output")}


def _decoded(value: Any) -> Any:
    """Decode text that was encoded as a JSON string, perhaps more than once, or printed by Python."""
    with suppress(ValueError):
        while isinstance(value, str) and value.startswith('"'):
            value = json.loads(value)
    if isinstance(value, str) and value.startswith("{'role': "):
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(value)
    return value
