"""Did each task reach the agent whole, and did the state that it checks come back?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from agenteval.agents.registry import kind_of
from agenteval.engine.facts import SubjectFacts
from agenteval.findings import Finding
from agenteval.jsondata import shorten

if TYPE_CHECKING:  # `run` uses this module too, and should not wait for a diff's to load
    from agenteval.diffing.comparison import Comparison


def tasks_reached_the_agent(side: SubjectFacts) -> Iterator[Finding]:
    yield from _message_was_passed(side)
    yield from _tools_were_offered(side)
    yield from _state_could_change(side)


def _message_was_passed(side: SubjectFacts) -> Iterator[Finding]:
    kind = kind_of(side.version.config.agent)
    if kind.unfilled and side.trials:
        word = shorten(side.trials[0].hide(kind.unfilled), 80)
        message = f"{side.version.where('command')}: `{word}` was passed as typed, without the message."
        fix = """Make "${MESSAGE}" a whole argument. For a script: [sh, -c, 'my-agent "$1"', sh, "${MESSAGE}"]."""
        yield Finding("message-not-passed", "incomplete", message, fix)
    if not kind.gets_whole_turn:
        tasks = (trial.entry.task for trial in side.finished)
        if task := next((task for task in tasks if task.input.context or len(task.messages) > 1), None):
            message = (
                f"{task.id} has earlier turns or a context, and the command's arguments hold only the newest message."
            )
            fix = "Unless it keeps its own session, have it read the rest from the file in AGENTEVAL_TURN_FILE."
            yield Finding("only-message-passed", "note", message, fix, task.id)


def _tools_were_offered(side: SubjectFacts) -> Iterator[Finding]:
    if any(trial.used_task_tools for trial in side.trials):  # it finds them by itself
        return
    if trial := next((trial for trial in side.finished if "not-offered" in trial.task_tools.values()), None):
        message = f"This kind of agent cannot be handed the `tools` of {trial.entry.id}, and it called none of them."
        fix = "Leave out `tools` and check the agent's own, or have those call AGENTEVAL_TOOLS_URL."
        yield Finding("tools-not-offered", "incomplete", message, fix, trial.entry.id)


def _state_could_change(side: SubjectFacts) -> Iterator[Finding]:
    if any(trial.returned_state for trial in side.finished):
        return
    for entry in (trial.entry for trial in side.finished):
        if entry.task.expected and not entry.tools and "read_state" not in entry.hooks:
            message = f"{entry.path}:{entry.line}: `expected` checks a state that nothing can change."
            fix = "List `tools`, define `read_state` in tasks/_support/, or have the agent return `state`."
            yield Finding("state-unseen", "incomplete", message, fix, entry.id)
            return


def no_lost_tool_was_given_back(comparison: Comparison) -> Iterator[Finding]:
    """A task adds the tools that an agent lacks, which would hide that a branch takes one away."""
    had, has = (_tools(side, "stand-in") if side else {} for side in (comparison.base, comparison.head))
    for name, task in _tools(comparison.head, "added").items():
        if name in had and name not in has:
            message = f"At {comparison.head.ref} the agent no longer has the tool `{name}`, but {task} gave it one."
            fix = "Put the tool back or, if it is meant to go, take it out of the task's `tools`."
            yield Finding("tool-given-back", "incomplete", message, fix, task)


def _tools(side: SubjectFacts, how: str) -> dict[str, str]:
    """Each with a task that has it."""
    return {name: trial.entry.id for trial in side.trials for name, way in trial.task_tools.items() if way == how}
