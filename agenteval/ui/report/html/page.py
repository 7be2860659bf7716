"""A result as a page that answers, in this order: may I merge, what broke, and why?"""

import shlex
from collections import Counter
from pathlib import Path

from markupsafe import Markup

from agenteval.core.findings import Finding
from agenteval.core.results.changed import changed_tasks
from agenteval.core.results.folding import folded
from agenteval.core.results.metrics import NO_CLASS
from agenteval.core.results.models import ModelsResult
from agenteval.core.results.reports import DiffResult, RunResult, VerdictResult
from agenteval.core.results.unreached import places
from agenteval.ui.report import behaviour, run_table
from agenteval.ui.report.corrected import corrected_lines
from agenteval.ui.report.draft_advice import draft_advice
from agenteval.ui.report.html import breakdowns, confusion, views
from agenteval.ui.report.html.files import PageFiles
from agenteval.ui.report.html.templating import document, fill
from agenteval.ui.report.html.trials import every_trial, of_pair, side_by_side
from agenteval.ui.report.html.views import Row, View
from agenteval.ui.report.options import RenderOptions

# Rows are filled worst first. Once their details take this many bytes, later rows get no traces, and then no checks.
TRACES_UNTIL = 3_000_000
CHECKS_UNTIL = 4_000_000
_PAIRS_PER_CHANGE = 5
_LARGEST_DETAILS = 500_000  # of one task


def render_run(result: RunResult, options: RenderOptions) -> str:
    return _page(result, views.of_run(result), options.project)


def render_diff(result: DiffResult, options: RenderOptions) -> str:
    return _page(result, views.of_diff(result), options.project)


def render_models(result: ModelsResult, options: RenderOptions) -> str:
    return _page(result, views.of_models(result), options.project)


def _page(result: VerdictResult, view: View, project: Path | None) -> str:
    broken = [row for row in view.rows if row.is_broken]
    findings = _findings(result)
    worst = broken[0] if broken and view.is_diff else None
    groups = changed_tasks(result, _PAIRS_PER_CHANGE) if isinstance(result, DiffResult) else []
    files = PageFiles(project)
    details = _details(result, view, files)  # first, so that the worst tasks' files get the room
    return document(
        "result.html",
        result=result,
        view=view,
        broken=broken,
        next_command=_next_command(view, broken),
        draft_advice=draft_advice(result) if isinstance(result, DiffResult) else None,
        corrected=corrected_lines(result),
        reasons=[finding for finding in findings if finding.effect != "note"],
        notes=[finding for finding in findings if finding.effect == "note"],
        unreached=places(view.unreached),
        changed=[(group, [(pair, of_pair(pair, files)) for pair in group.pairs]) for group in groups],
        changed_heading=behaviour.HEADING,
        preference=behaviour.preference_sentences(result.preference if isinstance(result, DiffResult) else None),
        status_names={row.status: behaviour.status_name(row.task, row.status) for row in view.rows},
        worst=worst,
        first_difference=worst and side_by_side(worst, True, files, with_traces=True).first_difference,
        figures=run_table.figures(view.summaries),
        statuses=Counter(row.status for row in view.rows),
        labels=breakdowns.label_counts(view),
        typical=breakdowns.typical_failures(view),
        slices=breakdowns.slices(view),
        k=breakdowns.least_trials(view),
        pictures=confusion.pictures(view.names, view.confusions),
        no_class=NO_CLASS,
        details=details,
        may_be_noise=run_table.MAY_BE_NOISE,
        files=files.embedded,  # last, when every step has asked for its own
        prompts=files.prompts,
    )


def _findings(result: VerdictResult) -> list[Finding]:
    """The findings to list. A refusal lists each way to go on as one."""
    if result.verdict == "refused":
        reasons = [Finding("", "incomplete", reason) for reason in result.reasons]
        return reasons + [Finding("", "note", notice) for notice in result.notices]
    return folded(result.findings)


def _next_command(view: View, broken: list[Row]) -> str:
    if view.next_step:
        return view.next_step
    return f"See the trace: agenteval show {shlex.quote(broken[0].task.id)}" if broken else ""


def _details(result: VerdictResult, view: View, files: PageFiles) -> dict[Row, Markup]:
    """What each row opens into. Rows past the budget for the whole page have none."""

    def filled(row: Row, with_traces: bool, with_all_traces: bool) -> Markup:
        shown = side_by_side(row, view.is_diff, files, with_traces=with_traces)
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
