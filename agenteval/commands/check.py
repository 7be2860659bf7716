"""The smoke test before a paid run."""

import asyncio
from dataclasses import replace
from typing import Literal

from pydantic import BaseModel

from agenteval.agents.pool import ScriptedAgent
from agenteval.commands.run import open_session, selected
from agenteval.diffing import bypass
from agenteval.diffing.cache_misses import first_miss
from agenteval.diffing.findings import Findings
from agenteval.engine.engine import Engine
from agenteval.engine.job import Job
from agenteval.engine.options import Options
from agenteval.engine.subject import Subject
from agenteval.library.loading import Entry
from agenteval.library.task import Solution
from agenteval.project import Project
from agenteval.results.reports import TrialResult
from agenteval.trace.records import Trace, from_jsonl

_CLOCK_TICK = 1.0  # so that a timestamp in whole seconds has moved on


class Item(BaseModel):
    name: str
    status: Literal["ok", "failed", "skipped"]
    detail: str = ""
    task: str | None = None


class CheckResult(BaseModel):
    format: int = 1
    kind: Literal["check"] = "check"
    items: list[Item]
    notices: list[str]

    @property
    def exit_code(self) -> int:
        failed = [item for item in self.items if item.status == "failed"]
        return 1 if any(item.task for item in failed) else 4 if failed else 0


def check(project: Project, ref: str | None, options: Options) -> CheckResult:
    version = project.version(project.revisions.resolve(ref))
    entries = selected(project, version, options)
    # A replayed answer would say nothing about today's key and model.
    with open_session(version, replace(options, no_cache=not options.offline)) as engine:
        engine.require_runnable(entries)
        subject = engine.subject("check", version, options.model)
        on_tasks = engine.each(entries, lambda entry: _check_task(engine, subject, entry))
        findings = Findings(notices=list(project.notices))
        tried = next((entry for entry in entries if entry.task.rubric), entries[0])
        live = _check_live(engine, subject, tried, findings)
        seen = subject.observed
        if seen.finished and seen.answered_calls and not seen.rejected_calls and not seen.untraced_paths:
            live += _check_replay(engine, subject, tried, options.model, findings)
    return CheckResult(items=[*live, *(item for items in on_tasks for item in items)], notices=findings.notices)


def _check_live(engine: Engine, subject: Subject, entry: Entry, findings: Findings) -> list[Item]:
    result = engine.run([Job(subject, entry, "check")])[0].result
    findings.note_subjects(engine, [subject])
    if subject.agent.start_failure:
        return [Item(name="the agent starts", status="failed", detail=findings.untested[0])]
    items = [Item(name="the agent starts", status="ok")]
    if subject.observed.answered_calls:
        items.append(
            Item(name="the model answers", status="ok", detail=", ".join(sorted(subject.observed.used_models)))
        )
    elif cause := subject.observed.first_rejection or (result.outcome == "error" and result.error):
        return [*items, Item(name="the model answers", status="failed", detail=cause)]
    elif subject.observed.silent and (cause := bypass.own_address(subject) or next(iter(findings.untested), None)):
        items.append(Item(name="the model answers", status="failed", detail=f"no call was seen. {cause}"))
    else:
        items.append(Item(name="the model answers", status="skipped", detail="no call was seen"))
    finished = result.outcome in ("completed", "max_steps_reached")
    scored = "; ".join([f"{entry.id} scored {result.score or 0:.2f}", *(one.message for one in result.failures[:1])])
    items.append(Item(name="a trial is scored", status="ok" if finished else "failed", detail=result.error or scored))
    trace, skipped = from_jsonl((engine.repo.project / (result.trace or "")).read_bytes())
    whole = bool(trace.of_type("end")) and not skipped
    return [*items, Item(name="a trace is written", status="ok" if whole else "failed", detail=result.trace or "")]


def _check_replay(engine: Engine, subject: Subject, entry: Entry, model: str | None, findings: Findings) -> list[Item]:
    """Runs the trial again from the cache alone, in a new worker, since an id may be drawn at import."""
    runner = engine.subject("check", subject.version, model).runner
    runner = replace(runner, route=replace(runner.route, replay_only=True), retries=0)

    async def run_again(entry: Entry) -> Trace:
        await asyncio.sleep(_CLOCK_TICK)
        return (await runner.run(entry, "check", engine.pool(entry))).trace

    [trace] = engine.each([entry], run_again)
    live, redactor = subject.observed.first_trials[entry.id], engine.redaction.redactor(entry, trace)
    miss = first_miss(
        engine.gateway.masks,
        entry.id,
        live.calls,
        trace.model_calls,
        lambda text: engine.redaction.text(live.hide(text), redactor),
    )
    findings.notices += filter(None, [miss])
    if trace.finished and not miss:
        return [Item(name="a second run is replayed", status="ok")]
    cause = "its requests vary" if miss else "it did not finish"
    return [Item(name="a second run is replayed", status="skipped", detail=cause)]


async def _check_task(engine: Engine, subject: Subject, entry: Entry) -> list[Item]:
    async def play(script: list[Solution]) -> TrialResult:
        agent = ScriptedAgent(script, await engine.gateway.open_endpoint())
        runner = replace(subject.runner, agent=agent, with_faults=False, retries=0)
        async with engine.task_lock(entry):
            trace = (await runner.run(entry, "check", engine.pool(entry))).trace
        result, _ = await engine.grader.grade(entry, "check", trace, None, engine.pool(entry), None)
        redactor = engine.redaction.redactor(entry, trace)
        problems = [failure.message for failure in result.failures] or [result.error or ""]
        refused = (call for call in trace.calls if call["status"] in ("unknown_tool", "invalid_arguments"))
        problems += (f"{call['tool']}: {call['result']['error']}" for call in refused)
        return result.model_copy(update={"error": engine.redaction.text("; ".join(filter(None, problems)), redactor)})

    task = entry.task
    solves = Item(name="its solution passes", status="skipped", detail="no `solution`", task=entry.id)
    if task.expected and not entry.tools:
        solves.detail = "only the agent's own tools can reach this state"
    elif task.solution:
        solved = await play(task.solution)
        solves.status, solves.detail = "ok" if solved.passed and not solved.error else "failed", solved.error or ""

    idle = await play([])
    fails = Item(name="doing nothing fails", status="ok", task=entry.id)
    if idle.score is None:
        fails.status, fails.detail = "failed", idle.error or ""
    elif idle.passed and (task.rubric or idle.reviews):
        fails.status, fails.detail = "skipped", "only the judge or a person can tell"
    elif idle.passed:
        fails.status, fails.detail = (
            "failed",
            "an agent that does nothing passes. Add a check that needs an answer or an action.",
        )
    return [solves, fails]
