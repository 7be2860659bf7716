"""Reads off a trace what the agent did, as far as a check can ask for it and could fail."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from agenteval.commands.pin.values import ValueFilter, is_redacted
from agenteval.core.jsondata import leaves, same
from agenteval.core.trace.records import Trace
from agenteval.stats.pinning import Call, Conduct, Fact
from agenteval.suite.checks.json_answer import parse_answer
from agenteval.suite.checks.matchers import ABSENT, at_path
from agenteval.suite.checks.reasoning import without_reasoning
from agenteval.suite.checks.trajectory import was_refused
from agenteval.suite.library.task import Task

_JSON_DEPTH = 2
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}
# A tool whose name starts with one of these is taken to change nothing, so one more call of it does no harm.
_READING_VERBS = {
    *("browse", "calculate", "check", "describe", "fetch", "find", "get", "glob", "grep", "list", "load", "look"),
    *("lookup", "query", "read", "retrieve", "search", "show", "think", "track", "view"),
}


def conduct_of(task: Task, trace: Trace, values: ValueFilter, *, has_state_hook: bool = False) -> Conduct:
    """`trace` is the redacted trace of a trial that finished."""
    answer = without_reasoning(trace.answer_text)
    if not answer.strip() and not trace.calls:
        return Conduct()  # doing nothing fails even a task that only forbids things
    ran = [call for call in trace.calls if not was_refused(call) and values.allows_name(call.tool)]
    facts = {Fact("called", (call.tool,)) for call in ran}
    facts.update(_not_called(task, trace, values), _json_shape(answer, values))
    facts.update(_call_counts(trace, values), _final_state(task, trace, values, has_state_hook))
    calls = [
        Call(call.tool, frozenset(_arguments(call.args, (), values)))
        for call in ran
        if isinstance(call.args, dict) and "args" not in (call.unreported or ())
    ]
    return Conduct(frozenset(facts), tuple(calls))


def _call_counts(trace: Trace, values: ValueFilter) -> Iterator[Fact]:
    """How often each tool that may act was called. A second refund passes every check that only asks for the first."""
    for name, count in Counter(call.tool for call in trace.calls).items():
        first_word = re.search(r"[A-Z]?[a-z]+|[A-Z]+", name.rpartition("__")[2])  # MCP puts the server's name first
        if values.allows_name(name) and not (first_word and first_word[0].lower() in _READING_VERBS):
            yield Fact("call_count", (name,), _as_json(count))


def _not_called(task: Task, trace: Trace, values: ValueFilter) -> Iterator[Fact]:
    """A ban can fail only on a tool that the agent could have called, and whose call would have been seen."""
    if any(call.unread_format for call in trace.model_calls):
        return
    offered = {name for call in trace.model_calls for name in call.tool_schemas or ()} & trace.offered_tools
    if any(call.source == "service" for call in trace.calls):
        offered.update(tool.name for tool in task.tools)
    if offered and not trace.calls:
        yield Fact("no_call")
    for name in filter(values.allows_name, offered - {call.tool for call in trace.calls}):
        yield Fact("not_called", (name,))


def _arguments(mapping: dict[str, Any], above: tuple[str, ...], values: ValueFilter) -> Iterator[Fact]:
    """A list is one value. So is a mapping with a key such as `$contains`, since a part of it may read as a matcher."""
    for key, value in mapping.items():
        path = (*above, key)
        if key.startswith("$"):
            continue
        if isinstance(value, dict) and not any(name.startswith("$") for name in value):
            yield from _arguments(value, path, values)
        elif values.allows(path, value):
            yield Fact("argument", path, _as_json(value))


def _json_shape(answer: str, values: ValueFilter) -> Iterator[Fact]:
    try:
        parsed = parse_answer(answer)
    except (ValueError, RecursionError):
        return
    if isinstance(parsed, dict | list):  # "42" is JSON too, but only by chance
        yield from _shape(parsed, (), values)


def _shape(value: Any, path: tuple[str, ...], values: ValueFilter) -> Iterator[Fact]:
    # Redaction turns a value of any type into text, and null does not say what the type is otherwise.
    if value is not None and not (isinstance(value, str) and is_redacted(value)):
        yield Fact("json_type", path, _as_json(_JSON_TYPES[type(value)]))
    if isinstance(value, dict) and len(path) < _JSON_DEPTH:
        for key in filter(values.allows_key, value):
            yield Fact("json_key", (*path, key))
            yield from _shape(value[key], (*path, key), values)


def _final_state(task: Task, trace: Trace, values: ValueFilter, has_state_hook: bool) -> Iterator[Fact]:
    """Only what the agent changed or returned. Nothing shows that it could change the rest."""
    state = trace.end.state
    is_the_agents = trace.end.returned_state and not has_state_hook
    written = {f"{path}." for call in trace.calls for path in call.state_diff or ()}
    if not state or not (written or is_the_agents):
        return
    for path, value in leaves(state):
        if path.startswith("$") or not (is_the_agents or f"{path}.".startswith(tuple(written))):
            continue
        before = at_path(task.state, path)
        is_changed = not same(None if before is ABSENT else before, value)
        # A key may hold a dot, so the path may also lead to another value.
        is_readable = same(at_path(state, path), value)
        if is_changed and is_readable and values.allows_name(path) and values.allows(path.split("."), value):
            yield Fact("state", (path,), _as_json(value))


def _as_json(value: Any) -> str:
    """The same text for values that a check takes to be the same, such as 10 and 10.0."""
    return json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value, sort_keys=True)
