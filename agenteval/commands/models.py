"""One version on several models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from agenteval.commands.run import RunRequest, preview_run, score_version
from agenteval.config import Run
from agenteval.engine.engine import Progress
from agenteval.errors import AgentevalError
from agenteval.findings import Finding, verdict
from agenteval.jsondata import encode
from agenteval.project import Project
from agenteval.results.reports import Plan, Report, RunResult, Summary, Usage
from agenteval.results.summary import summarize
from agenteval.store.files import write_whole
from agenteval.store.runs import RUNS_DIR

LAST_MODELS = f"{RUNS_DIR}/models.json"


class ModelsResult(Report):
    kind: Literal["models"] = "models"
    runs: Annotated[list[RunResult], Field(min_length=1)]

    def common_summaries(self) -> list[Summary]:
        """Over the tasks that every model has a score for, so that an outage flatters none of them."""
        unscored = {task.id for run in self.runs for task in run.tasks if task.score is None}
        return [summarize([task for task in run.tasks if task.id not in unscored]) for run in self.runs]


def _total(runs: Sequence[RunResult]) -> Usage:
    columns = {name: [getattr(run.usage, name) for run in runs] for name in Usage.model_fields}
    return Usage.model_validate({name: None if None in values else sum(values) for name, values in columns.items()})


def _left_of(caps: Run, spent: Usage) -> dict[str, Any]:
    """A cap is on the command, not on each model."""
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
    if unscored := {task.id for run in runs for task in run.tasks if task.score is None}:
        message = f"The figures leave out {len(unscored)} task(s) that some model has no score for."
        findings.append(Finding("tasks-left-out", "note", message))
    statuses = (status for run in runs for status in run.statuses)
    return ModelsResult(verdict=verdict(statuses, findings), findings=findings, usage=_total(runs), runs=list(runs))


def run_models(project: Project, request: RunRequest, models: Sequence[str], progress: Progress | None) -> ModelsResult:
    version = request.version(project)
    caps = request.options.engine_settings(version.config.run, version.config.cache).run
    unpriced = [name for name in models if version.config.choose_model(name).price is None]
    if unpriced and caps.max_cost is not None:  # before the models ahead of it are paid for
        raise AgentevalError(f"max_cost needs a `price` on the model `{unpriced[0]}`. Add one, or use max_calls.")
    runs: list[RunResult] = []
    for name in models:
        runs.append(score_version(project, version, _on_model(request, name, **_left_of(caps, _total(runs))), progress))
    result = side_by_side(runs)
    write_whole(project.root / LAST_MODELS, encode(result.model_dump()))
    return result


def preview_models(project: Project, request: RunRequest, models: Sequence[str]) -> Plan:
    plans = {name: preview_run(project, _on_model(request, name)) for name in models}
    sides = [side.model_copy(update={"ref": f"{name} at {side.ref}"}) for name, p in plans.items() for side in p.sides]
    return Plan(tasks=plans[models[0]].tasks, sides=sides, findings=plans[models[0]].findings)
