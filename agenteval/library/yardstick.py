"""What in a task measures the agent, and what is itself under test.

A task hash covers both. Under test are a tool's descriptions, and the application code that a tool imports.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from agenteval.library.loading import Entry, Library, task_hash
from agenteval.library.sources import SUPPORT_DIR, Sources
from agenteval.library.support import Function, Tool
from agenteval.library.task import ToolSpec


def same_yardstick(one: Entry, other: Entry) -> bool:
    return one.hash == other.hash or _yardstick(one) == _yardstick(other)


def _yardstick(entry: Entry) -> str:
    silent = [
        spec.model_copy(update={"description": "", "parameters": _undescribed(spec.parameters)})
        for spec in entry.task.tools
    ]
    functions = [*entry.tools.values(), *entry.scorers.values(), *entry.hooks.values()]
    paths = files_behind(functions, entry.sources) - application_files(entry)
    meanings = {path: entry.sources.meaning(path) for path in paths}
    return task_hash(entry.task.model_copy(update={"tools": silent}), entry.scoring, meanings | entry.contents)


def files_behind(tools: Iterable[Tool], sources: Sources) -> set[str]:
    return sources.closure({tool.path for tool in tools if isinstance(tool, Function)})


def application_files(entry: Entry) -> set[str]:
    return {path for path in files_behind(entry.tools.values(), entry.sources) if not path.startswith(SUPPORT_DIR)}


def hash_when_scored_by(own: Entry, scoring: Entry) -> str:
    """A score is filed under a version's own task hash only if scorers like its own gave it."""
    if own.scorer_sources is scoring.scorer_sources:
        return own.hash
    mine, theirs = (
        {path: sources.meaning(path) for path in files_behind(own.scorers.values(), sources)}
        for sources in (own.scorer_sources, scoring.scorer_sources)
    )
    return own.hash if mine == theirs else task_hash(own.task, own.scoring, own.code | theirs | own.contents)


def own_tools(entry: Entry, library: Library) -> dict[str, tuple[Tool, str]]:
    """Those of the task's tools that this library has too, each with the file that it is written in."""
    own = library.entries.get(entry.task.id)
    in_task = {name: (tool, own.path) for name, tool in own.tools.items()} if own else {}
    found = in_task | {
        name: shared for name, shared in library.tools.items() if name not in in_task or in_task[name][0] == shared[0]
    }
    return {name: found[name] for name in entry.tools if name in found}


def edits_under_test(entry: Entry, base: Library, head: Library) -> list[str]:
    """The files in which two versions differ, of those that describe this task's tools or that the tools import."""
    before, after = own_tools(entry, base), own_tools(entry, head)
    old, new = base.sources, head.sources
    if old is None or new is None:
        return []
    code = files_behind((tool for tool, _ in before.values()), old)
    code |= files_behind((tool for tool, _ in after.values()), new)
    edited = {
        path
        for path in code
        if path in old.files.paths and path in new.files.paths and old.digest(path) != new.digest(path)
        if not path.startswith(SUPPORT_DIR) or old.wording(path) != new.wording(path)
    }
    for name in before.keys() & after.keys():
        (was, _), (now, path) = before[name], after[name]
        if isinstance(was, ToolSpec) and isinstance(now, ToolSpec) and described_as(was, now) != was:
            edited.add(path)
    return sorted(edited)


def with_descriptions(entry: Entry, descriptions: Mapping[str, ToolSpec]) -> Entry:
    tools = dict(entry.tools)
    for name, words in descriptions.items():
        tool = tools[name]
        tools[name] = replace(tool, words=words) if isinstance(tool, Function) else described_as(tool, words)
    specs = [own if isinstance(own := tools.get(spec.name), ToolSpec) else spec for spec in entry.task.tools]
    return replace(entry, tools=tools, task=entry.task.model_copy(update={"tools": specs}))


def described_as(tool: ToolSpec, words: ToolSpec) -> ToolSpec:
    parameters = reworded(tool.parameters, words.parameters)
    return tool.model_copy(update={"description": words.description, "parameters": parameters})


def reworded(schema: Any, words: Any) -> Any:
    """A JSON Schema with the descriptions of another. A part that the other lacks keeps its own."""
    if isinstance(schema, list) and isinstance(words, list):
        return [*map(reworded, schema, words), *schema[len(words) :]]
    if not isinstance(schema, dict) or not isinstance(words, dict):
        return schema
    parts = {key: reworded(part, words.get(key)) for key, part in schema.items()}
    if isinstance(words.get("description"), str):
        return parts | {"description": words["description"]}
    return {key: part for key, part in parts.items() if key != "description" or not isinstance(part, str)}


def _undescribed(schema: Any) -> Any:
    if isinstance(schema, dict):
        return {key: _undescribed(part) for key, part in schema.items() if key != "description" or type(part) is dict}
    return list(map(_undescribed, schema)) if isinstance(schema, list) else schema
