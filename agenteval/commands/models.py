"""One version on several models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from agenteval.commands.run import plan_run, score_version
from agenteval.config import Run
from agenteval.engine.options import Options
from agenteval.errors import AgentevalError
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


def _with_what_is_left(options: Options, caps: Run, spent: Usage) -> Options:
    """A cap is on the command, not on each model."""
    calls = None if caps.max_calls is None else max(0, caps.max_calls - spent.model_calls)
    cost = (
        None if caps.max_cost is None else max(0, caps.max_cost - (caps.max_cost if spent.cost is None else spent.cost))
    )
    return replace(options, max_calls=calls, max_cost=cost)


def side_by_side(runs: Sequence[RunResult]) -> ModelsResult:
    result = ModelsResult(
        verdict=next((run.verdict for bad in ("regressed", "incomplete") for run in runs if run.verdict == bad), "ok"),
        reasons=[f"{run.model}: {reason}" for run in runs for reason in run.reasons],
        notices=list(dict.fromkeys(notice for run in runs for notice in run.notices)),
        usage=_total(runs),
        runs=list(runs),
    )
    if unscored := {task.id for run in runs for task in run.tasks if task.score is None}:
        result.notices.append(f"The figures leave out {len(unscored)} task(s) that some model has no score for.")
    return result


def run_models(
    project: Project,
    ref: str | None,
    options: Options,
    models: Sequence[str],
    threshold: float | None,
    min_pass_rate: float | None,
) -> ModelsResult:
    version = project.version(project.revisions.resolve(ref))
    caps = options.applied_to(version.config.run)
    unpriced = [name for name in models if version.config.choose_model(name).price is None]
    if unpriced and caps.max_cost is not None:  # before the models ahead of it are paid for
        raise AgentevalError(f"max_cost needs a `price` on the model `{unpriced[0]}`. Add one, or use max_calls.")
    runs: list[RunResult] = []
    for name in models:
        left = _with_what_is_left(replace(options, model=name), caps, _total(runs))
        runs.append(score_version(project, version, left, threshold, min_pass_rate))
    result = side_by_side(runs)
    write_whole(project.root / LAST_MODELS, encode(result.model_dump()))
    return result


def plan_models(project: Project, ref: str | None, options: Options, models: Sequence[str]) -> Plan:
    plans = {name: plan_run(project, ref, replace(options, model=name)) for name in models}
    sides = [side.model_copy(update={"ref": f"{name} at {side.ref}"}) for name, p in plans.items() for side in p.sides]
    return Plan(tasks=plans[models[0]].tasks, sides=sides, notices=list(dict.fromkeys(project.notices)))
