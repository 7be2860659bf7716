"""Turns what an agent steadily does into the keys of a task file.

| In every trial | Check |
|---|---|
| A tool was called | `required_tools` |
| A call had the same value for some arguments | `calls`, with those arguments |
| A tool was called equally often | `max_calls`, unless its name starts with a verb that only reads, such as `get` |
| A tool was offered, and not called | `forbidden_tools`, or `max_steps: 0` if none was called |
| The answer was a JSON object or array | `json.schema`, with the keys and types of two levels |
| A tool set a value of the state, or the agent returned it | `expected` |

The wording of answers, the order of calls, and state that only a `read_state` hook gives are not pinned.
"""

import json
from typing import Any

from agenteval.stats.pinning import Call, Conduct, Fact
from agenteval.suite.library.task import Task

_MOST_STATE_PATHS = 12
"""Values in `expected`"""
_MOST_CALLS = 8
"""Entries in `calls`"""


def checks_for(task: Task, steady: Conduct) -> dict[str, Any]:
    """`expected` and `evaluation`, where they have anything to say. A key that the task inherits is left to it."""
    inherited = task.evaluation.trajectory.model_fields_set
    calls = [] if "calls" in inherited else steady.calls[:_MOST_CALLS]
    with_arguments = {call.tool for call in calls}
    trajectory: dict[str, Any] = {
        "required_tools": [fact.path[0] for fact in _of_kind(steady, "called") if fact.path[0] not in with_arguments],
        "calls": [{"tool": call.tool, "args": _arguments(call)} for call in calls],
        "forbidden_tools": [fact.path[0] for fact in _of_kind(steady, "not_called")],
    }
    if "max_calls" not in inherited:
        trajectory["max_calls"] = {fact.path[0]: int(fact.value) for fact in _of_kind(steady, "call_count")}
    if _of_kind(steady, "no_call") and "max_steps" not in inherited:
        trajectory = {"max_steps": 0}
    evaluation = {"trajectory": {key: value for key, value in trajectory.items() if value not in ([], {})}}
    if task.evaluation.json is None and (schema := _schema(steady, ())):
        evaluation["json"] = {"schema": schema}
    state = [fact for fact in _of_kind(steady, "state") if fact.path[0] not in task.expected]
    keys = {
        "expected": {fact.path[0]: json.loads(fact.value) for fact in state[:_MOST_STATE_PATHS]},
        "evaluation": {key: value for key, value in evaluation.items() if value},
    }
    return {key: value for key, value in keys.items() if value}


def _of_kind(steady: Conduct, kind: str) -> list[Fact]:
    return sorted(fact for fact in steady.facts if fact.kind == kind)


def _arguments(call: Call) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for fact in sorted(call.arguments):
        parent = arguments
        for key in fact.path[:-1]:
            parent = parent.setdefault(key, {})
        value = json.loads(fact.value)
        parent[fact.path[-1]] = {"$literal": value} if _has_dollar_key(value) else value
    return arguments


def _has_dollar_key(value: Any) -> bool:
    if isinstance(value, dict):
        return any(key.startswith("$") or _has_dollar_key(child) for key, child in value.items())
    return isinstance(value, list) and any(map(_has_dollar_key, value))


def _schema(steady: Conduct, path: tuple[str, ...]) -> dict[str, Any]:
    """The JSON Schema of the answer's value at this path. It is empty if the value's type varied."""
    types = [json.loads(fact.value) for fact in _of_kind(steady, "json_type") if fact.path == path]
    if not types:
        return {}
    schema: dict[str, Any] = {"type": types[0]}
    if keys := [fact.path[-1] for fact in _of_kind(steady, "json_key") if fact.path[:-1] == path]:
        schema["required"] = keys
    properties = {key: _schema(steady, (*path, key)) for key in keys}
    if any(properties.values()):
        schema["properties"] = {key: child for key, child in properties.items() if child}
    return schema
