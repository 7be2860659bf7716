"""The commands that a diff's story ends with, ready to paste."""

import re
import shlex
from dataclasses import dataclass

from agenteval.core import catalogue
from agenteval.core.results.accepting import names_to_accept
from agenteval.core.results.reports import DiffResult, TaskDiff
from agenteval.ui.report import metrics, search_table
from agenteval.ui.report.draft_advice import draft_advice
from agenteval.ui.report.story_verdict import has_checks
from agenteval.versions.repo.revisions import ACCEPT_TRAILER

# No trailer is offered for an agent that does not run, and none lifts a missed `--require`.
_NOT_TO_ACCEPT = (catalogue.NO_LONGER_STARTS.code, catalogue.FAILS_LIVE.code, catalogue.CLAIM_MISSED.code)
_STARTS_AS_JSON = re.compile(r'\s*(?:```(?:json)?\s*)?(?:\{|\[\s*[\[\]{"])')


@dataclass(frozen=True)
class NextStep:
    """A command, and what it is for. The label holds no text of the user's, except in a refusal."""

    label: str
    command: str


def steps(result: DiffResult, broken: list[TaskDiff]) -> list[NextStep]:
    """The most useful comes first."""
    if result.verdict == "refused":
        ways = (way.rpartition("   ") for way in result.reasons)
        return [NextStep(what[:1].upper() + what[1:], command.strip()) for command, _, what in ways]
    found = [_look(result, broken), _find_the_cause(result, broken), _accept(result), _pin(result)]
    if advice := draft_advice(result):
        found.append(NextStep(advice.sentence.removesuffix(":"), advice.command))
    return list(filter(None, found))


def _look(result: DiffResult, broken: list[TaskDiff]) -> NextStep | None:
    if result.from_files:
        return None
    if broken:
        return NextStep("See both sides", shlex.join(["agenteval", "show", broken[0].id]))
    if result.behaviour or (result.preference and result.preference.head + result.preference.base):
        return NextStep("See both sides", "agenteval show --changed")
    return None


def blame_command(result: DiffResult, name: str, *, is_feature: bool = False) -> str | None:
    """The command that blames a task, metric or feature. None if the sides have the same code or base is no commit."""
    tool_edited = any(finding.code == "tool-edited" for finding in result.findings)  # fingerprints leave out tasks/
    if result.base.dirty or (result.base.fingerprint == result.head.fingerprint and not tool_edited):
        return None
    command = search_table.blame_command(
        name, result.base, result.head, result.range, result.tasks_from, is_feature=is_feature
    )
    return f"{command} --inputs {shlex.quote(result.inputs)}" if result.inputs else command


def _find_the_cause(result: DiffResult, broken: list[TaskDiff]) -> NextStep | None:
    if blocking := metrics.regressed(result):
        command = blame_command(result, blocking[0].name)
        return NextStep("Find the cause", command) if command else None
    worst = next((task for task in broken if task.status == "regressed"), None)
    if worst is None and result.behaviour and result.verdict != "ok":
        command = blame_command(result, result.behaviour[0].feature, is_feature=True)
        return NextStep("Find the cause", command) if command else None
    if worst is None or not (command := blame_command(result, worst.id)):
        return None
    if worst.culprit and worst.culprit.hunks:
        return NextStep("Get the revert", f"{command} --patch revert.patch")
    return NextStep("Find the cause", command)


def _accept(result: DiffResult) -> NextStep | None:
    """The commit that accepts what blocks. A trailer counts only in a commit that head has and base has not."""
    codes = [finding.code for finding in result.findings if finding.effect != "note"]
    has_commits = not (result.from_files or result.unchanged_code or result.base.commit == result.head.commit)
    if not has_commits or any(code in _NOT_TO_ACCEPT for code in codes):
        return None
    if not (names := names_to_accept(result)):
        return None
    label = "If all of it is meant" if names == ["suite"] else "If it is meant"
    trailer = f"{ACCEPT_TRAILER}: {', '.join(names)}"
    return NextStep(label, f"git commit --allow-empty -m 'Accept the change' -m {shlex.quote(trailer)}")


def _pin(result: DiffResult) -> NextStep | None:
    if result.verdict != "ok" or has_checks(result) or result.behaviour or result.preference:
        return None
    runs = (run for task in result.tasks for run in task.head.runs)
    if not any(run.steps or _STARTS_AS_JSON.match(run.answer) for run in runs):
        return None  # `pin` finds nothing in prose
    inputs = ["--inputs", result.inputs] if result.inputs else []
    return NextStep("To write checks from what the agent steadily does", shlex.join(["agenteval", "pin", *inputs]))
