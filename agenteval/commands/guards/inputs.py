"""Did each task reach the agent whole, and did the state that it checks come back?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.observations import Seen
from agenteval.core.wording import shorten
from agenteval.runner.facts import SubjectFacts
from agenteval.suite.checks.workspace import matches

if TYPE_CHECKING:  # `run` uses this module too, and should not have to import the diff's modules
    from agenteval.commands.diff.comparison import Comparison


def tasks_reached_the_agent(side: SubjectFacts) -> Iterator[Finding]:
    yield from _message_was_passed(side)
    yield from _files_were_opened(side)
    yield from _tools_were_offered(side)
    yield from _state_could_change(side)
    yield from _workspaces_had_their_files(side)


def _message_was_passed(side: SubjectFacts) -> Iterator[Finding]:
    if side.kind.unfilled and side.trials:
        word = shorten(side.trials[0].hide(side.kind.unfilled), 80)
        message = f"{side.version.where('command')}: `{word}` was passed as typed, without the message."
        fix = """Make "${MESSAGE}" a whole argument. For a script: [sh, -c, 'my-agent "$1"', sh, "${MESSAGE}"]."""
        yield catalogue.MESSAGE_NOT_PASSED(message, fix)
    if not side.kind.gets_whole_turn:
        yield from _context_was_passed(side)


def _context_was_passed(side: SubjectFacts) -> Iterator[Finding]:
    """A command with ${MESSAGE} gets each turn's message, but a context or a history only from the turn's file."""
    for entry in (trial.entry for trial in side.finished if not trial.entry.is_base_copy):
        given = {"input.context": entry.task.input.context, "input.history": entry.task.input.history}
        if lost := [key for key, value in given.items() if value and key not in entry.task.as_written]:
            if not side.version.revision.tree.mentions("AGENTEVAL_TURN_FILE"):
                message = f"{entry.path}:{entry.line}: the command gets only the message, and not `{lost[0]}`."
                fix = (
                    "Have it read the file that AGENTEVAL_TURN_FILE names. "
                    f"If it does, or need not, add `as_written: [{lost[0]}]` to the task."
                )
                yield catalogue.ONLY_MESSAGE_PASSED(message, fix, task=entry.id)
            return


def _files_were_opened(side: SubjectFacts) -> Iterator[Finding]:
    """One file is enough to show that the agent takes files. Whether it needs each is for the checks to say."""
    if side.seen.has(Seen.TASK_FILE_USED):
        return
    for entry in (trial.entry for trial in side.finished if not trial.entry.is_base_copy):
        if entry.input_files and "input.files" not in entry.task.as_written:
            message = f"{entry.path}:{entry.line}: this task has files, and the agent opened none in any trial."
            where = "its turn" if side.kind.gets_whole_turn else "the JSON file that AGENTEVAL_TURN_FILE names"
            fix = f"Their paths are under `files` in {where}. If it need not, add `as_written: [input.files]`."
            yield catalogue.FILES_NOT_OPENED(message, fix, task=entry.id)
            return


def _workspaces_had_their_files(side: SubjectFacts) -> Iterator[Finding]:
    entries = {
        trial.entry.id: trial.entry for trial in side.finished if side.version.gives_a_workspace(trial.entry.task)
    }
    own = side.version.workspace_files
    for named in own.absent if entries else ():
        message = f"At {side.ref} git has no {named}, so agent.workspace_files put nothing in for it."
        yield catalogue.WORKSPACE_FILE_ABSENT(message)
    reported = set()
    for entry in entries.values():
        if entry.is_base_copy:  # a branch that corrects a pattern must be able to pass
            continue
        paths = [*own.sources, *entry.workspace_sources]
        for pattern in entry.task.evaluation.files.unchanged:
            if pattern in entry.task.as_written or (entry.path, pattern) in reported:
                continue
            if not any(matches(path, pattern) for path in paths):
                reported.add((entry.path, pattern))
                message = f"{entry.path}:{entry.line}: `{pattern}` fits no file of the workspace, so it protects none."
                fix = f"Correct it. If it is meant to forbid new files, add `as_written: [{pattern!r}]` to the task."
                yield catalogue.PATTERN_FITS_NO_FILE(message, fix, task=entry.id)


def _tools_were_offered(side: SubjectFacts) -> Iterator[Finding]:
    if side.seen.has(Seen.TASK_TOOL_USED):  # the agent finds the task's tools by itself
        return
    if trial := next((trial for trial in side.finished if trial.task_tools("not-offered")), None):
        message = f"This kind of agent cannot be handed the `tools` of {trial.entry.id}, and it called none of them."
        fix = "Leave out `tools` and check the agent's own, or connect it to AGENTEVAL_MCP_URL or AGENTEVAL_TOOLS_URL."
        yield catalogue.TOOLS_NOT_OFFERED(message, fix, task=trial.entry.id)


def _state_could_change(side: SubjectFacts) -> Iterator[Finding]:
    if side.seen.has(Seen.STATE_RETURNED):
        return
    for entry in (trial.entry for trial in side.finished):
        if entry.task.expected and not entry.tools and "read_state" not in entry.hooks:
            message = f"{entry.path}:{entry.line}: `expected` checks a state that nothing can change."
            fix = "List `tools`, define `read_state` in tasks/_support/, or have the agent return `state`."
            yield catalogue.STATE_UNSEEN(message, fix, task=entry.id)
            return


def no_lost_tool_was_given_back(comparison: Comparison) -> Iterator[Finding]:
    """A task adds the tools that an agent lacks, which would hide that a branch takes one away."""
    had, has = (_tools(side, "stand-in") if side else {} for side in (comparison.base, comparison.head))
    for name, task in _tools(comparison.head, "added").items():
        if name in had and name not in has:
            message = f"At {comparison.head.ref} the agent no longer has the tool `{name}`, but {task} gave it one."
            fix = "Put the tool back or, if it is meant to go, take it out of the task's `tools`."
            yield catalogue.TOOL_GIVEN_BACK(message, fix, task=task)


def _tools(side: SubjectFacts, how: str) -> dict[str, str]:
    """The tools that reached the agent in this way, each with the id of one task that has it."""
    return {name: trial.entry.id for trial in side.trials for name in trial.task_tools(how)}
