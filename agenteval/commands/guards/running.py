"""Did the agent run, and could agenteval see what it did?

A task that crashed or timed out in every trial of both sides was not tested, so the diff is `incomplete`, unless one
of up to eight more trials of head finishes. A task that merely fails on both sides does not change the verdict. One
that is labelled `known_failure` may also crash, though a drop in it still blocks. If no trial finishes, or every
task scores 0, the diff is `incomplete` whatever the labels.
"""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from agenteval.commands.guards.bans import banned_tools_exist
from agenteval.commands.guards.external import external_requests_were_handled
from agenteval.commands.guards.inputs import tasks_reached_the_agent
from agenteval.commands.guards.models import overrides_hit_their_models
from agenteval.commands.guards.unread import unread_traffic_hid_nothing
from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.jsondata import to_text
from agenteval.core.observations import Seen
from agenteval.core.wording import shorten
from agenteval.runner.facts import SubjectFacts
from agenteval.runner.trial import Trial
from agenteval.suite.checks.check import Needs
from agenteval.suite.checks.classification import ClassLabel
from agenteval.suite.checks.json_answer import JsonAnswer
from agenteval.suite.library.sources import SUPPORT_DIR

if TYPE_CHECKING:  # `run` uses this module too, and should not have to import the diff's modules
    from agenteval.commands.diff.comparison import Comparison

_USE_THE_VARIABLES = (
    "If the agent uses a model, call it with httpx, requests, aiohttp, urllib, botocore or Node's fetch, or let its "
    "client take its address from OPENAI_BASE_URL or ANTHROPIC_BASE_URL."
)


def both_sides_ran(comparison: Comparison) -> Iterator[Finding]:
    base, head, planned = comparison.base, comparison.head, comparison.plan.base.version
    if planned and base is None:
        message = f"The agent does not run at {planned.revision.ref}, which has no config yet."
        yield catalogue.NO_BASE(message)
    if base:
        yield from _agent_ran(base)
        if base.silent and head.models:  # a fault that only base has must not hold up its own fix
            message = f"At {base.ref} no model call reached agenteval, so there was nothing to replay."
            yield catalogue.BASE_CALLS_UNSEEN(message)
    yield from one_version_ran(head, called_before=bool(base and base.models))


def one_version_ran(side: SubjectFacts, *, called_before: bool = False) -> Iterator[Finding]:
    """Checks the version under test: head in a diff, or the only version in `agenteval run`."""
    yield from _agent_ran(side)
    yield from server_can_be_judged(side)
    yield from answer_is_known(side)
    yield from banned_tools_exist(side)
    yield from tasks_reached_the_agent(side)
    if side.silent:
        yield from _no_call_was_seen(side, called_before)
    else:
        yield from _settings_were_applied(side)
        yield from overrides_hit_their_models(side)
    yield from unread_traffic_hid_nothing(side)
    yield from external_requests_were_handled(side)
    yield from _findings_of_trials(side)


def _findings_of_trials(side: SubjectFacts) -> Iterator[Finding]:
    """The findings recorded with `Observations.add_finding`. Each kind is reported once, for its first task."""
    reported = set()
    for trial in side.trials_with(Seen.FINDING):
        for one in trial.observations.of_kind(Seen.FINDING):
            if one.subject not in reported:
                reported.add(one.subject)
                yield catalogue.KINDS[one.subject](trial.hide(one.detail), task=trial.entry.id)


def _agent_ran(side: SubjectFacts) -> Iterator[Finding]:
    if side.start_failure:
        message = f"At {side.ref} the agent does not start: {side.start_failure.rstrip('.')}."
        yield catalogue.DOES_NOT_START(message, _how_to_start(side))
    elif side.never_finished:
        first = next(trial for trial in side.trials if trial.failed)
        message = f"At {side.ref} the agent finished no trial: {shorten(str(first.result.error), 500).rstrip('.')}."
        yield catalogue.NO_TRIAL_FINISHED(message, see_why(first.entry.id))
    if paths := sorted(side.seen.subjects(Seen.CALL_NOT_TRACED)):
        yield catalogue.CALLS_PASSED_ON(
            f"These calls were passed on, but not traced or cached: {', '.join(paths[:5])}."
        )
    if ignored := [path for path in side.seen.subjects(Seen.IGNORED_FILE_READ) if not path.startswith(SUPPORT_DIR)]:
        message = f"The agent reads {min(ignored)}, which its fingerprint leaves out."
        yield catalogue.READS_IGNORED_FILE(message)


def server_can_be_judged(side: SubjectFacts) -> Iterator[Finding]:
    """Base is not asked, so that the change which adds the missing line can pass."""
    if side.finished and not side.kind.versioned and not side.version.config.agent.reuse:
        message = "agenteval cannot restart this server, so what it remembers of one trial may decide the next."
        fix = (
            "If it keeps nothing from one conversation to the next, add `reuse: true` under `agent`. "
            "Otherwise add `serve`, and each trial gets a new server."
        )
        yield catalogue.SERVER_REUSED(message, fix)


def answer_is_known(side: SubjectFacts) -> Iterator[Finding]:
    """Base is not asked here either. A task that checks fields of the JSON says that the whole of it is the answer."""
    taken_whole = side.trials_with(Seen.REPLY_TAKEN_WHOLE)
    whole = [trial for trial in taken_whole if trial.finished and not _checks_only_fields(trial)]
    if whole:
        message = (
            f"At {side.ref} the agent's JSON has no `output`, so checks read all of it, "
            "and could pass on another field while the answer is wrong."
        )
        path = whole[0].hide(min(whole[0].observations.subjects(Seen.REPLY_TAKEN_WHOLE)))
        fix = f"Add `answer: {to_text(path)}` under `agent`."
        if path != "@":
            fix += ' If the whole JSON is the answer, add `answer: "@"` instead.'
        yield catalogue.REPLY_TAKEN_WHOLE(message, fix)


def _checks_only_fields(trial: Trial) -> bool:
    """Whether its checks of the answer all say where in the JSON they look."""
    stated = [(check, wanted) for check, _, wanted in trial.entry.task.checks if check.needs is Needs.ANSWER]
    return bool(stated) and all(
        isinstance(check, JsonAnswer) or (isinstance(check, ClassLabel) and wanted.field) for check, wanted in stated
    )


def see_why(task: str) -> str:
    return f"See why with `agenteval show {shlex.quote(task)}`."


def _how_to_start(side: SubjectFacts) -> str:
    raised = side.seen.subjects(Seen.START_RAISED)
    if "ModuleNotFoundError" in raised:
        ran_with = f"It ran with {side.interpreter}. " if side.interpreter else ""
        return f"{ran_with}Check the `agent` entry, or set agent.interpreter."
    if "FileNotFoundError" in raised:
        return "A checkout has no file that git ignores: list those under agent.include, or make them in agent.setup."
    return ""


def _no_call_was_seen(side: SubjectFacts, called_before: bool) -> Iterator[Finding]:
    """An agent may use no model at all. That is a problem only where a setting or a check needs its calls."""
    fix = _USE_THE_VARIABLES
    message = "No model call of the agent reached agenteval, so no call was traced or cached."
    if not side.kind.versioned:
        message, fix = "agenteval did not start this server, so no call was traced or cached.", "Add agent.serve."
    elif called_before:
        message = f"No model call of the agent reached agenteval at {side.ref}, though base made some."
    elif side.seen.has(Seen.TEXT_EMBEDDED):
        message = (
            "Only the agent's embeddings reached agenteval. If it also calls a model, that was not traced or cached."
        )
    yield catalogue.CALLS_UNSEEN(message, fix)

    unseen = f"At {side.ref} no model call reached agenteval, so"
    yield from _settings_not_applied(side, unseen, fix)
    yield from _checks_cannot_see(side.trials, unseen)


def _settings_were_applied(side: SubjectFacts) -> Iterator[Finding]:
    if as_asked := side.seen.subjects(Seen.OVERRIDES_SKIPPED):
        cause = (
            f"At {side.ref} the calls to {', '.join(sorted(as_asked))} are signed, in a format that agenteval cannot "
            "read, or for another host than the entry's base_url, so"
        )
        fix = "Set the model and its address in the agent's own code."
        if as_asked >= side.models:
            yield from _settings_not_applied(side, cause, fix)
        else:
            yield catalogue.SETTINGS_PARTLY_APPLIED(f"{cause} the `models` entry left them as they were.", fix)


def _settings_not_applied(side: SubjectFacts, cause: str, fix: str) -> Iterator[Finding]:
    if unapplied := ", ".join(side.model.overrides):
        message = f"{cause} the chosen model's settings ({unapplied}) were not applied."
        yield catalogue.SETTINGS_NOT_APPLIED(message, fix)


def _checks_cannot_see(trials: list[Trial], unseen: str) -> Iterator[Finding]:
    """A limit on tool calls or tokens cannot fail if no trial shows any. `unseen` gives the cause."""
    visible = {
        "tool_calls": any(trial.observations.has(Seen.CALLS_REPORTED, Seen.TOOL_CALLED) for trial in trials),
        "tokens": any(trial.observations.has(Seen.TOKENS_COUNTED) for trial in trials),
    }
    blind = set()
    for entry in (trial.entry for trial in trials if trial.finished):
        for check, _, _ in entry.task.checks:
            is_served = check.must_see == "tool_calls" and entry.tools  # we see the calls of the task's own tools
            if check.must_see and not visible[check.must_see] and not is_served:
                blind.add(entry.id)
    if blind:
        message = f"{unseen} the limits on tool calls or tokens in {', '.join(sorted(blind)[:3])} could not be checked."
        yield catalogue.CHECK_CANNOT_SEE(message, task=min(blind))


def head_still_starts(comparison: Comparison) -> Iterator[Finding]:
    plan = comparison.plan
    judged = any(task.status not in ("error", "new") for task in comparison.scores.tasks)
    if comparison.head.start_failure and judged and "suite" not in plan.accepted:
        message = f"The agent starts at {plan.heading.base.ref}, and not at {plan.heading.head.ref}."
        yield catalogue.NO_LONGER_STARTS(message, fix="")


def base_had_its_time(comparison: Comparison) -> Iterator[Finding]:
    own, given = comparison.plan.base_timeout, comparison.plan.settings.run.timeout
    cut = [task.id for task in comparison.scores.tasks if any(run.outcome == "timeout" for run in task.base.runs)]
    if cut and given < own:
        message = f"Base times out on {cut[0]} under this branch's run.timeout of {given:g} s. Its own is {own:g} s."
        yield catalogue.BASE_CUT_SHORT(message, task=cut[0])
