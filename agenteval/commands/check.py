"""The command `check`, a smoke test before a paid run.

It runs one live trial and repeats it from the cache. For each task, it also tests that the task's solution passes and
that doing nothing fails.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from agenteval.commands.guards.bans import banned_tools_exist
from agenteval.commands.guards.differences import varying_requests
from agenteval.commands.guards.external import external_requests_were_handled, hosts_called_between_trials
from agenteval.commands.guards.inputs import tasks_reached_the_agent
from agenteval.commands.guards.message import message_was_sent
from agenteval.commands.guards.running import answer_is_known, one_version_ran, server_can_be_judged
from agenteval.commands.run import RunRequest, selected
from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.observations import Seen
from agenteval.core.results.reports import FINISHED, Result, TrialResult
from agenteval.core.trace.records import from_jsonl
from agenteval.core.trace.steps import EndStep
from agenteval.runner.facts import SubjectFacts, facts_of
from agenteval.runner.preflight import require_runnable
from agenteval.runner.repeats import repeat_trials
from agenteval.runner.resources import Resources
from agenteval.runner.runner import Runner
from agenteval.runner.solutions import Played, play_solutions
from agenteval.runner.trial import Trial, TrialRequest
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.suite.library.loading import Entry
from agenteval.versions.project import Project

_PAUSE_BEFORE_REPEAT = 1.0  # seconds, so that a timestamp in the agent's request has changed
_HOW_CALLED = {
    "recorded": "recorded",
    "task": "answered by the task",
    "unmatched": "not answered by the task",
    "direct": "live",
    "connection": "live, by a client that cannot be recorded",
}


class CheckItem(BaseModel):
    """One thing that `check` tested."""

    name: str
    status: Literal["ok", "failed", "skipped"]
    detail: str = ""
    task: str | None = None
    # The task's trial got no score, as in a tool's outage, so nothing is known about the task. It is not in the JSON.
    unscored: bool = Field(default=False, exclude=True)


class CheckResult(Result):
    """The result of `check`."""

    kind: Literal["check"] = "check"
    items: list[CheckItem]

    @property
    def exit_code(self) -> int:
        """1 if a task cannot pass or cannot fail, and otherwise 4 if anything could not be evaluated."""
        failed = [item for item in self.items if item.status == "failed"]
        if any(item.task and not item.unscored for item in failed):
            return 1
        return 4 if failed else 0


def check(project: Project, request: RunRequest) -> CheckResult:
    version = request.version(project)
    entries = selected(project, version, request.options.selection)
    # A replayed answer would say nothing about today's key and model.
    options = replace(request.options, no_cache=not request.options.offline)
    with Resources([version], options.trial_settings(version.config)) as resources:
        runner = Runner(resources)
        require_runnable(resources, entries)
        subject = resources.subject("check", version, options.model)
        solvable = [entry for entry in entries if entry.task.solution and not _needs_own_tools(entry)]
        played = play_solutions(resources, subject, [(entry, entry.task.solution) for entry in solvable])
        solved = {entry.id: one for entry, one in zip(solvable, played, strict=True)}
        idle = play_solutions(resources, subject, [(entry, []) for entry in entries])

        tried = min(
            entries, key=lambda entry: (bool(entry.task.known_failure), not entry.task.rubric, not entry.task.checked)
        )
        [trial] = runner.run([TrialRequest(subject, tried, "check")])
        facts = facts_of(runner, subject)
        if trial.finished and facts.models and not facts.seen.has(Seen.REQUEST_REJECTED, Seen.CALL_NOT_TRACED):
            time.sleep(_PAUSE_BEFORE_REPEAT)
            facts = replace(facts, repeats=repeat_trials(runner, [trial], resources.folder.id))

    about_hosts = list(external_requests_were_handled(facts))
    about_checks = [*server_can_be_judged(facts), *answer_is_known(facts), *banned_tools_exist(facts)]
    findings = list(one_version_ran(facts))
    if trial.result.passed and any(entry.input_files for entry in entries if entry is not tried):
        # This one task may need no file. Only a run of the others can show that the agent opens none.
        findings = [one for one in findings if one.code != catalogue.FILES_NOT_OPENED.code]
    findings += [*varying_requests(facts), *resources.findings]
    others = [one for one in findings if one not in about_hosts + about_checks]
    items = list(_live_items(facts, trial.result, others, project.root))
    items += (CheckItem(name="the checks can be trusted", status="failed", detail=str(one)) for one in about_checks)
    items += _external_hosts(facts, about_hosts)
    for entry, nothing in zip(entries, idle, strict=True):
        items += [_solution_passes(entry, solved.get(entry.id)), _doing_nothing_fails(entry, nothing)]
    return CheckResult(items=items, findings=[finding for finding in findings if finding.effect == "note"])


def _live_items(
    facts: SubjectFacts, result: TrialResult, findings: list[Finding], project: Path
) -> Iterator[CheckItem]:
    """What the one live trial shows. It stops at the first failure that makes the later items meaningless."""
    [trial] = facts.trials
    untested = next((str(one) for one in findings if one.effect == "incomplete"), None)
    if facts.start_failure:
        yield CheckItem(name="the agent starts", status="failed", detail=untested or "")
        return
    yield CheckItem(name="the agent starts", status="ok")
    if gaps := [str(one) for one in tasks_reached_the_agent(facts) if one.effect == "incomplete" and one in findings]:
        yield CheckItem(name="the task fits the agent", status="failed", detail=" ".join(gaps))
        return

    rejections = facts.seen.of_kind(Seen.REQUEST_REJECTED)
    if facts.models:
        yield CheckItem(name="the model answers", status="ok", detail=", ".join(sorted(facts.models)))
    elif rejections or (trial.model_requests and trial.outcome == "error"):
        cause = trial.hide(rejections[0].detail) if rejections else result.error
        yield CheckItem(name="the model answers", status="failed", detail=cause or "")
        return
    elif facts.silent and untested:
        yield CheckItem(name="the model answers", status="failed", detail=f"no call was seen. {untested}")
    else:
        yield CheckItem(name="the model answers", status="skipped", detail="no call was seen")

    finished = result.outcome in FINISHED
    if finished and facts.models:
        yield from _message_item(trial)
    score = "awaits a person's score" if result.nothing_to_score else f"scored {result.score or 0:.2f}"
    if not trial.entry.task.checked:
        score = "has no check, and so no score"
    scored = "; ".join([f"{trial.entry.id} {score}", *(f.message for f in result.failures[:1])])
    yield CheckItem(name="a trial is scored", status="ok" if finished else "failed", detail=result.error or scored)
    trace, skipped = from_jsonl((project / (result.trace or "")).read_bytes())
    whole = bool(trace.of_type(EndStep)) and not skipped
    yield CheckItem(name="a trace is written", status="ok" if whole else "failed", detail=result.trace or "")

    if repeat := facts.repeats.get(trial):
        if repeat.finished and not repeat.miss:
            yield CheckItem(name="a second run is replayed", status="ok")
        else:
            cause = "its requests vary" if repeat.miss else "it did not finish"
            yield CheckItem(name="a second run is replayed", status="skipped", detail=cause)


def _message_item(trial: Trial) -> Iterator[CheckItem]:
    """An item if the task's message is in no model request."""
    task, sent = trial.entry.task, message_was_sent(trial.trace)
    if sent == "yes" or "input.message" in task.as_written:
        return
    item = partial(CheckItem, name="the model gets the message")
    if sent == "unknown":
        yield item(status="skipped", detail="its text is in no prompt, but may have been embedded or stand for a file")
        return
    detail = (
        f"the message of {trial.entry.id} is in no model request, so the agent may answer every task alike. "
        f"See that `agent` in {CONFIG_PATH} names what takes the user's message, and that it passes the message on. "
        "If it is meant not to, add `as_written: [input.message]` to the task."
    )
    yield item(status="failed", detail=detail)


def _external_hosts(facts: SubjectFacts, findings: list[Finding]) -> Iterator[CheckItem]:
    """The items about the live trial's external HTTP requests."""
    [trial] = facts.trials
    called = [f"{call.subject} ({_HOW_CALLED[call.detail]})" for call in facts.seen.of_kind(Seen.HOST_CALLED)]
    called += (f"{host} (live, while the agent starts)" for host in sorted(hosts_called_between_trials(facts)))
    if called:
        yield CheckItem(name="outside hosts", status="ok", detail=trial.hide(", ".join(dict.fromkeys(called))))
    for finding in findings:
        if finding.effect == "incomplete" or finding.code == "some-calls-unseen":
            yield CheckItem(name="outside calls are handled", status="failed", detail=str(finding))


def _needs_own_tools(entry: Entry) -> bool:
    """Whether the task expects a state that only the agent's own tools can reach, and a solution cannot."""
    return bool(entry.task.expected and not entry.tools)


def _problems(played: Played) -> str:
    """Why a scripted trial failed or got no score, redacted."""
    result, trace, hide = played
    problems = [failure.message for failure in result.failures] or [result.error or ""]
    refused = (call for call in trace.calls if call.status in ("unknown_tool", "invalid_arguments"))
    problems += (f"{call.tool}: {call.result['error']}" for call in refused)
    return hide("; ".join(filter(None, problems)))


def _solution_passes(entry: Entry, played: Played | None) -> CheckItem:
    item = partial(CheckItem, name="its solution passes", task=entry.id)
    if played is None:
        why = "only the agent's own tools can reach this state" if _needs_own_tools(entry) else "no `solution`"
        return item(status="skipped", detail=why)
    result, problems = played.result, _problems(played)
    if (result.passed or result.nothing_to_score) and not problems:
        return item(status="ok")
    return item(status="failed", detail=problems, unscored=result.is_error)


def _doing_nothing_fails(entry: Entry, played: Played) -> CheckItem:
    item, result = partial(CheckItem, name="doing nothing fails", task=entry.id), played.result
    if result.is_error:
        return item(status="failed", detail=_problems(played), unscored=True)
    if not entry.task.checked:
        return item(status="skipped", detail="it has no check")
    if result.failures:
        return item(status="ok")
    if entry.task.rubric or result.reviews:
        return item(status="skipped", detail="only the judge or a person can tell")
    return item(
        status="failed", detail="an agent that does nothing passes. Add a check that needs an answer or an action."
    )
