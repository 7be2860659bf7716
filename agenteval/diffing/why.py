"""What changed in what the model was sent. It is part of the result, so that a report needs no trace to show it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from agenteval.results.reports import SentChange, TaskDiff
from agenteval.results.summary import best_trial, worst_trial
from agenteval.store.runs import trace_of
from agenteval.wire.sent import sent_changes

_FELL = ("regressed", "lower", "accepted")
_MOST_TASKS, _MOST_CHANGES = 30, 10


def changes_sent(project: Path, tasks: Sequence[TaskDiff]) -> list[SentChange]:
    """For the tasks that fell, worst first. Tasks with the same change share its entry."""
    fallen = (task for task in tasks if task.status in _FELL and task.base.runs and task.head.runs)
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for task in sorted(fallen, key=lambda task: (_FELL.index(task.status), task.delta or 0))[:_MOST_TASKS]:
        head = worst_trial(task.head)
        traces = (trace_of(project, trial) for trial in (best_trial(task.base, head.key), head))
        for change in sent_changes(*traces).items():
            found[change].append(task.id)
    return [SentChange(part=part, patch=patch, tasks=ids) for (part, patch), ids in found.items()][:_MOST_CHANGES]
