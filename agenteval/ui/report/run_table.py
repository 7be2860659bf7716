"""One version's results, for a terminal: a run, a plan for one, several models side by side, and the smoke test."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from agenteval.core.results.models import ModelsResult
from agenteval.core.results.reports import PlannedSide, PlanResult, RunResult, Slice, Summary, TaskResult
from agenteval.core.results.summary import failure_reason, worst_trial
from agenteval.core.wording import plural, shorten
from agenteval.ui.report import behaviour, metrics, replies, sheets, text
from agenteval.ui.report.corrected import corrected_lines
from agenteval.ui.report.diff_table import MOST_ROWS
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.scores import commonest_failure, counts
from agenteval.ui.report.text import paint, percent, safe, score

if TYPE_CHECKING:
    from agenteval.commands.check import CheckResult

NO_CHECKS = "No task has a check, so there is no score. To read the answers: agenteval report --open"
_LONGEST_LINE = 200
MAY_BE_NOISE = "Differences here may be noise. For a verdict on a swap: agenteval diff HEAD --base-model A --model B"


def state_of(task: TaskResult) -> str:
    if task.errors:
        return "error"
    if not task.checked:
        return "failed" if any(run.failed_unscored for run in task.runs) else "unscored"
    if task.passed < task.scored:
        return "flaky" if task.passed else "failed"
    return "pending" if task.pending else "passed"


def heading(result: RunResult) -> str:
    return f"{text.version(result)} · {plural(len(result.tasks), 'task')}"


def render_run(result: RunResult, options: RenderOptions) -> str:
    reply = replies.of_single_input(result, options.project)
    is_scored = any(task.checked for task in result.tasks)
    ending = _figures(result.summary) if is_scored else [] if reply else [NO_CHECKS]
    ending[1:1] = corrected_lines(result)  # under the pass rate
    if result.usage.trials:
        ending.append(text.usage(result.usage))
    if result.verdict != "ok":
        ending += text.verdict_lines(result, ".")
    rows = list(map(safe, result.table_notes))
    if reply and not is_scored:
        return text.paragraphs([heading(result)], *reply, rows, ending)
    slices = _slices(result) if options.full or not options.picked else []
    rows[:0] = _tasks(result.tasks, options)
    return text.paragraphs([heading(result)], *reply, rows, _metrics(result, options.full), slices, ending)


def _tasks(all_tasks: list[TaskResult], options: RenderOptions) -> list[str]:
    every_task = options.full
    listed = tasks = [task for task in all_tasks if every_task or options.picked or not sheets.is_only_counted(task)]
    not_passed = [task for task in tasks if state_of(task) not in ("passed", "unscored")]
    if not every_task and len(tasks) > MOST_ROWS:
        listed = sorted(not_passed, key=lambda task: task.score or 0)[:MOST_ROWS]
    header = ["task", "score", "result", "process", "passed", "", ""]
    lines = text.annotated_table(list(map(_row, listed)), header, map(_explanation, listed))
    if len(listed) < len(tasks):
        states = Counter(map(state_of, tasks))
        fine = [behaviour.counted(states["unscored"], "no check")] if states["unscored"] else []
        tally = ", ".join([f"{states['passed']} passed", *fine] if states["passed"] or not fine else fine)
        if len(not_passed) > len(listed):
            tally += f", {len(not_passed) - len(listed)} more did not"
        lines.append(f"{tally} (--all lists them)")
    if len(tasks) < len(all_tasks):
        lines += [f"{safe(sheet)}: {tally} (--all lists them)" for sheet, tally in sheets.tallies(all_tasks).items()]
    return lines + text.awaiting_review(sum(bool(task.pending) for task in all_tasks))


def _row(task: TaskResult) -> list[str]:
    state = paint(behaviour.status_name(task, state_of(task)))
    scores = map(score, (task.score, task.result_score, task.process_score))
    return [safe(behaviour.task_name(task)), *scores, counts(task), state, safe(", ".join(task.labels))]


def _explanation(task: TaskResult) -> list[str]:
    """Why the task failed, and the answer of a trial that failed for that reason."""
    reason = commonest_failure(task)
    if not reason or task.passed == task.trials:
        return []
    trial = worst_trial(task)
    lines = {"answer:": trial.answer, "why:": failure_reason(trial) or reason}
    return [f"  {text.dim(f'{name:7}')} {safe(shorten(line, _LONGEST_LINE))}" for name, line in lines.items() if line]


def _metrics(result: RunResult, every_one: bool) -> list[str]:
    shown = result.metrics if every_one else metrics.notable_values(result.metrics)
    if not shown:
        return []
    rows = [[safe(one.name), score(one.value), metrics.bounds(one), f"{one.tasks:,}"] for one in shown]
    mistakes = (metrics.taken_for(one.name, result.confusion, safe) for one in shown)
    header = ["metric", "value", "95% interval", "tasks"]
    lines = text.annotated_table(rows, header, ([f"  {line}"] if line else [] for line in mistakes))
    if len(shown) < len(result.metrics):
        lines.append(f"{plural(len(result.metrics) - len(shown), 'other metric')} (--all lists them)")
    if no_class := metrics.no_class(result.confusion):
        lines.append(no_class)
    return lines


def slice_pass_rate(result: RunResult, kind: str, name: str, part: Slice) -> str:
    """A slice's pass rate, with its interval where it is also a metric."""
    interval = next((one.interval for one in result.metrics if one.name == f"pass_rate[{kind}:{name}]"), None)
    return f"{percent(part.pass_rate)} ({' to '.join(map(percent, interval))})" if interval else percent(part.pass_rate)


def _slices(result: RunResult) -> list[str]:
    rows = [
        [f"{kind} {safe(name)}", str(part.tasks), score(part.avg_score), slice_pass_rate(result, kind, name, part)]
        for kind, parts in (("difficulty", result.summary.by_difficulty), ("tag", result.summary.by_tag))
        for name, part in parts.items()
    ]
    return text.table(rows, ["slice", "tasks", "score", "pass rate"]) if len(rows) > 1 else []


def _figures(summary: Summary) -> list[str]:
    lines = [f"mean score {score(summary.avg_score)} · pass rate {percent(summary.pass_rate)}"]
    if len(summary.pass_at_k) > 1:
        for sign, values in (("@", summary.pass_at_k), ("^", summary.pass_hat_k)):
            shown = [f"pass{sign}{k} {value:.3f}" for k, value in values.items() if k <= 5 or k == len(values)]
            lines.append(" · ".join(shown))
    if summary.unstable:
        lines.append(f"unstable: {text.some(summary.unstable)}")
    if summary.avg_steps is not None and summary.avg_latency_ms is not None:
        tokens = "tokens unknown" if summary.avg_tokens is None else f"{summary.avg_tokens:,.0f} tokens"
        unit, [price] = text.costs([summary.avg_cost])
        cost = "" if summary.avg_cost is None else f" · {price} {unit}".removesuffix(" per trial")
        seconds = summary.avg_latency_ms / 1000
        lines.append(f"per trial: {summary.avg_steps:.1f} tool calls · {tokens} · {seconds:.2f} s{cost}")
        faults = [plural(summary.tool_errors, "tool error"), plural(summary.duplicate_calls, "duplicate call")]
        if summary.parse_errors:
            faults.append(plural(summary.parse_errors, "parse error"))
        lines.append(" · ".join(faults))
    return lines


def _estimate(side: PlannedSide) -> list[str]:
    calls, cost, minutes = side.estimate.calls, side.estimate.cost, side.estimate.minutes
    return [text.amount(calls, ",.0f"), text.money(cost), text.amount(minutes, ",.1f")]


def render_plan(plan: PlanResult, _: RenderOptions) -> str:
    rows = [
        [
            f"{safe(side.ref)} {side.commit[:7]}",
            *(str(side.cached), str(side.to_run), *_estimate(side)),
            text.some(side.tasks_to_run, 4),
        ]
        for side in plan.sides
    ]
    ending = [
        "No agent was started. Calls, cost and minutes are estimated from earlier trials of these tasks.",
        "A trial that runs still replays each model call that is cached, so it may cost less.",
    ]
    header = ["version", "trials cached", "to run", "calls", "cost", "minutes", ""]
    return text.paragraphs([plural(plan.tasks, "task")], text.table(rows, header), ending)


def figures(summaries: Sequence[Summary]) -> dict[str, list[str]]:
    """Each figure's name, with its formatted value for each summary."""
    unit, costs = text.costs([side.avg_cost for side in summaries])
    return {
        "score": [score(side.avg_score) for side in summaries],
        "pass rate": [text.percent(side.pass_rate) for side in summaries],
        "result": [score(side.avg_result_score) for side in summaries],
        "process": [score(side.avg_process_score) for side in summaries],
        "tool calls per trial": [text.amount(side.avg_steps, ".1f") for side in summaries],
        "tokens per trial": [text.amount(side.avg_tokens, ",.0f") for side in summaries],
        "ms per trial": [text.amount(side.avg_latency_ms, ",.0f") for side in summaries],
        f"cost {unit}": costs,
    }


def label_counts(summaries: Sequence[Summary]) -> dict[str, list[int]]:
    """How many tasks have each failure label, the commonest first."""
    names = sorted({name for summary in summaries for name in summary.labels})
    counts = {name: [summary.labels.get(name, 0) for summary in summaries] for name in names}
    return dict(sorted(counts.items(), key=lambda item: -sum(item[1])))


def models_heading(result: ModelsResult) -> str:
    return heading(result.runs[0].model_copy(update={"model": None}))


def model_rows(result: ModelsResult, quote: Callable[[str], str], every_task: bool) -> list[list[str]]:
    summaries = result.common_summaries()
    rows = [["", *(quote(run.model or "") for run in result.runs)]]
    rows += [[name, *values] for name, values in figures(summaries).items()]
    measured = metrics.side_by_side(metrics.of_models(result), every_task)
    rows += [[quote(name), *values] for name, values in measured.items()]
    no_class = [metrics.no_class_count(run.confusion) for run in result.runs]
    if any(no_class):
        rows.append(["answers that are no known class", *(f"{count:,}" for count in no_class)])
    for name in summaries[0].by_stratum:
        parts = (summary.by_stratum.get(name) for summary in summaries)
        rows.append([quote(name), *(score(part.avg_score if part else None) for part in parts)])
    rows += [[f"tasks with {quote(name)}", *map(str, counts)] for name, counts in label_counts(summaries).items()]
    if every_task:
        by_task = zip(*(run.tasks for run in result.runs), strict=False)
        rows += [
            [f"task {quote(behaviour.task_name(same[0]))}", *(score(task.score) for task in same)] for same in by_task
        ]
    return rows


def render_models(result: ModelsResult, options: RenderOptions) -> str:
    """`run --model A --model B` prints one table, with a column for each model.

    It has the score, pass rate, tool calls, tokens, time and cost per trial, the metrics, the score in each stratum,
    and the number of tasks with each failure label. `--all` adds each task's score, and the HTML page adds each model's
    difference from the best, with its interval. The figures cover only the tasks that every model has a score for.
    `--max-calls` and `--max-cost` cap the whole command. Thresholds apply to each model, and the worst verdict counts.
    """
    header, *rows = model_rows(result, safe, options.full)
    ending = [f"{safe(run.model or '')}: {line}" for run in result.runs for line in corrected_lines(run)]
    ending += [text.usage(result.usage), text.dim(MAY_BE_NOISE)]
    if result.verdict != "ok":
        ending += text.verdict_lines(result, ".")
    notes = list(map(safe, result.table_notes))
    answers = [
        [f"{safe(run.model or '')}:", *block]
        for run in result.runs
        for block in replies.of_single_input(run, options.project)
    ]
    return text.paragraphs([models_heading(result)], *answers, text.table(rows, header), notes, ending)


def render_check(result: "CheckResult", _: RenderOptions) -> str:
    """Each failed item has its own row. Tasks with the same passed or skipped item share one."""
    rows = []
    alike = defaultdict(list)
    for item in result.items:
        if item.task and item.status != "failed":
            alike[item.status, item.name, item.detail].append(item.task)
        else:
            name = f"{safe(item.task)}: {item.name}" if item.task else item.name
            rows.append([paint(item.status), name, safe(item.detail)])
    for (status, name, detail), tasks in sorted(alike.items()):
        which = f"{detail}: {text.some(tasks, 4)}" if detail else ""
        rows.append([paint(status), f"{name} ({plural(len(tasks), 'task')})", which])
    ending = paint("ok", "Ready.", bold=True)
    if failed := sum(item.status == "failed" for item in result.items):
        ending = paint("failed", f"{plural(failed, 'check')} failed.", bold=True)
    return text.paragraphs(text.table(rows), [ending])
