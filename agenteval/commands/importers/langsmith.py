"""Reads LangSmith's runs, flat or nested, by turning each into a span with OpenInference's attributes.

The runs need their `inputs` and `outputs`. A thread is one conversation.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from agenteval.commands.importers.messages import first_of
from agenteval.commands.importers.spans import RawTrace, Span, UnreadableTraceError, seconds_at
from agenteval.core.jsondata import Json, objects_in


def _runs(value: Json) -> list[Json]:
    return [run for run in objects_in(first_of(value, "runs", "items") or [value]) if "run_type" in run]


def recognises(value: Json) -> bool:
    return bool(_runs(value))


def traces(values: list[Json]) -> Iterator[RawTrace]:
    by_trace: dict[str, list[Json]] = defaultdict(list)
    for value in values:
        for run in _runs(value):
            by_trace[str(first_of(run, "trace_id") or _parent(run) or first_of(run, "id", "run_id"))].append(run)
    return ((trace_id, partial(_spans, runs)) for trace_id, runs in by_trace.items())


def _parent(run: Json) -> Any:
    """The second version of the API has only the list of ancestors, which starts at the root."""
    ancestors = run.get("parent_run_ids")
    return run.get("parent_run_id") or (ancestors[-1] if ancestors and isinstance(ancestors, list) else None)


def _spans(runs: list[Json]) -> list[Span]:
    if not any(run.get("inputs") or run.get("outputs") or run.get("child_runs") for run in runs):
        raise UnreadableTraceError("has no `inputs` or `outputs`. Select those fields when you export the runs")
    return [span for run in runs for span in _with_children(run, _parent(run))]


def _with_children(run: Json, parent: object) -> Iterator[Span]:
    kind, extra = run["run_type"].upper(), run.get("extra") or {}
    metadata = run.get("metadata") or extra.get("metadata") or {}
    inputs, outputs = run.get("inputs") or {}, run.get("outputs")
    attributes = {
        "openinference.span.kind": kind if kind in ("LLM", "TOOL") else "CHAIN",
        "input.value": inputs,
        "output.value": outputs,
        # A run's own `session_id` is its project, which all conversations share.
        "session.id": run.get("thread_id") or first_of(metadata, "thread_id", "session_id", "conversation_id"),
    }
    if kind == "LLM":
        attributes["gen_ai.tool.definitions"] = (extra.get("invocation_params") or {}).get("tools") or inputs.get(
            "tools"
        )
    if kind == "TOOL":
        result = outputs["output"] if outputs and outputs.keys() == {"output"} else outputs
        attributes["tool.name"] = run["name"]
        attributes["output.value"] = {"error": run["error"]} if run.get("error") else result
    run_id = run.get("run_id") or run["id"]
    links = [f"the attachment {name}" for name in run.get("attachments") or ()]
    yield Span(id=run_id, parent=parent, start=seconds_at(run["start_time"]), attributes=attributes, links=links)
    for child in run.get("child_runs") or []:
        yield from _with_children(child, run_id)
