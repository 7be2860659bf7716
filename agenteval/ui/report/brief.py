"""The JSON of `--brief`: what a program or a coding assistant needs for its next step, in a few kB for any suite."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from agenteval.core.errors import AgentevalError
from agenteval.core.findings import Verdict
from agenteval.core.results.models import ModelsResult
from agenteval.core.results.reports import DiffResult, PlanResult, Result, RunResult, TaskResult, TrialResult
from agenteval.core.results.summary import failure_reason, worst_trial
from agenteval.core.wording import plural
from agenteval.ui.report import behaviour, metrics, replies, text
from agenteval.ui.report.console import as_json
from agenteval.ui.report.run_table import state_of
from agenteval.ui.report.scores import commonest_failure
from agenteval.ui.report.story import Story, story_of
from agenteval.ui.report.story_steps import NextStep
from agenteval.ui.report.story_tasks import TaskStory

_MOST_LISTED = 3
_TEXT_BYTES, _SENTENCE_BYTES = 240, 480
_NOT_A_COMPARISON = "A run is `ok` although tasks fail. To see whether the agent got worse, use `agenteval diff`."


@dataclass(frozen=True, kw_only=True)
class BriefTask:
    """Each item of `broken` is a task."""

    id: str  # For `agenteval show` and `--task`.
    trials: str  # How many passed, such as `passed 14 of 16 → 0 of 16`.
    input: str  # The user's messages.
    base_answer: str | None  # Base's best answer. Null in a run, or where base did not run.
    answer: str  # The answer of a trial that failed for `reason`.
    reason: str  # The commonest failure.


@dataclass(frozen=True, kw_only=True)
class Brief:
    """`--brief` prints a few kB for a suite of any size. Long texts are cut, and most lists after three items."""

    format: int = 1  # The version of this JSON.
    kind: str = "brief"  # Always `brief`.
    verdict: Verdict  # As the exit code says. A `run` is `ok` even if tasks fail, unless it misses a threshold.
    summary: str  # The outcome and the mean score, in words.
    reasons: list[str]  # Why the verdict is not `ok`. Never empty in that case.
    broken_count: int = 0  # How many tasks broke in a diff, or did not pass in a run.
    broken: list[BriefTask] = field(default_factory=list)  # The worst of them.
    changes: list[str] = field(default_factory=list)  # The behaviour and the metrics that moved in a diff.
    answer: str | None = None  # The start of the agent's answer to `run --message`.
    notes: list[str]  # What else was found, such as a change that no trial reached.
    spent: str  # The command's model calls and their cost.
    next: list[NextStep] = field(default_factory=list)  # Commands to paste, as `{label, command}`, best first.


def _cut(words: str, most_bytes: int = _TEXT_BYTES) -> str:
    """The limit is on the text's size as JSON, where one character may take six bytes."""
    kept = words[:most_bytes]
    while len(as_json(kept).encode()) > most_bytes:
        kept = kept[: len(kept) * 9 // 10]
    return words if kept == words else f"{kept}…"


def _first(sentences: Sequence[str], most_bytes: int = _SENTENCE_BYTES) -> list[str]:
    rest = [f"and {len(sentences) - _MOST_LISTED:,} more"] if len(sentences) > _MOST_LISTED else []
    return [*(_cut(sentence, most_bytes) for sentence in sentences[:_MOST_LISTED]), *rest]


def _answer(trial: TrialResult | None) -> str | None:
    return _cut(trial.answer) if trial else None


def _of_diff(result: DiffResult) -> Brief:
    story = story_of(result)
    # The reasons of a refusal are the ways to go on, which `next` has.
    reasons = [story.headline.capitalize()] if story.verdict == "refused" else result.reasons
    return Brief(
        verdict=story.verdict,
        summary=" ".join(filter(None, [f"{story.verdict.upper()}: {story.headline}", story.claim, story.score])),
        reasons=_first(reasons),
        broken_count=len(story.broken),
        broken=list(map(_broken, story.broken[:_MOST_LISTED])),
        changes=_changes(story),
        notes=_first(story.notes),
        spent=story.cost.spent,
        next=story.steps,
    )


def _broken(one: TaskStory) -> BriefTask:
    return BriefTask(
        id=one.task.id,
        trials=one.tally,
        input=_cut(one.task.input),
        base_answer=_answer(one.base),
        answer=_answer(one.head) or "",
        reason=_cut(one.reason),
    )


def _changes(story: Story) -> list[str]:
    moved = [
        f"{one.name} {text.score(one.base)} → {text.score(one.head)}, {metrics.status_name(one)}"
        for one in story.metrics
    ]
    return _first([*map(behaviour.change_line, story.behaviour), *story.preference[:1], *moved], _TEXT_BYTES)


def _of_run(result: RunResult) -> Brief:
    failing = [task for task in result.tasks if state_of(task) in ("failed", "flaky", "error")]
    failing.sort(key=lambda task: (bool(task.known_failure), task.score or 0))
    return Brief(
        verdict=result.verdict,
        summary=f"{_tally(result)} {_NOT_A_COMPARISON}" if failing and result.verdict == "ok" else _tally(result),
        reasons=_first(result.reasons),
        broken_count=len(failing),
        broken=list(map(_failing, failing[:_MOST_LISTED])),
        answer=worst_trial(result.tasks[0]).answer if replies.is_single_input(result) else None,
        notes=_first(result.notices),
        spent=text.usage(result.usage),
        next=_after_run(result, failing),
    )


def _tally(result: RunResult) -> str:
    checked = [task for task in result.tasks if task.checked]
    if not checked:
        return "No task has a check, so there is no score."
    passed = sum(state_of(task) == "passed" for task in checked)
    return f"{passed:,} of {plural(len(checked), 'task')} passed. Mean score {text.score(result.summary.avg_score)}."


def _failing(task: TaskResult) -> BriefTask:
    trial = worst_trial(task)
    error = next((run.error for run in task.runs if run.error), "")
    return BriefTask(
        id=task.id,
        trials=f"passed {task.passed:,} of {task.trials:,}",
        input=_cut(task.input),
        base_answer=None,
        answer=_cut(trial.answer),
        reason=_cut(failure_reason(trial) or commonest_failure(task) or error),
    )


def _after_run(result: RunResult, failing: list[TaskResult]) -> list[NextStep]:
    steps = [NextStep("See its trace", shlex.join(["agenteval", "show", task.id])) for task in failing[:1]]
    if any(task.checked and not task.known_failure for task in failing):
        model = ["--model", result.model] if result.model else []
        steps.append(NextStep("After an edit, try again", shlex.join(["agenteval", "run", "--failed", *model])))
    return steps


def _of_models(result: ModelsResult) -> Brief:
    """Each model's tally, and what broke on the weakest."""
    weakest = min(result.runs, key=lambda run: run.summary.avg_score or 0)
    tallies = " ".join(f"{run.model}: {_tally(run)}" for run in result.runs)
    return replace(
        _of_run(weakest),
        verdict=result.verdict,
        summary=f"{tallies} The tasks listed are those of {weakest.model}.",
        reasons=_first(result.reasons),
        notes=_first(result.notices),
        spent=text.usage(result.usage),
        next=[],
    )


def _of_plan(plan: PlanResult) -> dict[str, Any]:
    sides = [side.model_dump(exclude={"tasks_to_run"}) for side in plan.sides]
    return {
        "format": plan.format,
        "kind": plan.kind,
        "tasks": plan.tasks,
        "sides": sides,
        "notes": _first(plan.notices),
    }


_BY_KIND: dict[str, Callable[[Any], Brief]] = {"diff": _of_diff, "run": _of_run, "models": _of_models}


def render(result: Result) -> str:
    if isinstance(result, PlanResult):
        return as_json(_of_plan(result))
    if result.kind not in _BY_KIND:
        raise AgentevalError(f"A result of `{result.kind}` has no brief form. Use --format json.")
    return as_json(asdict(_BY_KIND[result.kind](result)))
