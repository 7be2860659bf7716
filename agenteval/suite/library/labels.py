"""The labels of a task, as results carry them."""

from collections.abc import Iterable, Sequence

from agenteval.core.jsondata import digest
from agenteval.core.results.reports import PlannedTask, TaskLabels
from agenteval.core.wording import shorten
from agenteval.suite.documents.schema import canonical
from agenteval.suite.library.descriptions import context_of, expected_of, input_of
from agenteval.suite.library.loading import LABEL_FIELDS, Entry
from agenteval.suite.library.task import Task
from agenteval.suite.redaction import Hide

_LONGEST_TEXT = 30_000


def labels_of(entry: Entry) -> TaskLabels:
    labels = entry.task.model_dump(include=set(LABEL_FIELDS), exclude_none=True)
    return TaskLabels(
        id=entry.id, hash=entry.hash, set=entry.set, sheet=entry.sheet, checked=entry.task.checked, **labels
    )


def planned_tasks(entries: Iterable[Entry]) -> list[PlannedTask]:
    return [PlannedTask(id=entry.id, set=entry.set, tags=entry.tags) for entry in entries]


def with_texts(labels: TaskLabels, entry: Entry, hiders: Sequence[Hide]) -> TaskLabels:
    """The labels with the task's input and expected value, redacted by the `hiders` of its trials, if it has any."""
    if not hiders:
        return labels
    texts = {"input": _with_file_names(input_of(entry.task), entry), "expected": expected_of(entry.task)}
    if context := context_of(entry.task):
        texts["context"] = context
    redacted = {name: _redacted(text, hiders) for name, text in texts.items()}
    names = [_redacted(file.name, hiders) for files in entry.input_files.values() for file in files]
    return labels.model_copy(update={**redacted, "files": names, "input_hash": input_hash_of(entry.task)})


def _with_file_names(text: str, entry: Entry) -> str:
    """The names come first, since a table cuts the text, and rows of a sheet may differ in nothing else."""
    names = [file.name for files in entry.input_files.values() for file in files]
    return f"[{', '.join(names)}] {text}" if names else text


def input_hash_of(task: Task) -> str:
    """Stands for what the agent is asked and what it finds. No edit to a check or to the judge changes it.

    Stored marks rest on it, so its output must never change.
    """
    given = {
        "input": task.input,
        "turns": [turn.message for turn in task.turns],
        "files": {str(number): turn.files for number, turn in enumerate(task.turns, 1) if turn.files},
        "user": task.user,
        "state": task.state,
        "workspace": task.workspace,
        "replies": {tool.name: tool.replies for tool in task.tools if tool.replies},
        "faults": task.faults,
        "http": task.http,
    }
    return digest({name: canonical(value) for name, value in given.items() if value})


def human_mark_id(task: Task, question: str, answer_key: str) -> str:
    """The id of the mark that answers a `human` question about this answer."""
    return digest([task.id, input_hash_of(task), question, answer_key])


def _redacted(text: str, hiders: Sequence[Hide]) -> str:
    """A trial knows the private values that its own tools returned, so the one that hides most is taken."""
    versions = (hide(text) for hide in hiders)
    return shorten(max(versions, key=lambda one: one.count("[redacted]") + one.count("[hash:")), _LONGEST_TEXT)
