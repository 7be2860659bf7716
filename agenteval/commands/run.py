"""Scoring one version."""

from dataclasses import dataclass, field, replace

from agenteval.config import Gate
from agenteval.diffing.guards.running import one_version_ran
from agenteval.diffing.guards.scores import missed_thresholds, unscored_trials
from agenteval.diffing.result import Figures
from agenteval.engine.engine import Engine, Progress
from agenteval.engine.git_notes import record_scores
from agenteval.engine.options import Options, with_thresholds
from agenteval.engine.subject import Job, Subject
from agenteval.environments.version import Version
from agenteval.errors import AgentevalError
from agenteval.findings import verdict
from agenteval.library.loading import Entry
from agenteval.library.selection import Selection
from agenteval.project import Project, or_default, stamp
from agenteval.results.reports import Plan, RunResult
from agenteval.results.summary import labels_of, summarize, task_result
from agenteval.store.baselines import Baseline, baseline_path, save_baseline


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    ref: str | None = None
    threshold: float | None = None
    min_pass_rate: float | None = None
    options: Options = field(default_factory=Options)

    def version(self, project: Project) -> Version:
        return project.version(project.revisions.resolve(self.ref))

    def gate(self, version: Version) -> Gate:
        return with_thresholds(version.config.gate, self.threshold, self.min_pass_rate)


def selected(project: Project, version: Version, selection: Selection) -> list[Entry]:
    entries = project.library(version).entries
    return [entries[name] for name in or_default(selection, version.config).choose(entries.values())]


def _jobs(engine: Engine, subject: Subject, entries: list[Entry]) -> list[Job]:
    engine.require_runnable(entries)
    return [Job(subject, entry, str(n)) for entry in entries for n in range(engine.settings.least_trials(entry))]


def run_version(project: Project, request: RunRequest, progress: Progress | None = None) -> RunResult:
    return score_version(project, request.version(project), request, progress)


def score_version(project: Project, version: Version, request: RunRequest, progress: Progress | None) -> RunResult:
    options, gate = request.options, request.gate(version)
    with Engine([version], options.engine_settings(version.config.run, version.config.cache), progress) as engine:
        engine.expect(version)
        entries, library = selected(project, version, options.selection), project.library(version)
        subject = engine.subject("run", version, options.model)
        trials = iter(engine.run(_jobs(engine, subject, entries)))
        drawn = [(entry, [next(trials) for _ in range(engine.settings.least_trials(entry))]) for entry in entries]
        tasks = [task_result(labels_of(entry), [trial.result for trial in own]) for entry, own in drawn]
        summary, share_scored = summarize(tasks), sum(task.score is not None for task in tasks) / len(tasks)
        findings = [
            *project.unread_tasks(library, version.revision.ref),
            *one_version_ran(engine.facts(subject)),
            *unscored_trials(run for task in tasks for run in task.runs),
            *missed_thresholds(gate, Figures(summary.avg_score, summary.pass_rate), share_scored),
            *record_scores(subject, library, drawn, engine.cache_id),
            *engine.findings,
        ]
        result = RunResult(
            **dict(stamp(version, library, options.model)),
            verdict=verdict((task.status for task in tasks), findings),
            findings=findings,
            usage=engine.usage,
            summary=summary,
            tasks=tasks,
        )
        engine.folder.save(result)
    return result


def preview_run(project: Project, request: RunRequest) -> Plan:
    """What --dry-run says."""
    version, options = request.version(project), request.options
    entries = selected(project, version, options.selection)
    with Engine([version], options.engine_settings(version.config.run, version.config.cache)) as engine:
        subject = engine.subject("run", version, options.model)
        side = engine.preview(subject, _jobs(engine, subject, entries))
    findings = [*project.unread_tasks(project.library(version), version.revision.ref), *engine.findings]
    return Plan(tasks=len(entries), sides=[side], findings=findings)


def run_for_baseline(
    project: Project, name: str, request: RunRequest, progress: Progress | None
) -> tuple[RunResult, str]:
    """Scores every task and saves the result, if it is whole. Also returns what became of the file."""
    path = baseline_path(name)
    if request.options.selection:
        raise AgentevalError("A baseline covers every task that `run` does. Leave out the filters, or set run.sets.")
    # Thresholds are for gating; a low score is as worth recording as a high one.
    result = run_version(project, replace(request, threshold=0, min_pass_rate=0), progress)
    if result.verdict != "ok":
        return result, f"{path} was not written: the run was not whole."
    written = save_baseline(project.root, name, Baseline.of(result))
    return result, f"{path} is saved. Commit it." if written else f"{path} is unchanged."
