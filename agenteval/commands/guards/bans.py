"""Does every tool that a task forbids or limits exist? A ban on any other name can never fail.

If an agent lists no tools to its model, a ban is taken for a mistake only where the agent calls a tool of nearly that
name, or where a diff removes the name from the code.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import TYPE_CHECKING

from agenteval.core import catalogue
from agenteval.core.errors import suggest
from agenteval.core.findings import Finding
from agenteval.core.observations import Seen
from agenteval.runner.facts import SubjectFacts
from agenteval.suite.library.loading import Entry

if TYPE_CHECKING:  # `run` uses this module too, and should not have to import the diff's modules
    from agenteval.commands.diff.comparison import Comparison

_MISSPELT = 0.85  # how alike two names are, at least, where one is taken for a misspelling of the other


def banned_tools_exist(side: SubjectFacts) -> Iterator[Finding]:
    offered, called = _own_tools(side)
    for name, key, entry in _unseen_bans(side, offered | called):
        known = offered | called | set(entry.tools)
        if _tools_are_listed(side, entry, offered) or _is_misspelt(name, called):
            fix = suggest(name, known) if known else "If it has tools, have it return its `trajectory`."
            yield _unknown(entry, key, name, "the agent was not seen to have such a tool", side.finished[0].hide(fix))


def banned_tools_were_not_renamed(comparison: Comparison) -> Iterator[Finding]:
    """Where nothing lists an agent's tools, a name that leaves the code is the only sign that the tool has gone."""
    head, base = comparison.head, comparison.plan.base.version
    offered, called = _own_tools(head)
    for name, key, entry in _unseen_bans(head, offered | called):
        if base is None or _tools_are_listed(head, entry, offered) or _is_misspelt(name, called):
            continue
        if base.revision.tree.mentions(name) and not head.version.revision.tree.mentions(name):
            cause = f"the code at {head.ref} no longer has that name"
            yield _unknown(entry, key, name, cause, "If the tool was renamed, use its new name.")


def _unknown(entry: Entry, key: str, name: str, cause: str, fix: str) -> Finding:
    message = f"{entry.path}:{entry.line}: `{key}` in {entry.id} names `{name}`, but {cause}, so it cannot fail."
    if_meant = f"If the tool is gone on purpose, or only sometimes offered, add `as_written: [{name}]` to the task."
    return catalogue.TOOL_UNKNOWN(message, f"{fix} {if_meant}".lstrip(), task=entry.id)


def _own_tools(side: SubjectFacts) -> tuple[set[str], set[str]]:
    """The tools that no task gave the agent: those that its model was told of, and those that it called."""
    offered, called = set(), set()
    for trial in side.finished:
        offered |= trial.observations.subjects(Seen.TOOL_OFFERED).difference(trial.entry.tools)
        calls = trial.observations.of_kind(Seen.TOOL_CALLED)
        called |= {call.subject for call in calls if call.detail != "unknown_tool"}.difference(trial.entry.tools)
    return offered, called


def _unseen_bans(side: SubjectFacts, own_tools: set[str]) -> list[tuple[str, str, Entry]]:
    """The limited names that are no tool of the agent's or of any task's, each with its first check and task."""
    unseen: dict[tuple[str, bool], tuple[str, str, Entry]] = {}  # more is known where a task has tools
    for entry in {trial.entry.id: trial.entry for trial in side.finished}.values():
        if entry.is_base_copy:  # a branch that corrects a ban must be able to pass
            continue
        known = own_tools.union(entry.tools_of_all_tasks, entry.task.as_written)
        for check, _, wanted in entry.task.checks:
            if check.only_forbids:  # a check that requires an unknown tool fails, and says so itself
                for name in sorted(set(check.tools(wanted)) - known):
                    unseen.setdefault((name, bool(entry.tools)), (name, check.key, entry))
    return list(unseen.values())


def _tools_are_listed(side: SubjectFacts, entry: Entry, offered: set[str]) -> bool:
    """Whether it is known which tools the agent has. The calls that it made do not say which others it could make."""
    shows_calls = side.seen.has(Seen.TOOL_CALLED, Seen.CALLS_REPORTED)
    return bool(entry.tools or offered) or not (shows_calls or side.silent)


def _is_misspelt(name: str, called: Iterable[str]) -> bool:
    return bool(get_close_matches(name.lower(), [tool.lower() for tool in called], cutoff=_MISSPELT))
