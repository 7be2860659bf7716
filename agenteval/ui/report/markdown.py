"""A result as Markdown, for a pull request or a job summary.

A saved result may come from a fork, so every string in it goes through `code` and none starts a line.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from agenteval.core.results.changed import changed_tasks
from agenteval.core.results.judge import JudgeResult
from agenteval.core.results.models import ModelsResult
from agenteval.core.results.reports import DiffResult, RunResult, Scores, Summary, TaskDiff, TaskResult, VerdictResult
from agenteval.core.results.unreached import places
from agenteval.core.wording import plural
from agenteval.ui.report import behaviour, claims, drafts_markdown, judge, metrics, run_table, sheets, text
from agenteval.ui.report.corrected import corrected_lines
from agenteval.ui.report.diff_table import (
    DRIFT,
    base_score,
    blame_metric_command,
    both_counts,
    commonest_failure,
    counts,
    has_checks,
    has_drift,
    headline,
    suite_line,
    worst_first,
)
from agenteval.ui.report.draft_advice import draft_advice
from agenteval.ui.report.markdown_parts import bullets, code, folded, table
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.text import percent, score, signed_points
from agenteval.versions.prompts.request_diff import changed_lines

_ICONS = {"ok": "✅", "regressed": "❌", "refused": "⛔", "incomplete": "⚠️"}
_IN_VIEW = 20
_CHANGES_IN_VIEW = 3
_PAIRS_IN_VIEW = 3  # of each change in behaviour
_UNREACHED_IN_VIEW = 10
_HUNKS_IN_VIEW = 8  # also the number of lines shown of each hunk


def render_run(result: RunResult, options: RenderOptions) -> str:
    listed = [task for task in result.tasks if options.full or not sheets.is_only_counted(task)]
    rows = _run_cells(listed)
    return _fitted(result, lambda count: _run(result, rows[:count], len(rows)), len(rows), options.max_bytes)


def render_diff(result: DiffResult, options: RenderOptions) -> str:
    rows = _diff_cells([task for task in result.tasks if options.full or not sheets.is_only_counted(task)])
    return _fitted(result, lambda count: _diff(result, rows[:count], len(rows)), len(rows), options.max_bytes)


def _fitted(
    report: VerdictResult, blocks_with: Callable[[int], list[list[str]]], rows: int, max_bytes: int | None
) -> str:
    """The report with as many of its rows as fit in `max_bytes`. `blocks_with(n)` lays it out with the first n."""

    def with_rows(count: int) -> str:
        return text.paragraphs(*blocks_with(count))

    whole = with_rows(rows)
    if max_bytes is None or len(whole.encode()) <= max_bytes:
        return whole
    too_many = bisect_right(range(rows), max_bytes, key=lambda count: len(with_rows(count).encode()))
    return with_rows(too_many - 1) if too_many else _title(report, ". The report is too long to show here.")


def render_models(result: ModelsResult, _: RenderOptions) -> str:
    header, *rows = run_table.model_rows(result, code, every_task=False)
    return text.paragraphs(
        [_title(result, f": {plural(len(result.runs), 'model')} side by side")],
        [code(run_table.models_heading(result), 300)],
        bullets("", result.reasons) + bullets("Note: ", result.notices),
        table(header, rows),
        [run_table.MAY_BE_NOISE],
    )


def render_judge(result: JudgeResult, options: RenderOptions) -> str:
    shown = judge.in_view(result, options)
    rows = [
        [code(one.task), code(judge.answers_of(one), 300), code(one.mark), code(one.judge), code(one.reason, 300)]
        for one in shown
    ]
    return text.paragraphs(
        [_title(result, judge.headline(result))],
        [code(judge.heading(result), 300)],
        bullets("", result.reasons) + bullets("Note: ", result.notices),
        *(table(header, body) for header, *body in judge.figure_tables(result)),
        judge.change_lines(result),
        table(["task", "answer", "people", "judge", "the judge's reason"], rows),
        judge.left_out(len(result.disagreements) - len(shown)),
    )


def _left_out(count: int) -> list[str]:
    return [f"{plural(count, 'more task')} did not fit here. The full report has them all."] if count > 0 else []


def _title(report: VerdictResult, ending: str) -> str:
    return f"### {_ICONS[report.verdict]} agenteval · {report.verdict.upper()}{ending}"


def _why(scores: Scores) -> str:
    reason = commonest_failure(scores) or next((run.error for run in scores.runs if run.error), "")
    return " ".join(filter(None, [reason and code(reason, 300), text.some(scores.labels, 3, code)]))


def _figures(report: VerdictResult, sides: dict[str, Summary]) -> list[str]:
    scored = {name: side for name, side in sides.items() if side.avg_score is not None}
    unit, _ = text.costs([side.avg_cost for side in scored.values()])
    cost = f"cost {unit}".removesuffix(" per trial")
    header = ["", "pass rate", "result", "process", "tool calls", "tokens", "ms", cost]
    _, *columns = run_table.figures(list(scored.values())).values()  # the overview has the score
    rows = list(zip(scored, *columns, strict=True))
    total = f"In all: {text.usage(report.usage)}"
    return folded("Means per trial", table(header, rows), [total]) if rows else []


def _diff(result: DiffResult, shown: list[list[str]], listed: int) -> list[list[str]]:
    """The report's blocks. `shown` has the rows that fit, of the `listed` tasks that have one."""
    title = _title(result, headline(result))
    versions = f"{code(text.version(result.base))} → {code(text.version(result.head))}"
    if result.verdict == "refused":
        return [[title], [versions], _changes(result), bullets("To go on: ", result.reasons)]
    tasks = result.tasks
    header = ["task", "status", "score", "points", "passed", "why"]
    regressed = sum(task.status == "regressed" for task in tasks)
    can_accept = regressed and not result.unchanged_code
    in_view = min(regressed, _IN_VIEW)
    others = Counter(behaviour.status_name(task, task.status) for task in tasks if task.status != "regressed")
    tally = ", ".join(f"{count:,} {code(status, 20)}" for status, count in others.most_common(12))
    rest = plural(others.total(), "other task" if regressed else "task")
    overview = f"{versions} · {plural(len(tasks), 'task')}"
    advice = draft_advice(result)
    if has_checks(result):
        overview += f" · {suite_line(result, '**', 'lower')}"
    if has_drift(result):
        overview += f" · **drift**: {DRIFT}"
    return [
        [title],
        [overview],
        _claim(result),
        corrected_lines(result),
        _changes(result) + bullets("", metrics.other_reasons(result)),
        *_metric_changes(result),
        table(header, shown[:in_view]),
        folded(plural(regressed - in_view, "more regressed task"), table(header, shown[in_view:regressed])),
        _causes(worst_first(tasks)[: min(in_view, len(shown))]),
        _sent(result),
        *_what_changed(result),
        ["If a drop is meant, add the trailer `Agenteval-Accept: TASK` to a commit."] if can_accept else [],
        bullets("Note: ", result.notices),
        _unreached(result),
        [f"{advice.sentence} {code(advice.command, 1000)}"] if advice else [],
        *drafts_markdown.blocks(result),
        folded(rest, [tally], table(header, shown[regressed:])) if others else [],
        _left_out(listed - len(shown)),
        _figures(result, {"base": result.base.summary, "head": result.head.summary}),
    ]


def _claim(result: DiffResult) -> list[str]:
    line = claims.sentence(result).replace("$", "\\$")  # GitHub reads what is between two dollar signs as maths.
    if result.suite.claim and result.verdict == "ok":
        line = line.replace(claims.word(result), f"**{claims.word(result)}**", 1)
    models = claims.swapped_models(result)
    if line and models:
        return [f"From {code(models[0])} to {code(models[1])}:", "", line]
    return [line] if line else []


def _metric_changes(result: DiffResult) -> list[list[str]]:
    shown = metrics.notable_changes(result.metrics)
    names = list(map(code, claims.swapped_models(result))) or ["base", "head"]
    rows = []
    for one in shown:
        status = f"**{one.status}**" if one.status == "regressed" else metrics.status_name(one)
        figures = [score(one.base), score(one.head), metrics.change(one)]
        rows.append([code(one.name), status, *figures, metrics.now_taken_for(one, code)])
    counted = [metrics.the_rest(result.metrics, shown), metrics.no_class(result.base.confusion, result.head.confusion)]
    advice = []
    if command := blame_metric_command(result):
        advice.append(f"Find the cause: {code(command, 1000)}")
    if metrics.can_be_accepted(result):
        advice.append("If a drop is meant, add the trailer `Agenteval-Accept: METRIC` to a commit.")
    listed = table(["metric", "status", *names, "change (95% interval)", ""], rows)
    return [listed, [f"- {line}" for line in [*counted, *advice] if line]]


def _metric_values(result: RunResult) -> list[list[str]]:
    shown = metrics.notable_values(result.metrics)
    rows = [
        [code(one.name), metrics.with_interval(one), metrics.taken_for(one.name, result.confusion, code)]
        for one in shown
    ]
    counted = [f"{code(sheet)}: {tally}" for sheet, tally in sheets.tallies(result.tasks).items()]
    counted = [*counted[:_IN_VIEW], metrics.no_class(result.confusion)]
    return [table(["metric", "value (95% interval)", ""], rows), [f"- {line}" for line in counted if line]]


def _causes(tasks: Sequence[TaskDiff]) -> list[str]:
    """What --blame found. Tasks with the same cause share its entry."""
    causes: dict[tuple[str, ...], list[str]] = {}
    for task in tasks:
        if task.culprit:
            lines = [] if task.culprit.hunks else [f"no line is named: {code(task.culprit.reason, 300)}"]
            for hunk in task.culprit.hunks[:_HUNKS_IN_VIEW]:
                origin = f" from {code(hunk.commit[:7])} {code(hunk.subject)}" if hunk.commit else ""
                lines.append(f"{code(f'{hunk.path}:{hunk.line}', 200)}{origin}")
                if earlier := [one.commit[:7] for one in hunk.earlier_commits]:
                    lines.append(f"in part from {text.some(earlier, _IN_VIEW, code)}")
                lines += [code(line, 300) for line in hunk.patch.splitlines()[:_HUNKS_IN_VIEW]]
            causes.setdefault(tuple(lines), []).append(task.id)
    entries = []
    for cause, ids in causes.items():
        entries += [f"- **Cause of** {text.some(ids, _IN_VIEW, code)}", *(f"  - {line}" for line in cause)]
    return entries


def _sent(result: DiffResult) -> list[str]:
    lines = []
    fell = {
        task.id: behaviour.task_name(task) for task in result.tasks if task.status in ("regressed", "lower", "accepted")
    }
    for change in result.sent_changes[:_CHANGES_IN_VIEW]:
        names = [fell[name] for name in change.tasks if name in fell]
        lines.append(
            f"- **Changed in the** {code(change.part)}" + (f", for {text.some(names, 3, code)}" if names else "")
        )
        lines += (f"  - {code(line, 300)}" for line in changed_lines(change.patch, _HUNKS_IN_VIEW))
    return lines


def _what_changed(result: DiffResult) -> list[list[str]]:
    """Each change with its first task side by side, and then a few more of its tasks, folded."""
    blocks = [[f"**{behaviour.HEADING}**"]] if result.behaviour else []
    judged = [" ".join(behaviour.preference_sentences(result.preference))] if result.preference else []
    groups = changed_tasks(result, _PAIRS_IN_VIEW)
    for number, group in enumerate(groups[:_IN_VIEW]):
        if number == len(result.behaviour):
            blocks.append(judged)
            judged = []
        header = ["input", "base", "head"]
        has_remarks = any(pair.remark for pair in group.pairs)
        rows = []
        for pair in group.pairs:
            answers = behaviour.where_they_part(pair.base.answer, pair.head.answer, 300)
            cells = [pair.task.input or pair.task.id, *answers, *([pair.remark] if has_remarks else [])]
            rows.append([code(cell, 300) for cell in cells])
        if has_remarks:
            header.append("the judge, for whom base came first")
        figures = code(group.figures, 200) if group.figures else plural(len(group.tasks), "task")
        blocks += [[f"- {code(group.title, 200)} · {figures}"], table(header, rows[:1])]
        blocks.append(folded(f"{len(rows) - 1} more of {plural(len(group.tasks), 'task')}", table(header, rows[1:])))
    return [*blocks, judged]


def _unreached(result: DiffResult) -> list[str]:
    found, lines = places(result.unreached), []
    for place in found[:_UNREACHED_IN_VIEW]:
        name = f" ({code(place.name)})" if place.name else ""
        lines.append(f"- {code(place.where, 200)}{name} {place.what}")
    if len(found) > len(lines):
        lines.append(f"- and {len(found) - len(lines):,} more")
    return ["**Untested changes:**", "", *lines] if len(found) > 1 else []  # A single change is named by its finding.


def _changes(result: DiffResult) -> list[str]:
    named = {f"Tasks {kind}": ids for kind, ids in result.library_changes}
    named["Accepted by a commit"] = [task.id for task in result.tasks if task.status == "accepted"]
    named["Awaiting a person's score"] = [task.id for task in result.tasks if task.base.pending or task.head.pending]
    gate_first = sorted(result.config_changes, key=lambda change: not change.startswith("gate."))
    lines = [f"- **{label}:** {text.some(ids, _IN_VIEW, code)}" for label, ids in named.items() if ids]
    return lines + bullets("**Config changed:** ", gate_first)


def _task_cell(task: TaskDiff | TaskResult) -> str:
    name = behaviour.task_name(task)
    unnamed = [file for file in task.files if file not in name]
    return f"{code(name)} with {text.some(unnamed, 3, code)}" if unnamed else code(name)


def _diff_cells(tasks: list[TaskDiff]) -> list[list[str]]:
    return [
        [
            _task_cell(task),
            code(behaviour.status_name(task, task.status), 20) + (", drift" if task.drift else ""),
            f"{base_score(task)} → {score(task.head.score)}",
            signed_points(task.delta),
            both_counts(task),
            _why(task.head),
        ]
        for task in worst_first(tasks)
    ]


def _is_failing(task: TaskResult) -> bool:
    if not task.checked:
        return run_table.state_of(task) != "unscored"
    return task.passed < task.trials and not sheets.is_only_counted(task)


def _run_cells(tasks: list[TaskResult]) -> list[list[str]]:
    return [
        [
            _task_cell(task),
            *map(score, (task.score, task.result_score, task.process_score)),
            counts(task),
            _why(task),
        ]
        for task in sorted(tasks, key=lambda task: (not _is_failing(task), task.score or 0, task.id))
    ]


def _run(result: RunResult, cells: list[list[str]], listed: int) -> list[list[str]]:
    summary, tasks = result.summary, result.tasks
    failing = sum(map(_is_failing, tasks))
    in_view = min(failing, _IN_VIEW)
    header = ["task", "score", "result", "process", "passed", "why"]
    rest = plural(listed - in_view, "other task" if in_view else "task")
    means = f"mean score {score(summary.avg_score)}, pass rate {percent(summary.pass_rate)}"
    kinds = {"difficulty": summary.by_difficulty, "tag": summary.by_tag}
    kinds |= {"capability": summary.by_capability, "stratum": summary.by_stratum}
    pass_rate = partial(run_table.slice_pass_rate, result)
    slices = [
        [f"{kind} {code(name)}", f"{part.tasks:,}", score(part.avg_score), pass_rate(kind, name, part)]
        for kind, parts in kinds.items()
        for name, part in list(parts.items())[:_IN_VIEW]
    ]
    return [
        # With no threshold set, a run is `ok` whatever it scores, so `ok` gets no tick.
        [f"### agenteval · {means}" if result.verdict == "ok" else _title(result, f": {means}")],
        [f"{code(text.version(result))} · {plural(len(tasks), 'task')} · library {code(result.library_hash[:8])}"],
        corrected_lines(result),
        bullets("", result.reasons) + bullets("Note: ", result.notices),
        *_metric_values(result),
        table(header, cells[:in_view]),
        folded(rest, table(header, cells[in_view:])),
        _left_out(listed - len(cells)),
        folded("Slices", table(["slice", "tasks", "score", "pass rate"], slices)),
        _figures(result, {"mean": summary}),
    ]
