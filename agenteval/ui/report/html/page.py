"""A run or a diff as one HTML page.

The page is one file and loads nothing. It needs a browser from 2024 or later, and fits a phone. Where scripts are
blocked, as in some CI viewers, only the filters, the keys and the theme switch are lost.

A diff's page says what the terminal does, in the same order, with `blame`'s answer once that has run. Then come:

| Part | Shows |
|---|---|
| The suite | Its figures, the weakest slices, and typical failures. A slice or a label filters the tasks. |
| Tasks | Worst first. A row opens into a trial with the commonest failure, beside base's best, and then the others. |
| System prompts, Files | Each one that a trial used, once. SVG and HTML are shown as text, and a PDF can be saved. |

The address holds the open task and the filters, as in `report.html#TASK?words=refund`, so a link can be sent on. `/`
goes to the filter, `j` and `k` go to the next and the previous task, and `Enter` opens one.

The page holds system prompts, messages, answers, tool results, and pictures and PDFs, which cannot be redacted. Check
your `redact` rules before you publish it.

Its size is bounded. Every task has its row. Tasks get their traces, worst first, until those fill 3 MB, and their
checks until 4 MB. A trace keeps 60 steps: its start, its end and the first difference. A value keeps 6,000 characters.
There is room for 1 MB of system prompts and 10 MB of files, and for 200 kB of one text file. `agenteval show TASK
--full` has the rest.
"""

import shlex
from collections import Counter
from typing import Any

from markupsafe import Markup

from agenteval.core.results.changed import changed_tasks
from agenteval.core.results.metrics import NO_CLASS
from agenteval.core.results.models import ModelsResult
from agenteval.core.results.reports import DiffResult, RunResult, VerdictResult
from agenteval.ui.report import behaviour, run_table
from agenteval.ui.report.corrected import corrected_lines
from agenteval.ui.report.html import breakdowns, confusion, views
from agenteval.ui.report.html.cards import MOST_CARDS, card
from agenteval.ui.report.html.files import PageFiles
from agenteval.ui.report.html.templating import document, fill
from agenteval.ui.report.html.trials import every_trial, of_pair, side_by_side
from agenteval.ui.report.html.views import Row, View
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.story import story_of
from agenteval.ui.report.story_steps import NextStep

# Rows are filled worst first. Once their details take this many bytes, later rows get no traces, and then no checks.
TRACES_UNTIL = 3_000_000
CHECKS_UNTIL = 4_000_000
_PAIRS_PER_CHANGE = 5
_LARGEST_DETAILS = 500_000  # of one task


def render_run(result: RunResult, options: RenderOptions) -> str:
    return _run_page(result, views.of_run(result), PageFiles(options.project))


def render_models(result: ModelsResult, options: RenderOptions) -> str:
    return _run_page(result, views.of_models(result), PageFiles(options.project))


def render_diff(result: DiffResult, options: RenderOptions) -> str:
    story, files = story_of(result), PageFiles(options.project)
    view = views.of_diff(result, story)
    rows = {row.task.id: row for row in view.rows}
    shared = _shared_values(result, view, [rows[told.task.id] for told in story.broken], files)
    groups = changed_tasks(result, _PAIRS_PER_CHANGE)
    return document(
        "diff.html",
        story=story,
        steps=story.steps,
        changed=[(group, [(pair, of_pair(pair, files)) for pair in group.pairs]) for group in groups],
        changed_heading=behaviour.HEADING,
        **shared,
    )


def _run_page(result: VerdictResult, view: View, files: PageFiles) -> str:
    failed = [row for row in view.rows if row.is_broken]
    return document(
        "run.html",
        corrected=corrected_lines(result),
        reasons=result.reasons,
        notes=result.notices,
        steps=[NextStep("See the trace", shlex.join(["agenteval", "show", row.task.id])) for row in failed[:1]],
        may_be_noise=run_table.MAY_BE_NOISE,
        **_shared_values(result, view, failed, files),
    )


def _shared_values(result: VerdictResult, view: View, broken: list[Row], files: PageFiles) -> dict[str, Any]:
    """What the templates of any result need."""
    return {
        "result": result,
        "view": view,
        "files": files,
        "cards": [card(row, view, files) for row in broken[:MOST_CARDS]],
        "more_broken": [row.task for row in broken[MOST_CARDS:]],
        "details": _details(result, view, files),
        "statuses": Counter(row.status for row in view.rows),
        "status_names": {row.status: row.status_name for row in view.rows},
        "figures": run_table.figures(view.summaries),
        "labels": breakdowns.label_counts(view),
        "typical": breakdowns.typical_failures(view),
        "slices": breakdowns.slices(view),
        "k": breakdowns.least_trials(view),
        "pictures": confusion.pictures(view.names, view.confusions),
        "no_class": NO_CLASS,
    }


def _details(result: VerdictResult, view: View, files: PageFiles) -> dict[Row, Markup]:
    """What each row opens into. Rows past the budget for the whole page have none."""

    def filled(row: Row, with_traces: bool, with_all_traces: bool) -> Markup:
        shown = side_by_side(row, files, with_traces=with_traces)
        groups = [every_trial(side, files, with_traces=with_all_traces) if side.runs[1:] else [] for side in row.sides]
        return fill("details.html", result=result, view=view, row=row, shown=shown, groups=groups)

    details, size = {}, 0
    for row in view.rows:
        if size > CHECKS_UNTIL:
            break
        has_room = size <= TRACES_UNTIL
        details[row] = filled(row, has_room, has_room)
        if len(details[row]) > _LARGEST_DETAILS:
            details[row] = filled(row, has_room, False)
        size += len(details[row].encode("ascii", "xmlcharrefreplace"))
    return details
