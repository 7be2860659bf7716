"""A diff finds what changed in what the model was sent, and keeps that in its result as `sent_changes`.

It covers the system prompt, the first message, attached files, the tools' names and descriptions, the model and its
settings, for up to 30 tasks, those that fell first. It leaves out the schemas of tools' arguments. Where base was not
run, it is the edit to each prompt file that head sent.
"""

from collections.abc import Iterator
from pathlib import Path

from agenteval.commands.diff.comparison import Comparison
from agenteval.core.results.reports import DiffResult, SentChange, TaskDiff
from agenteval.core.results.summary import best_trial, worst_trial
from agenteval.core.trace.sensitive import hide_sensitive
from agenteval.versions.prompts.edits import prose_of
from agenteval.versions.prompts.request_diff import request_changes, text_sent, unified_patch
from agenteval.versions.store.runs import trace_of

_DROPPED = ("regressed", "lower", "accepted")  # worst first
_MOST_TASKS, _MOST_CHANGES = 30, 10
_SHORTEST_LINE = 12  # characters. A shorter line of a file may be in a request by chance.


def changes_sent(project: Path, result: DiffResult, comparison: Comparison) -> list[SentChange]:
    """From the traces of both sides or, where base was not run, from the edited prompts that head sent."""
    traced = [task for task in result.tasks if all(_has_trace(task))]
    changes = _from_traces(project, result, traced) or list(_from_files(project, comparison, {t.id for t in traced}))
    return changes[:_MOST_CHANGES]


def _has_trace(task: TaskDiff) -> Iterator[bool]:
    return (any(run.trace for run in side.runs) for side in (task.base, task.head))


def _from_traces(project: Path, result: DiffResult, tasks: list[TaskDiff]) -> list[SentChange]:
    """Tasks that fell come first, and then those whose behaviour changed. Tasks with one change share its entry."""
    behaving = {name for change in result.behaviour for name in change.tasks}

    def rank(task: TaskDiff) -> tuple[int, float, bool]:
        place = _DROPPED.index(task.status) if task.status in _DROPPED else len(_DROPPED)
        return place, task.delta or 0, task.id not in behaving

    found: dict[tuple[str, ...], SentChange] = {}
    for task in sorted(tasks, key=rank)[:_MOST_TASKS]:
        head = worst_trial(task.head)
        base = best_trial(task.base, head.key)
        traces = (trace_of(project, trial, for_sharing=True) for trial in (base, head))
        for part, patch in request_changes(*traces).items():
            # The lines around a change may hold the task's own data, so they do not tell changes apart.
            edited = [line for line in patch.splitlines() if line.startswith(("+", "-"))]
            found.setdefault((part, *edited), SentChange(part=part, patch=patch, tasks=[])).tasks.append(task.id)

    # A template or a timestamp gives each task a patch of its own. One of those is enough, unless the task fell.
    dropped = {task.id for task in tasks if task.status in _DROPPED}
    changes: list[SentChange] = []
    for change in found.values():
        is_first_of_its_part = all(other.part != change.part for other in changes)
        if is_first_of_its_part or len(change.tasks) > 1 or change.tasks[0] in dropped:
            changes.append(change)
    return changes


def _from_files(project: Path, comparison: Comparison, compared: set[str]) -> Iterator[SentChange]:
    """The edits to the prose of each file that head sent in a task for which base has no trace."""
    plan = comparison.plan
    if plan.base.version is None or not plan.edits:
        return
    trials = [trial for trial in comparison.head.trials if trial.entry.id not in compared][:_MOST_TASKS]
    sent = {trial: text_sent(trace_of(project, trial.result)) for trial in trials}
    for file in plan.edits if trials else ():
        before, after = (prose_of(version.revision.tree, file.path) for version in (plan.base.version, plan.head))
        telling = [line.strip() for line in after if len(line.strip()) >= _SHORTEST_LINE]
        senders = [trial for trial, text in sent.items() if any(line in text for line in telling)]
        if senders and before != after:
            # Text is redacted before it is shortened, since half a value would not match its rule.
            hidden = (hide_sensitive(senders[0].hide("\n".join(lines))).splitlines() for lines in (before, after))
            tasks = list(dict.fromkeys(trial.entry.id for trial in senders))
            yield SentChange(part=f"prompt in {file.path}", patch=unified_patch(*hidden), tasks=tasks)
