"""CSV has a row for each task, for reading the answers in a spreadsheet.

| Columns | Hold |
|---|---|
| `task`, `set`, `tags`, `status` | The task. Several models have no `status`. |
| `delta`, `behaviour`, `preferred` | In a diff: the change in score and in behaviour, and the judge's choice. |
| `input`, `files` | The user's messages or a simulated user's goal, and the names of any files. |
| `expected` | The expected class or text. With several checks, a line for each. |
| `answer`, `why`, `class` | The worst trial's whole last answer, its failed checks, and the class it was read as. |
| `score`, `passed`, `trials`, `metric NAME` | Figures over the task's trials. |

The last two groups come once for each side, as `base answer` and `head answer`, or under each model's name. A diff sets
head's worst trial beside base's best, or for a gain the other way round. The `redact` rules have been applied.

- The file is UTF-8 with a byte order mark, for Excel; in Python, read it as `utf-8-sig`. Where Excel expects
  semicolons, open it through Data > From Text/CSV.
- Text that starts with `=`, `+`, `-` or `@` gets a `'` before it, so that it is no formula.
- An answer is cut at 32,000 characters, which is about what Excel's cells hold, and an input at 30,000.
- An answer of over 300 characters comes from its trace, so `report` on another machine has only its start. Stored
  scores, such as a baseline's, have no answers.
"""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from agenteval.core.results.models import ModelsResult
from agenteval.core.results.reports import DiffResult, RunResult, Scores, TaskLabels, TrialResult
from agenteval.core.results.summary import best_trial, mean, worst_trial
from agenteval.core.trace.sensitive import hide_sensitive
from agenteval.ui.report import text
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.run_table import state_of
from agenteval.versions.store.runs import trace_of

_Cell = str | float | None
_Row = dict[str, _Cell]

_BYTE_ORDER_MARK = "\ufeff"  # Without it, Excel reads UTF-8 as the local code page.
_LONGEST_CELL = 32_000  # in UTF-16 units. Excel spills what is past 32,767 into other cells.
_FORMULA_STARTS = ("=", "+", "-", "@")


def render_run(result: RunResult, options: RenderOptions) -> str:
    rows = [_about(task) | {"status": state_of(task)} | _side("", task, options.project) for task in result.tasks]
    return csv_document(rows)


def render_diff(result: DiffResult, options: RenderOptions) -> str:
    """As on the HTML page, head's worst trial is set beside base's best, and for a gain the other way round."""
    rows = []
    changes = defaultdict(list)
    for change in result.behaviour:
        for name in change.tasks:
            changes[name].append(change.summary)
    preferred = {one.task: one.winner for one in result.preference.tasks} if result.preference else {}
    for task in result.tasks:
        rose = (task.delta or 0) > 0
        row = _about(task) | {"status": task.status, "delta": task.delta}
        if result.behaviour:
            row["behaviour"] = "\n".join(changes[task.id])
        if result.preference:
            row["preferred"] = preferred.get(task.id, "")
        row |= _side("base ", task.base, options.project, best=not rose)
        rows.append(row | _side("head ", task.head, options.project, best=rose))
    return csv_document(rows)


def render_models(result: ModelsResult, options: RenderOptions) -> str:
    rows: dict[str, _Row] = {}
    for run in result.runs:
        for task in run.tasks:
            rows.setdefault(task.id, _about(task)).update(_side(f"{run.model} ", task, options.project))
    return csv_document(list(rows.values()))


def _about(task: TaskLabels) -> _Row:
    tags = ", ".join(task.tags)
    row: _Row = {"task": task.id, "set": task.set, "tags": tags, "input": task.input, "expected": task.expected}
    return row | {"files": ", ".join(task.files)} if task.files else row


def _side(prefix: str, scores: Scores, project: Path | None, *, best: bool = False) -> _Row:
    """The columns of one version. Its answer and the reason are those of one trial, and its figures are means."""
    row: _Row = {"answer": "", "score": scores.score, "passed": scores.passed, "trials": scores.scored, "why": ""}
    if scores.runs:
        trial = best_trial(scores, "") if best else worst_trial(scores)
        row["answer"] = _whole_answer(trial, project)
        row["why"] = "\n".join(failure.message for failure in trial.failures) or trial.error
        if trial.label:
            row["class"] = trial.label.got
    for name in sorted({name for run in scores.runs for name in run.values}):
        row[f"metric {name}"] = mean(run.values.get(name) for run in scores.runs)
    return {prefix + name: cell for name, cell in row.items()}


def _whole_answer(trial: TrialResult, project: Path | None) -> str:
    """A result keeps only the start of a long answer, which then ends in an ellipsis. The trace has the rest."""
    if not trial.answer.endswith("…"):
        return trial.answer
    return trace_of(project, trial, for_sharing=True).answer_text or trial.answer


def _as_text(value: str) -> str:
    """The text with its lines and tabs, such that neither a spreadsheet nor a terminal acts on it."""
    cell = re.sub(r"[^\n\t]+", lambda part: text.safe(part[0]), hide_sensitive(value).replace("\r\n", "\n"))
    units = cell.encode("utf-16-le")
    if len(units) > 2 * _LONGEST_CELL:
        cell = units[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore") + "…"
    first = unicodedata.normalize("NFKC", cell.lstrip()[:1])  # Excel also takes the full-width signs.
    return f"'{cell}" if first in _FORMULA_STARTS else cell


def csv_document(rows: Sequence[Mapping[str, _Cell]]) -> str:
    """A CSV file that Excel opens rightly, and in which no cell is a formula."""
    columns = list(dict.fromkeys(name for row in rows for name in row)) or ["task"]
    file = io.StringIO()
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(_as_text, columns))
    for row in rows:
        writer.writerow(_as_text(cell) if isinstance(cell, str) else cell for cell in map(row.get, columns))
    return _BYTE_ORDER_MARK + file.getvalue().removesuffix("\n")
