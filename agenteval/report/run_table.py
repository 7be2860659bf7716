"""A run, or a plan for one, for a terminal."""

from agenteval.jsondata import shorten
from agenteval.report import text
from agenteval.report.diff_table import counts, why
from agenteval.report.text import paint, percent, plural, safe, score
from agenteval.results.reports import Plan, RunResult, Summary, TaskResult

_MOST_ROWS = 30


def state_of(task: TaskResult) -> str:
    if task.errors:
        return "error"
    if task.passed < task.trials:
        return "flaky" if task.passed else "failed"
    return "pending" if task.pending else "passed"


def render(result: RunResult, every_task: bool = False) -> str:
    heading = f"{text.version(result)} · {plural(len(result.tasks), 'task')} · library {safe(result.library_hash[:8])}"
    ending = [text.usage(result.usage)] if result.usage.trials else []
    if result.verdict != "ok":
        ending += text.closing(result, ".")
    return text.paragraphs(
        [heading], _tasks(result, every_task), _slices(result.summary), _figures(result.summary) + ending
    )


def _tasks(result: RunResult, every_task: bool) -> list[str]:
    listed = result.tasks
    if not every_task and len(listed) > _MOST_ROWS:
        listed = sorted((task for task in listed if state_of(task) != "passed"), key=lambda task: task.score or 0)[
            :_MOST_ROWS
        ]
    rows = [
        [
            safe(task.id),
            score(task.score),
            score(task.result_score),
            score(task.process_score),
            counts(task),
            paint(state_of(task)),
            safe(", ".join(task.labels)),
        ]
        for task in listed
    ]
    lines = []
    if rows:
        header, *body = text.table(rows, ["task", "score", "result", "process", "passed", "", ""])
        lines.append(header)
        for task, line in zip(listed, body, strict=True):
            lines.append(line)
            if task.passed < task.trials and (reason := why(task)):
                lines.append(text.dim(f"  {safe(shorten(reason, 200))}"))
    if hidden := len(result.tasks) - len(listed):
        passed = sum(state_of(task) == "passed" for task in result.tasks)
        lines.append(
            f"{passed} passed" + f", {hidden - passed} more did not" * (hidden > passed) + " (--all lists them)"
        )
    if pending := sum(bool(task.pending) for task in result.tasks):
        lines.append(f"{plural(pending, 'task')} {paint('pending')} a person's score: agenteval review")
    return lines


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
            lines.append(
                " · ".join(f"pass{sign}{k} {value:.3f}" for k, value in values.items() if k <= 5 or k == len(values))
            )
    if summary.unstable:
        lines.append(f"unstable: {text.some(summary.unstable)}")
    if summary.avg_steps is not None and summary.avg_latency_ms is not None:
        tokens = "tokens unknown" if summary.avg_tokens is None else f"{summary.avg_tokens:,.0f} tokens"
        cost = "" if summary.avg_cost is None else f" · {text.money(summary.avg_cost)}"
        lines.append(
            f"per trial: {summary.avg_steps:.1f} steps · {tokens} · {summary.avg_latency_ms / 1000:.2f} s{cost}"
        )
        faults = [plural(summary.tool_errors, "tool error"), plural(summary.duplicate_calls, "duplicate call")]
        lines.append(" · ".join(faults + [plural(summary.parse_errors, "parse error")] * bool(summary.parse_errors)))
    return lines


def render_plan(plan: Plan) -> str:
    rows = [
        [f"{safe(side.ref)} {side.commit[:7]}", str(side.cached), str(side.to_run), text.some(side.tasks_to_run, 4)]
        for side in plan.sides
    ]
    ending = "No agent was started. A trial that runs still replays each model call that is cached."
    return text.paragraphs(
        [plural(plan.tasks, "task")], text.table(rows, ["version", "trials cached", "to run", ""]), [ending]
    )
