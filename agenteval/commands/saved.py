"""Reads saved results, for `report`, `show` and `review`."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import InstanceOf, ValidationError

from agenteval.core.datamodel import DataModel
from agenteval.core.errors import AgentevalError, suggest
from agenteval.core.results.changed import changed_tasks
from agenteval.core.results.listings import Listing
from agenteval.core.results.models import ModelsResult, ScoredResult
from agenteval.core.results.reports import DiffResult, RunResult, Scores, SentChange, TaskLabels, TrialResult
from agenteval.core.results.searches import CoverageResult
from agenteval.core.results.summary import best_trial, worst_trial
from agenteval.core.trace.records import Trace, from_jsonl
from agenteval.versions.store.files import read_versioned
from agenteval.versions.store.runs import LAST_COVERAGE, LAST_MODELS, parse_result, recent_results

_TASKS_PER_CHANGE = 3
_NOTHING_YET = "Nothing has been run here yet. Start with `agenteval run` or `agenteval diff`."


class TracedTrial:
    """One trial of one side, with its trace. It is no dataclass, because pydantic would validate the whole trace."""

    def __init__(self, ref: str, scores: Scores, trial: TrialResult, trace: Trace, skipped_lines: int) -> None:
        self.ref = ref
        self.scores = scores  # of all of the side's trials of this task
        self.trial = trial
        self.trace = trace
        self.skipped_lines = skipped_lines  # lines of the trace's file that could not be read


class ShowResult(Listing):
    """What `show` returns: one trial of a run, or one of each side of a diff with head's last."""

    kind: Literal["show"] = "show"
    id: str
    sides: list[InstanceOf[TracedTrial]]
    remark: str = ""  # why a judge preferred one side


class ShownChange(DataModel):
    """One thing that changed in a diff, with the trials of the first tasks behind it."""

    summary: str
    figures: str
    tasks: list[str]
    shown: list[ShowResult]


class ChangedResult(Listing):
    """What `show --changed` returns."""

    kind: Literal["changed"] = "changed"
    sent_changes: list[SentChange]
    changes: list[ShownChange]


def last_result(project: Path) -> RunResult | DiffResult:
    if result := next(recent_results(project), None):
        return result
    raise AgentevalError(_NOTHING_YET)


def _sides(result: RunResult | DiffResult) -> Iterator[tuple[TaskLabels, str, Scores]]:
    if isinstance(result, RunResult):
        yield from ((task, result.ref, task) for task in result.tasks)
    else:
        for task in result.tasks:
            yield task, result.base.ref, task.base
            yield task, result.head.ref, task.head


def changes_of_last_diff(project: Path, every_task: bool) -> ChangedResult:
    diff = next((result for result in recent_results(project) if isinstance(result, DiffResult)), None)
    if diff is None:
        raise AgentevalError("--changed shows what the last diff found, and there is none. Run `agenteval diff`.")
    changes = []
    for group in changed_tasks(diff, None if every_task else _TASKS_PER_CHANGE):
        shown = []
        for pair in group.pairs:
            base = _load(project, diff.base.ref, pair.task.base, pair.base)
            head = _load(project, diff.head.ref, pair.task.head, pair.head)
            shown.append(ShowResult(id=pair.task.id, sides=[base, head], remark=pair.remark))
        changes.append(ShownChange(summary=group.title, figures=group.figures, tasks=group.tasks, shown=shown))
    return ChangedResult(sent_changes=diff.sent_changes, changes=changes)


def _id_of(project: Path, name: str) -> str:
    """The name itself if it is an id. Otherwise the id of the last result's task whose input holds this text."""
    if any(task.id == name for result in recent_results(project) for task in result.tasks):
        return name
    wanted = " ".join(name.casefold().rstrip("…").split())
    inputs = {task.id: " ".join(task.input.casefold().split()) for task in last_result(project).tasks}
    found = [task for task, text in inputs.items() if text == wanted]
    found = found or [task for task, text in inputs.items() if wanted in text]
    if len(found) > 1:
        raise AgentevalError(
            f"{len(found):,} tasks have `{name}` in their input. Give more of it, or an id such as {found[0]}."
        )
    return found[0] if found else name


def traces_of(project: Path, task_id: str, number: int | None) -> ShowResult:
    """The task's worst trial, or trial `number`, in the latest result that has it. A diff adds base's best trial."""
    task_id = _id_of(project, task_id)
    known: set[str] = set()
    for result in recent_results(project):
        known |= {task.id for task in result.tasks}
        sides = [(ref, scores) for task, ref, scores in _sides(result) if task.id == task_id and scores.runs]
        if not sides:
            continue
        ref, scores = sides[-1]
        if number is not None and not 1 <= number <= len(scores.runs):
            raise AgentevalError(f"--trial must be from 1 to {len(scores.runs)}.")
        trial = scores.runs[number - 1] if number else worst_trial(scores)
        shown = [_load(project, base_ref, base, best_trial(base, trial.key)) for base_ref, base in sides[:-1]]
        return ShowResult(id=task_id, sides=[*shown, _load(project, ref, scores, trial)])
    raise AgentevalError(
        f"No recent result has the task `{task_id}`. {suggest(task_id, known)}" if known else _NOTHING_YET
    )


def _load(project: Path, ref: str, scores: Scores, trial: TrialResult) -> TracedTrial:
    path = project / trial.trace if trial.trace else None
    return TracedTrial(ref, scores, trial, *from_jsonl(path.read_bytes() if path and path.exists() else b""))


def read_result(path: Path) -> ScoredResult | CoverageResult:
    data, fix = path.read_bytes(), "Give a file that `run`, `diff` or `coverage` wrote with -o FILE.json."
    content = read_versioned(data, str(path), fix)
    kind = content.get("kind")
    if "verdict" not in content and kind != "coverage":
        raise AgentevalError(f"{path} has no verdict, so it is not a result. {fix}")
    if kind not in ("models", "coverage"):
        return parse_result(data, str(path))
    try:
        return ModelsResult.model_validate(content) if kind == "models" else CoverageResult.model_validate(content)
    except ValidationError as error:
        raise AgentevalError(f"{path} is damaged ({error.errors()[0]['msg']}). {fix}") from None


def latest(project: Path) -> ScoredResult | CoverageResult:
    """The last result. If that was the last run of `run` with several models, it is the result for all of them."""
    with suppress(FileNotFoundError):
        return read_result(project / LAST_COVERAGE)
    result = last_result(project)
    if isinstance(result, RunResult) and result.model:
        with suppress(OSError, AgentevalError):
            several = read_result(project / LAST_MODELS)
            if isinstance(several, ModelsResult) and several.runs[-1] == result:
                return several
    return result
