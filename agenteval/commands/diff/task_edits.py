"""What changed in the tasks that head edits. It is part of the result, so that a report needs no checkout."""

from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice
from typing import Any

from agenteval.commands.diff.comparison import Comparison
from agenteval.core.jsondata import leaves
from agenteval.core.results.reports import BASE_SUFFIX
from agenteval.core.wording import shorten
from agenteval.suite.documents.schema import canonical
from agenteval.suite.library.descriptions import as_flow_text
from agenteval.suite.library.loading import LABEL_FIELDS, Entry
from agenteval.suite.redaction import Redaction

_MOST_TASKS, _MOST_LINES, _LONGEST_LINE = 30, 80, 500
_NOT_SHOWN = (*LABEL_FIELDS, "redact")  # Labels change no score, and a `redact` pattern may spell out what it hides.


def task_patches(comparison: Comparison, redaction: Redaction) -> dict[str, str]:
    """A patch for each of the first few edited tasks. Those whose old version regressed come first."""
    edited = comparison.plan.edited_tasks
    blocking = {task.id for task in comparison.scores.tasks if task.status == "regressed"}
    trials = [trial for side in (comparison.base, comparison.head) if side for trial in side.trials]
    patches = {}
    for name in sorted(edited, key=lambda name: name + BASE_SUFFIX not in blocking)[:_MOST_TASKS]:
        patch = "\n".join(_changed_lines(*edited[name], redaction))
        for trial in trials:  # A trial knows the private values that its own tools returned.
            patch = trial.hide(patch) if trial.entry.task.id == name else patch
        lines = redaction.text(patch).splitlines()[:_MOST_LINES]
        patches[name] = "\n".join(shorten(line, _LONGEST_LINE) for line in lines)
    return patches


def _changed_lines(old: Entry, new: Entry, redaction: Redaction) -> Iterator[str]:
    """A `-` and a `+` line for each key or file that differs, redacted by the rules of both versions."""
    redactors = [redaction.redactor(entry) for entry in (old, new)]

    def lines_by_key(entry: Entry) -> dict[str, list[str]]:
        data = {name: value for name, value in canonical(entry.task).items() if name not in _NOT_SHOWN}
        for redactor in redactors:
            data = redactor.data(data)
        values = {key: redaction.text(as_flow_text(value)) for key, value in leaves(_with_lists_joined(data))}
        values |= {f"file {path}": digest[:7] for path, digest in (entry.contents | entry.code).items()}
        return {key: value.splitlines() or [""] for key, value in values.items()}

    before, after = lines_by_key(old), lines_by_key(new)
    for key in sorted(before | after):
        changes = islice(unified_diff(before.get(key, []), after.get(key, []), n=0), 2, None)
        yield from (f"{line[0]}{key}: {line[1:]}" for line in changes if line[0] in "+-")


def _with_lists_joined(value: Any) -> Any:
    """The data with each list that holds no mapping as one value, as people write it: `must_contain: [a, b]`."""
    if isinstance(value, dict):
        return {key: _with_lists_joined(child) for key, child in value.items()}
    if not isinstance(value, list):
        return value
    children = list(map(_with_lists_joined, value))
    return children if any(isinstance(child, dict | list) for child in children) else as_flow_text(children)
