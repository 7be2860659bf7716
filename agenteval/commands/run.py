"""Scoring one version, on one model or on several."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from agenteval.commands.corrected_rate import corrected_pass_rate
from agenteval.commands.diff.result import Figures
from agenteval.commands.failed import failed_last_time
from agenteval.commands.guards.metrics import missed_minimums
from agenteval.commands.guards.reviews import answers_were_reviewed
from agenteval.commands.guards.running import one_version_ran
from agenteval.commands.guards.scores import known_failure, missed_thresholds, unscored_trials
from agenteval.commands.judge_trust import JudgeTrust, known_marks
from agenteval.commands.metric_names import possible_metrics, require_known
from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError
from agenteval.core.findings import Finding, verdict
from agenteval.core.jsondata import encode
from agenteval.core.metrics import confusion_of, metric_values
from agenteval.core.results.models import ModelsResult
from agenteval.core.results.reports import OnTrial, PlanResult, RunResult, TaskResult, Usage
from agenteval.core.results.summary import share_scored, summarize, task_result
from agenteval.core.wording import plural
from agenteval.gateway.budget import unpriced
from agenteval.gateway.own_calls import has_price
from agenteval.runner.facts import facts_of
from agenteval.runner.git_notes import record_scores
from agenteval.runner.preflight import preview, require_runnable
from agenteval.runner.resources import Resources
from agenteval.runner.runner import Runner
from agenteval.runner.subject import Subject
from agenteval.runner.trial import Trial, TrialRequest
from agenteval.suite.config.file import Run
from agenteval.suite.config.gate import Gate
from agenteval.suite.library.labels import labels_of, planned_tasks, with_texts
from agenteval.suite.library.loading import Entry, without_repeated_inputs
from agenteval.suite.library.selection import Selection
from agenteval.suite.options import Options, with_thresholds
from agenteval.versions.project import Project, stamp, with_default_sets
from agenteval.versions.store.baselines import Baseline, baseline_path, save_baseline
from agenteval.versions.store.files import write_atomically
from agenteval.versions.store.runs import LAST_MODELS
from agenteval.versions.version import Version, agent_environment


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    """The arguments of `agenteval run`."""

    ref: str | None = None
    threshold: float | None = None
    min_pass_rate: float | None = None
    failed: bool = False
    message: str | None = None
    options: Options = field(default_factory=Options)

    def version(self, project: Project) -> Version:
        return project.version(project.revisions.resolve(self.ref))

    def gate(self, version: Version) -> Gate:
        gate = version.config.gate if self.message is None else Gate()  # The config's limits are for the suite.
        return with_thresholds(gate, self.threshold, self.min_pass_rate)

    def tasks(self, project: Project, version: Version, models: Sequence[str] = ()) -> list[Entry]:
        """The tasks to run. With several `models`, all of them run the same tasks."""
        selection = self.options.selection
        if self.message is not None:
            if selection or self.failed or project.inputs:
                raise AgentevalError("--message runs that input alone. Leave out --failed, --inputs and the filters.")
            return [project.task_for_message(version, self.message)]
        entries = selected(project, version, selection)
        if not self.failed:
            return entries
        failed = failed_last_time(project.root, entries, models or [self.options.model])
        return [entry if self.options.trials else _with_trials(entry, trials) for entry, trials in failed]


def _with_trials(entry: Entry, least: int) -> Entry:
    return replace(entry, task=entry.task.model_copy(update={"trials": max(entry.task.trials, least)}))


def selected(project: Project, version: Version, selection: Selection, *, as_saved: bool = False) -> list[Entry]:
    library = project.library(version)
    project.require_whole(library, version.revision)
    inputs = project.input_tasks(version, as_saved=as_saved)
    entries = library.entries | inputs
    selection = with_default_sets(selection, version.config, has_inputs=bool(project.inputs))
    chosen = {name: entries[name] for name in selection.choose(entries.values())}
    return list(without_repeated_inputs(chosen, inputs).values())


def _requests(runner: Runner, subject: Subject, entries: list[Entry]) -> list[TrialRequest]:
    require_runnable(runner.resources, entries)
    return [
        TrialRequest(subject, entry, str(n))
        for entry in entries
        for n in range(runner.resources.settings.least_trials(entry))
    ]


def run_version(project: Project, request: RunRequest, progress: OnTrial | None = None) -> RunResult:
    return _score_version(project, request.version(project), request, progress)


def _score_version(
    project: Project,
    version: Version,
    request: RunRequest,
    progress: OnTrial | None,
    gate: Gate | None = None,
    entries: list[Entry] | None = None,
) -> RunResult:
    options, gate = request.options, gate or request.gate(version)
    with Resources([version], options.trial_settings(version.config)) as resources:
        runner = Runner(resources, progress)
        resources.warm_up_if_new(version)
        entries, library = entries or request.tasks(project, version), project.library(version)
        if gate.metrics:
            require_known(gate.metrics, possible_metrics(library.entries.values()))
        subject = resources.subject("run", version, options.model)
        trials = iter(runner.run(_requests(runner, subject, entries)))
        by_task = [(entry, [next(trials) for _ in range(resources.settings.least_trials(entry))]) for entry in entries]
        tasks = [_task_result(entry, own) for entry, own in by_task]
        summary = summarize(tasks)
        share = share_scored((task, task) for task in tasks)
        facts = facts_of(runner, subject)
        stamped = stamp(version, library, options.model).model_copy(update={"model_versions": facts.model_versions})
        of_the_judge: list[Finding] = []
        if any(run.judge for task in tasks for run in task.runs):
            marks = known_marks(resources)
            summary.corrected_pass_rate = corrected_pass_rate(project.root, library, stamped, tasks, marks)
            of_the_judge += JudgeTrust(resources, library, version.config.scoring.judge).findings(of_pairs=False)
        findings = [
            *one_version_ran(facts),
            *answers_were_reviewed(tasks),
            *unscored_trials(run for task in tasks for run in task.runs),
            *(finding for task in tasks for finding in known_failure(task, task)),
            *missed_thresholds(gate, Figures(summary.avg_score, summary.pass_rate), share),
            *missed_minimums(
                gate, [(task, task.runs) for task in tasks], possible_metrics(entries) if gate.metrics else ()
            ),
            *of_the_judge,
            # Trials that were chosen for their earlier results would bias the commit's recorded scores.
            *(() if request.failed else record_scores(subject, library, by_task, resources.cache_id)),
            *resources.findings,
        ]
        result = RunResult(
            **dict(stamped),
            verdict=verdict((task.status for task in tasks), findings),
            findings=findings,
            usage=resources.usage,
            summary=summary,
            metrics=metric_values((task, task.runs) for task in tasks),
            confusion=confusion_of((task, task.runs) for task in tasks),
            tasks=tasks,
        )
        resources.folder.save(result)
    return result


def _task_result(entry: Entry, trials: list[Trial]) -> TaskResult:
    labels = with_texts(labels_of(entry), entry, [trial.hide for trial in trials])
    return task_result(labels, [trial.result for trial in trials])


def preview_run(project: Project, request: RunRequest, models: Sequence[str] = ()) -> PlanResult:
    """Says what would be run, for --dry-run. `models` are all those of the command, if it has several."""
    version, options = request.version(project), request.options
    entries = request.tasks(project, version, models)
    with Resources([version], options.trial_settings(version.config)) as resources:
        runner = Runner(resources)
        subject = resources.subject("run", version, options.model)
        side = preview(runner, subject, _requests(runner, subject, entries))
    findings = list(resources.findings)
    return PlanResult(tasks=len(entries), sides=[side], selected=planned_tasks(entries), findings=findings)


def run_for_baseline(
    project: Project, name: str, request: RunRequest, progress: OnTrial | None
) -> tuple[RunResult, str]:
    """Scores every task, and saves a complete result as a baseline. Also returns a sentence about the file."""
    path = baseline_path(name)
    if request.options.selection:
        raise AgentevalError("A baseline covers every task that `run` does. Leave out the filters, or set run.sets.")
    # Thresholds are for gating; a low score is as worth recording as a high one.
    result = _score_version(project, request.version(project), request, progress, Gate())
    if result.verdict != "ok":
        return result, f"{path} was not written: the run was incomplete."
    written = save_baseline(project.root, name, Baseline.of(result))
    return result, f"{path} is saved. Commit it." if written else f"{path} is unchanged."


def _total(runs: Sequence[RunResult]) -> Usage:
    counts = ("trials", "cached_trials", "model_calls", "cached_calls")
    total = Usage.model_validate({name: sum(getattr(run.usage, name) for run in runs) for name in counts})
    for run in runs:
        for model, own in run.usage.by_model.items():
            total.add_answer(model, own.tokens, own.cost, own.calls)
    return total.model_copy(update={"cost": None}) if any(run.usage.cost is None for run in runs) else total


def _left_of(caps: Run, spent: Usage) -> dict[str, Any]:
    """What is left of the caps, which apply to the whole command and not to each model."""
    left: dict[str, Any] = {}
    if caps.max_calls is not None:
        left["max_calls"] = max(0, caps.max_calls - spent.model_calls)
    if caps.max_cost is not None:
        left["max_cost"] = 0 if spent.cost is None else max(0, caps.max_cost - spent.cost)
    return left


def _on_model(request: RunRequest, model: str, **caps: Any) -> RunRequest:
    return replace(request, options=replace(request.options, model=model, **caps))


def side_by_side(runs: Sequence[RunResult]) -> ModelsResult:
    findings = [
        finding if finding.effect == "note" else replace(finding, message=f"{run.model}: {finding.message}")
        for run in runs
        for finding in run.findings
    ]
    if unscored := {task.id for run in runs for task in run.tasks if task.checked and task.score is None}:
        message = f"The figures leave out {plural(len(unscored), 'task')} that some model has no score for."
        findings.append(catalogue.TASKS_LEFT_OUT(message))
    statuses = (status for run in runs for status in run.statuses)
    return ModelsResult(verdict=verdict(statuses, findings), findings=findings, usage=_total(runs), runs=list(runs))


def run_models(project: Project, request: RunRequest, models: Sequence[str], progress: OnTrial | None) -> ModelsResult:
    version = request.version(project)
    caps = request.options.trial_settings(version.config).run
    if caps.max_cost is not None:  # Refuse a model with no price before any of the others is paid for.
        env = agent_environment(version.revision.tree, version.config.agent)
        for entry in map(version.config.choose_model, models):
            if entry.model and not has_price(entry, env):
                raise unpriced(entry.name)
    entries = request.tasks(project, version, models)
    runs: list[RunResult] = []
    for name in models:
        own = _on_model(request, name, **_left_of(caps, _total(runs)))
        runs.append(_score_version(project, version, own, progress, entries=entries))
    result = side_by_side(runs)
    write_atomically(project.root / LAST_MODELS, encode(result.model_dump()))
    return result


def preview_models(project: Project, request: RunRequest, models: Sequence[str]) -> PlanResult:
    plans = {name: preview_run(project, _on_model(request, name), models) for name in models}
    sides = [side.model_copy(update={"ref": f"{name} at {side.ref}"}) for name, p in plans.items() for side in p.sides]
    return plans[models[0]].amended(sides=sides)
