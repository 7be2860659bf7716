"""A run, several models or a judge's report as Markdown, for a pull request or a job summary.

A saved result may come from a fork, so every string in it goes through `code` or `prose`.
"""

from bisect import bisect_right
from collections.abc import Callable
from functools import partial

from agenteval.core.results.judge import JudgeResult
from agenteval.core.results.models import ModelsResult
from agenteval.core.results.reports import RunResult, Scores, Summary, TaskResult, VerdictResult
from agenteval.core.wording import plural
from agenteval.ui.report import behaviour, judge, metrics, run_table, sheets, text
from agenteval.ui.report.corrected import corrected_lines
from agenteval.ui.report.markdown_parts import code, folded, prose, sentences, table
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.scores import commonest_failure, counts
from agenteval.ui.report.text import percent, score

_ICONS = {"ok": "✅", "regressed": "❌", "refused": "⛔", "incomplete": "⚠️"}
_IN_VIEW = 20
_COLUMNS = "*Result* scores the answer and its effects. *Process* scores the tool calls, and is 1 if none is checked."


def render_run(result: RunResult, options: RenderOptions) -> str:
    listed = [task for task in result.tasks if options.full or not sheets.is_only_counted(task)]
    rows = _run_cells(listed)
    return fitted(result, lambda count: _run(result, rows[:count], len(rows)), len(rows), options.max_bytes)


def fitted(
    report: VerdictResult, blocks_with: Callable[[int], list[list[str]]], rows: int, max_bytes: int | None
) -> str:
    """The report with as many of its rows as fit in `max_bytes`. `blocks_with(n)` lays it out with the first n."""

    def with_rows(count: int) -> str:
        return text.paragraphs(*blocks_with(count))

    whole = with_rows(rows)
    if max_bytes is None or len(whole.encode()) <= max_bytes:
        return whole
    too_many = bisect_right(range(rows), max_bytes, key=lambda count: len(with_rows(count).encode()))
    return with_rows(too_many - 1) if too_many else title(report, ". The report is too long to show here.")


def render_models(result: ModelsResult, _: RenderOptions) -> str:
    header, *rows = run_table.model_rows(result, code, every_task=False)
    return text.paragraphs(
        [title(result, f": {plural(len(result.runs), 'model')} side by side")],
        [code(run_table.models_heading(result), 300)],
        _findings(result),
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
        [title(result, judge.headline(result))],
        [code(judge.heading(result), 300)],
        _findings(result),
        *(table(header, body) for header, *body in judge.figure_tables(result)),
        judge.change_lines(result),
        table(["task", "answer", "people", "judge", "the judge's reason"], rows),
        judge.left_out(len(result.disagreements) - len(shown)),
    )


def left_out(count: int) -> list[str]:
    return [f"{plural(count, 'more task')} did not fit here. The full report has them all."] if count > 0 else []


def title(report: VerdictResult, ending: str) -> str:
    return f"### {_ICONS[report.verdict]} agenteval · {report.verdict.upper()}{ending}"


def _findings(result: VerdictResult) -> list[str]:
    return sentences(result.reasons) + sentences([f"Note: {notice}" for notice in result.notices])


def _why(scores: Scores) -> str:
    reason = commonest_failure(scores) or next((run.error for run in scores.runs if run.error), "")
    return " ".join(filter(None, [reason and prose(reason, 300), text.some(scores.labels, 3, code)]))


def means_per_trial(report: VerdictResult, sides: dict[str, Summary]) -> list[list[str]]:
    scored = {name: side for name, side in sides.items() if side.avg_score is not None}
    unit, _ = text.costs([side.avg_cost for side in scored.values()])
    cost = f"cost {unit}".removesuffix(" per trial")
    header = ["per trial", "pass rate", "result", "process", "tool calls", "tokens", "ms", cost]
    _, *columns = run_table.figures(list(scored.values())).values()  # the overview has the score
    rows = list(zip(scored, *columns, strict=True))
    return [table(header, rows), [_COLUMNS], [prose(f"In all: {text.usage(report.usage)}")]] if rows else []


def _metric_values(result: RunResult) -> list[list[str]]:
    shown = metrics.notable_values(result.metrics)
    rows = [
        [code(one.name), metrics.with_interval(one), metrics.taken_for(one.name, result.confusion, code)]
        for one in shown
    ]
    counted = [f"{code(sheet)}: {tally}" for sheet, tally in sheets.tallies(result.tasks).items()]
    counted = [*counted[:_IN_VIEW], metrics.no_class(result.confusion)]
    return [table(["metric", "value (95% interval)", ""], rows), [f"- {line}" for line in counted if line]]


def _task_cell(task: TaskResult) -> str:
    name = behaviour.task_name(task)
    unnamed = [file for file in task.files if file not in name]
    return f"{code(name)} with {text.some(unnamed, 3, code)}" if unnamed else code(name)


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
        [f"### agenteval · {means}" if result.verdict == "ok" else title(result, f": {means}")],
        [f"{code(text.version(result))} · {plural(len(tasks), 'task')}"],
        corrected_lines(result),
        _findings(result),
        *_metric_values(result),
        table(header, cells[:in_view]),
        folded(rest, table(header, cells[in_view:])),
        left_out(listed - len(cells)),
        folded("Slices", table(["slice", "tasks", "score", "pass rate"], slices)),
        folded("Means per trial", *means_per_trial(result, {"mean": summary})),
    ]
