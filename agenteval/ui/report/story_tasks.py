"""The tasks of a diff's story: those that broke, those that get a line, and those that are only counted."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from agenteval.core import catalogue
from agenteval.core.results.reports import BASE_SUFFIX, DiffResult, Scores, TaskDiff, TrialResult
from agenteval.core.results.summary import best_trial, failure_reason
from agenteval.core.wording import plural
from agenteval.ui.report import behaviour, sheets
from agenteval.ui.report.scores import commonest_failure, passed_of, trial_to_show
from agenteval.ui.report.text import score

_WORST_FIRST = ("regressed", "lower", "error", "accepted", "traded", "improved", "higher", "new", "unscored")
_FELL = ("regressed", "lower", "accepted", "traded")
_MOST_ERRORS_NAMED, _MOST_NOTED_NAMED, _MOST_ROWS_NAMED = 5, 2, 5
PLAIN_STATUSES = {
    "lower": "lower but not confirmed",
    "traded": "lower while other rows rose",
    "shifted": "flaky since an earlier commit",
    "error": "not evaluated",
}
# The story counts the tasks that these notes are about, and leaves the notes out.
COUNTED_NOTES = {
    catalogue.TASK_FLAKY.code: "too flaky to catch a regression",
    catalogue.KNOWN_FAILURE.code: "known to fail",
}


@dataclass(frozen=True, kw_only=True)
class TaskStory:
    """One task, with the trial of each side that a reader should see."""

    task: TaskDiff
    name: str
    status: str  # in plain words
    tally: str  # such as "passed 14 of 16 → 0 of 16"; only figures
    base: TrialResult | None  # None: that side did not run
    head: TrialResult | None  # the trial that `reason` is about
    reason: str  # empty unless the task fell, is new or could not be evaluated
    how_often: str  # such as "in 10 of 11 trials"; only figures


@dataclass(frozen=True, kw_only=True)
class EditStory:
    """A task that head edits or removes."""

    id: str
    name: str
    kind: Literal["edited", "removed"]
    patch: str  # empty if the result does not say what changed
    outcome: str  # how head does on each version of the task; only figures


def worst_first(tasks: list[TaskDiff]) -> list[TaskDiff]:
    return sorted(tasks, key=lambda task: ((*_WORST_FIRST, task.status).index(task.status), task.delta or 0, task.id))


def status_name(task: TaskDiff) -> str:
    return PLAIN_STATUSES.get(task.status) or behaviour.status_name(task, task.status)


def task_story(task: TaskDiff) -> TaskStory:
    head = trial_to_show(task.head)
    base = best_trial(task.base, head.key if head else "") if task.base.runs else None
    reason, frequency = _why(task, head) if head else ("", "")
    return TaskStory(
        task=task,
        name=behaviour.task_name(task),
        status=status_name(task),
        tally=_tally(task),
        base=base,
        head=head,
        reason=reason,
        how_often=frequency,
    )


def answers(told: TaskStory, longest: int) -> tuple[str, str]:
    """Base's and head's answers, shortened. One is empty where that side did not run, or only its score was stored."""
    base, head = (trial if trial and (trial.answer or trial.trace) else None for trial in (told.base, told.head))
    before, after = behaviour.where_they_part(base.answer if base else "", head.answer if head else "", longest)
    if base and head and head.answer and base.answer == head.answer:
        after = "(the same answer)"
    return before if base else "", after if head else ""


def _why(task: TaskDiff, head: TrialResult) -> tuple[str, str]:
    error = next((run.error for run in (*task.head.runs, *task.base.runs) if run.error), "")
    if task.status == "error" and (task.delta or 0) >= 0:
        return error, ""
    if task.status not in (*_FELL, "error") and not (task.status == "new" and head.failures):
        return "", ""
    return commonest_failure(task.head) or error, how_often(task.head)


def how_often(scores: Scores) -> str:
    """How many trials have the commonest failure, such as `in 10 of 11 trials`."""
    reason, trials = commonest_failure(scores), scores.trials - scores.errors
    alike = sum(failure_reason(run) == reason for run in scores.runs if run.failures)
    return f"in {alike:,} of {trials:,} trials" if alike and trials > 1 else ""


def _tally(task: TaskDiff) -> str:
    sides = [passed_of(side) for side in (task.base, task.head) if side.trials]
    shown = [f"{passed:,} of {trials:,}" for passed, trials in sides]
    if past := task.history:
        shown.insert(0, f"{past.passed:,} of {past.trials:,} in earlier runs")
    if not any(trials for _, trials in sides):
        return ""
    tally = f"{'passed' if task.checked else 'finished'} {' → '.join(shown)}"
    passes_tell_it = len({passed / trials for passed, trials in sides if trials}) > 1
    if task.delta and not passes_tell_it:
        tally += f", score {score(task.base.score)} → {score(task.head.score)}"
    return tally


def what_broke(result: DiffResult) -> list[TaskDiff]:
    """The regressed tasks. Where the suite, a sheet or a metric blocks without one, the tasks that fell show why."""
    tasks = worst_first(result.tasks)
    regressed = [task for task in tasks if task.status == "regressed"]
    if regressed or result.verdict != "regressed":
        return regressed
    behind_a_metric = {name for metric in result.metrics if metric.status == "regressed" for name in metric.carried_by}
    fell = [task for task in tasks if task.status in ("lower", "traded") or task.id in behind_a_metric]
    return sorted(fell, key=lambda task: task.id not in behind_a_metric)


def worth_a_line(result: DiffResult, tasks: list[TaskDiff]) -> list[TaskDiff]:
    """Those of the tasks that are named although they did not break. One that may have moved by luck is not."""
    is_outage = result.statuses.count("error") > _MOST_ERRORS_NAMED
    may_be_a_loss = any(finding.code == catalogue.SHEET_UNDECIDED.code for finding in result.findings)
    fallen_rows = [task.id for task in tasks if task.sheet and task.status in ("lower", "traded")]
    named_rows = fallen_rows[:_MOST_ROWS_NAMED] if may_be_a_loss and result.verdict != "regressed" else []

    def is_named(task: TaskDiff) -> bool:
        if sheets.is_only_counted(task):
            return task.id in named_rows
        if task.status == "lower":  # Beside a confirmed regression, a note names those that were left unconfirmed.
            return result.verdict != "regressed"
        if task.status == "error":
            return not is_outage or (task.delta or 0) < 0
        return task.status in ("accepted", "improved", "new") or (task.status == "unscored" and task.checked)

    return [task for task in tasks if task.drift or is_named(task)]


def counted(result: DiffResult, tasks: list[TaskDiff]) -> str:
    """Such as `55 with the same score, 2 flaky`. A task that cannot catch a regression is named, if few are so."""
    noted = {one.task: COUNTED_NOTES[one.code] for one in result.findings if one.code in COUNTED_NOTES}
    groups = defaultdict(list)
    for task in tasks:
        groups[noted.get(task.id) or status_name(task)].append(task)
    parts = []
    for name, group in sorted(groups.items(), key=lambda item: -len(item[1])):
        is_named = name in COUNTED_NOTES.values() and len(group) <= _MOST_NOTED_NAMED
        which = f" ({', '.join(map(behaviour.task_name, group))})" if is_named else ""
        parts.append(behaviour.counted(len(group), name) + which)
    return ", ".join(parts)


def edit_stories(result: DiffResult) -> list[EditStory]:
    """The edited and removed tasks, first those whose old version head fails."""
    tasks, changes = {task.id: task for task in result.tasks}, result.library_changes
    kinds: dict[str, Literal["edited", "removed"]] = dict.fromkeys(changes.edited, "edited")
    kinds |= dict.fromkeys(changes.removed, "removed")
    stories = []
    for name, kind in kinds.items():
        old, new = tasks.get(name + BASE_SUFFIX), tasks.get(name)
        outcome = ""
        if old and old.head.scored:
            outcome = f"The changed agent passes the old version in {_of_trials(old.head)}"
            outcome += f", and the new one in {_of_trials(new.head)}." if new and new.head.scored else "."
        known = new or old
        called = behaviour.task_name(known).removesuffix(behaviour.OLD_VERSION) if known else name
        patch = result.task_patches.get(name, "")
        stories.append(EditStory(id=name, name=called, kind=kind, patch=patch, outcome=outcome))
    blocking = {task.id for task in result.tasks if task.status == "regressed"}
    return sorted(stories, key=lambda edit: edit.id + BASE_SUFFIX not in blocking)


def ids_by_kind(edits: list[EditStory], added: list[str]) -> dict[str, list[str]]:
    """The ids of the `edited`, `removed` and `added` tasks, for each kind that has some."""
    ids: dict[str, list[str]] = {}
    for edit in edits:
        ids.setdefault(edit.kind, []).append(edit.id)
    return ids | {"added": added} if added else ids


def _of_trials(scores: Scores) -> str:
    return f"{scores.passed:,} of {plural(scores.scored, 'trial')}"
