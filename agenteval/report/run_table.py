"""A run, or a plan for one, for a terminal."""

from agenteval.jsondata import shorten
from agenteval.report import text
from agenteval.report.diff_table import MOST_ROWS, counts, why
from agenteval.report.text import paint, percent, plural, safe, score
from agenteval.results.reports import Plan, RunResult, Summary, TaskResult


def state_of(task: TaskResult) -> str:
    if task.errors:
        return "error"
    if task.passed < task.trials:
        return "flaky" if task.passed else "failed"
    return "pending" if task.pending else "passed"


def heading(result: RunResult) -> str:
    return f"{text.version(result)} · {text.library(result.tasks, result)}"


def render(result: RunResult, every_task: bool = False) -> str:
    ending = _figures(result.summary)
    if result.usage.trials:
        ending.append(text.usage(result.usage))
    if result.verdict != "ok":
        ending += text.closing(result, ".")
    return text.paragraphs([heading(result)], _tasks(result.tasks, every_task), _slices(result.summary), ending)


def _tasks(tasks: list[TaskResult], every_task: bool) -> list[str]:
    listed = tasks
    not_passed = [task for task in tasks if state_of(task) != "passed"]
    if not every_task and len(tasks) > MOST_ROWS:
        listed = sorted(not_passed, key=lambda task: task.score or 0)[:MOST_ROWS]
    header = ["task", "score", "result", "process", "passed", "", ""]
    lines = text.annotated_table(list(map(_row, listed)), header, map(_explanation, listed))
    if len(listed) < len(tasks):
        tally = f"{len(tasks) - len(not_passed)} passed"
        if len(not_passed) > len(listed):
            tally += f", {len(not_passed) - len(listed)} more did not"
        lines.append(f"{tally} (--all lists them)")
    return lines + text.awaiting_review(sum(bool(task.pending) for task in tasks))


def _row(task: TaskResult) -> list[str]:
    scores = map(score, (task.score, task.result_score, task.process_score))
    return [safe(task.id), *scores, counts(task), paint(state_of(task)), safe(", ".join(task.labels))]


def _explanation(task: TaskResult) -> list[str]:
    reason = why(task)
    return [text.dim(f"  {safe(shorten(reason, 200))}")] if reason and task.passed < task.trials else []


def _slices(summary: Summary) -> list[str]:
    rows = [
        [f"{kind} {safe(name)}", str(part.tasks), score(part.avg_score), percent(part.pass_rate)]
        for kind, parts in (("difficulty", summary.by_difficulty), ("tag", summary.by_tag))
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
        cost = "" if summary.avg_cost is None else f" · {text.money(summary.avg_cost)}"
        seconds = summary.avg_latency_ms / 1000
        lines.append(f"per trial: {summary.avg_steps:.1f} tool calls · {tokens} · {seconds:.2f} s{cost}")
        faults = [plural(summary.tool_errors, "tool error"), plural(summary.duplicate_calls, "duplicate call")]
        if summary.parse_errors:
            faults.append(plural(summary.parse_errors, "parse error"))
        lines.append(" · ".join(faults))
    return lines


def render_plan(plan: Plan) -> str:
    rows = [
        [f"{safe(side.ref)} {side.commit[:7]}", str(side.cached), str(side.to_run), text.some(side.tasks_to_run, 4)]
        for side in plan.sides
    ]
    ending = "No agent was started. A trial that runs still replays each model call that is cached."
    header = ["version", "trials cached", "to run", ""]
    return text.paragraphs([plural(plan.tasks, "task")], text.table(rows, header), [ending])
