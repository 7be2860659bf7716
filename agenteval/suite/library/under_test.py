"""Separates the parts of a task that measure the agent from the parts that are under test. The task's hash covers both,
so two tasks with different hashes may still measure the agent in the same way.

Both sides of a diff share a tool's code in `tasks/_support/`, canned replies, state, hooks and scorers. But a tool's
descriptions, and the code outside `tasks/_support/` that it imports, are under test, like a prompt: each side has its
own. So a reworded docstring is compared with no flag, and `blame` can find it. Scorers and assertions keep base's copy
of any code that they share with a tool, unless `--tasks-from` names one version.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from agenteval.suite.library.loading import Entry, Library, task_hash
from agenteval.suite.library.sources import SUPPORT_DIR, Sources
from agenteval.suite.library.support import SupportFunction, Tool
from agenteval.suite.library.task import ToolSpec


def measures_the_same(one: Entry, other: Entry) -> bool:
    """Whether two versions of a task measure the agent in the same way, so that their scores can be compared."""
    return one.hash == other.hash or _measuring_hash(one) == _measuring_hash(other)


def _measuring_hash(entry: Entry) -> str:
    """The task's hash without the parts that are under test, and without comments or layout in Python files."""
    undescribed_tools = [
        spec.model_copy(update={"description": "", "parameters": _undescribed(spec.parameters)})
        for spec in entry.task.tools
    ]
    functions = [*entry.tools.values(), *entry.scorers.values(), *entry.hooks.values()]
    paths = files_behind(functions, entry.sources) - application_files(entry)
    code = {path: entry.sources.behaviour_digest(path) for path in paths}
    return task_hash(entry.task.model_copy(update={"tools": undescribed_tools}), entry.scoring, code | entry.contents)


def files_behind(tools: Iterable[Tool], sources: Sources) -> set[str]:
    """The files that define these Python tools, and the repository's files that those need."""
    return sources.closure({tool.path for tool in tools if isinstance(tool, SupportFunction)})


def application_files(entry: Entry) -> set[str]:
    """The files outside tasks/_support/ that the task's tools import."""
    return {path for path in files_behind(entry.tools.values(), entry.sources) if not path.startswith(SUPPORT_DIR)}


def hash_when_scored_by(own: Entry, scoring: Entry) -> str:
    """The hash under which to store a score for the task `own` that the scorers of `scoring` gave.

    It is the task's own hash only if the two versions' scorers have the same code.
    """
    if own.scorer_sources is scoring.scorer_sources:
        return own.hash

    def scorer_code(sources: Sources) -> dict[str, str]:
        return {path: sources.behaviour_digest(path) for path in files_behind(own.scorers.values(), sources)}

    used = scorer_code(scoring.scorer_sources)
    if used == scorer_code(own.scorer_sources):
        return own.hash
    return task_hash(own.task, own.scoring, own.code | used | own.contents)


def own_tools(entry: Entry, library: Library) -> dict[str, tuple[Tool, str]]:
    """This library's version of each of the task's tools that it has, with the file that defines it."""
    own = library.entries.get(entry.task.id)
    found = {name: (tool, own.path) for name, tool in own.tools.items()} if own else {}
    for name, (tool, path) in library.tools.items():
        if name not in found or found[name][0] == tool:  # otherwise the task defines its own tool of that name
            found[name] = (tool, path)
    return {name: found[name] for name in entry.tools if name in found}


def edits_under_test(entry: Entry, base: Library, head: Library) -> list[str]:
    """The files that differ between base and head, among those that describe this task's tools or that they import."""
    before, after = own_tools(entry, base), own_tools(entry, head)
    old, new = base.sources, head.sources
    if old is None or new is None:
        return []
    code = files_behind((tool for tool, _ in before.values()), old)
    code |= files_behind((tool for tool, _ in after.values()), new)
    edited = {path for path in code if _is_edited(path, old, new)}
    for name in before.keys() & after.keys():
        (was, _), (now, path) = before[name], after[name]
        if isinstance(was, ToolSpec) and isinstance(now, ToolSpec) and _with_spec_descriptions(was, now) != was:
            edited.add(path)
    return sorted(edited)


def _is_edited(path: str, old: Sources, new: Sources) -> bool:
    """Whether both versions have the file, and it differs. In tasks/_support/, comments and layout do not count."""
    if path not in old.files.paths or path not in new.files.paths or old.digest(path) == new.digest(path):
        return False
    return not path.startswith(SUPPORT_DIR) or old.syntax_digest(path) != new.syntax_digest(path)


def with_descriptions(entry: Entry, descriptions: Mapping[str, ToolSpec]) -> Entry:
    """The entry with these descriptions, by tool name, in place of its tools' own."""
    tools = dict(entry.tools)
    for name, words in descriptions.items():
        tool = tools[name]
        tools[name] = (
            replace(tool, words=words) if isinstance(tool, SupportFunction) else _with_spec_descriptions(tool, words)
        )
    specs = []
    for spec in entry.task.tools:
        described = tools.get(spec.name)
        specs.append(described if isinstance(described, ToolSpec) else spec)
    return replace(entry, tools=tools, task=entry.task.model_copy(update={"tools": specs}))


def _with_spec_descriptions(tool: ToolSpec, words: ToolSpec) -> ToolSpec:
    parameters = schema_with_descriptions(tool.parameters, words.parameters)
    return tool.model_copy(update={"description": words.description, "parameters": parameters})


def schema_with_descriptions(schema: Any, words: Any) -> Any:
    """A JSON Schema with the descriptions of another. A part that the other lacks keeps its own."""
    if isinstance(schema, list) and isinstance(words, list):
        return [*map(schema_with_descriptions, schema, words), *schema[len(words) :]]
    if not isinstance(schema, dict) or not isinstance(words, dict):
        return schema
    parts = {key: schema_with_descriptions(part, words.get(key)) for key, part in schema.items()}
    if isinstance(words.get("description"), str):
        return parts | {"description": words["description"]}
    return {key: part for key, part in parts.items() if key != "description" or not isinstance(part, str)}


def _undescribed(schema: Any) -> Any:
    """A JSON Schema without its descriptions. A property that is named `description` stays."""
    if isinstance(schema, dict):
        return {key: _undescribed(part) for key, part in schema.items() if key != "description" or type(part) is dict}
    return list(map(_undescribed, schema)) if isinstance(schema, list) else schema
