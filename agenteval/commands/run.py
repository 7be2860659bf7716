"""Scoring one version."""

from collections.abc import Sequence
from typing import Any

from agenteval.config import Gate
from agenteval.diffing.findings import Findings
from agenteval.engine.engine import Engine
from agenteval.engine.git_notes import record
from agenteval.engine.job import Job
from agenteval.engine.options import Options
from agenteval.engine.subject import Subject
from agenteval.environments.version import Version
from agenteval.errors import AgentevalError
from agenteval.library.loading import Entry
from agenteval.project import Project, or_default, stamp
from agenteval.results.reports import Plan, PlannedSide, RunResult
from agenteval.results.summary import labels_of, summarize, task_result


def selected(project: Project, version: Version, options: Options) -> list[Entry]:
    entries = project.library(version).entries
    return [entries[name] for name in or_default(options.selection, version.config).choose(entries.values())]


def open_session(version: Version, options: Options) -> Engine:
    return Engine([version], version.config.run, version.config.cache, options)


def least_trials(engine: Engine, entry: Entry) -> int:
    return max(engine.settings.trials, entry.task.trials)


def _jobs(engine: Engine, subject: Subject, entries: Sequence[Entry]) -> list[Job]:
    engine.require_runnable(entries)
    return [Job(subject, entry, str(index)) for entry in entries for index in range(least_trials(engine, entry))]


def with_thresholds(gate: Gate, threshold: float | None, min_pass_rate: float | None) -> Gate:
    given: dict[str, Any] = {"threshold": threshold, "min_pass_rate": min_pass_rate}
    for name, value in given.items():
        if value is not None and not 0 <= value <= 1:
            raise AgentevalError(f"--{name.replace('_', '-')} must be from 0 to 1.")
    return gate.model_copy(update={name: value for name, value in given.items() if value is not None})


def run_version(
    project: Project,
    ref: str | None,
    options: Options,
    threshold: float | None = None,
    min_pass_rate: float | None = None,
) -> RunResult:
    return score_version(project, project.version(project.revisions.resolve(ref)), options, threshold, min_pass_rate)


def score_version(
    project: Project, version: Version, options: Options, threshold: float | None, min_pass_rate: float | None
) -> RunResult:
    gate = with_thresholds(version.config.gate, threshold, min_pass_rate)
    with open_session(version, options) as engine:
        engine.expect(version)
        entries = selected(project, version, options)
        subject = engine.subject("run", version, options.model)
        trials = iter(engine.run(_jobs(engine, subject, entries)))
        drawn = [(entry, [next(trials) for _ in range(least_trials(engine, entry))]) for entry in entries]
        tasks = [task_result(labels_of(entry), [trial.result for trial in own]) for entry, own in drawn]
        summary = summarize(tasks)
        findings = Findings(notices=list(project.notices))
        findings.note_subjects(engine, [subject])
        findings.note_errors(run for task in tasks for run in task.runs)
        share_scored = sum(task.score is not None for task in tasks) / len(tasks)
        findings.note_thresholds(gate, summary.avg_score, summary.pass_rate, share_scored)
        stamped = stamp(version, project.library(version), options.model)
        result = RunResult(**dict(stamped), usage=engine.usage, summary=summary, tasks=tasks)
        findings.notices += record(project, subject, drawn)
        findings.conclude(result)
        engine.folder.save(result)
    return result


def planned_side(engine: Engine, subject: Subject, jobs: Sequence[Job], stored: int = 0) -> PlannedSide:
    to_run = [job.entry.id for job in jobs if not engine.is_cached(job)]
    revision = subject.version.revision
    return PlannedSide(
        ref=revision.ref,
        commit=revision.commit,
        cached=stored + len(jobs) - len(to_run),
        to_run=len(to_run),
        tasks_to_run=sorted(set(to_run)),
    )


def plan_run(project: Project, ref: str | None, options: Options) -> Plan:
    version = project.version(project.revisions.resolve(ref))
    entries = selected(project, version, options)
    with open_session(version, options) as engine:
        subject = engine.subject("run", version, options.model)
        side = planned_side(engine, subject, _jobs(engine, subject, entries))
    return Plan(tasks=len(entries), sides=[side], notices=project.notices)
