"""Task and library hashes. Users store these, so no release may change how they are computed."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from agenteval.config import Scoring
from agenteval.documents.schema import Schema
from agenteval.jsondata import digest
from agenteval.library.task import Task

LABEL_FIELDS = ("title", "tags", "difficulty", "capability", "strata")


@cache
def _defaults(schema: type[Schema]) -> dict[str, Any]:
    return {name: field.get_default(call_default_factory=True) for name, field in schema.model_fields.items()}


def canonical(value: Any) -> Any:
    """Plain data with defaults left out, so that a release which adds a field changes no hash."""
    if isinstance(value, Schema):
        defaults, given = _defaults(type(value)), ((name, getattr(value, name)) for name in value.model_fields_set)
        return {name: canonical(child) for name, child in given if child != defaults[name]}
    if isinstance(value, dict):
        return {key: canonical(child) for key, child in value.items()}
    if isinstance(value, list):
        return [canonical(child) for child in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def task_hash(task: Task, scoring: Scoring, files: Mapping[str, str]) -> str:
    """`task` has its canned tools and state fixture filled in; `files` are the digests of the code behind it."""
    content = {name: value for name, value in canonical(task).items() if name not in LABEL_FIELDS}
    applied = ["combine", "penalty" if scoring.combine == "penalty" else "result_weight"]
    if task.rubric:
        applied += ["judge_weight", "judge_pass"]
    settings = {name: value for name, value in canonical(scoring).items() if name in applied}
    if task.rubric and scoring.judge:
        settings["judge"] = {"model": scoring.judge.model, "prompt": scoring.judge.prompt}
    return digest({"task": content, "scoring": settings, "files": files})


def library_hash(tasks: Iterable[tuple[str, str]]) -> str:
    return digest(sorted(tasks))
