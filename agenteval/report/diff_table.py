"""A diff, for a terminal."""

import shlex
from collections import Counter

from agenteval.jsondata import shorten
from agenteval.report import search_table, text
from agenteval.report.text import paint, plural, safe, score, signed
from agenteval.results.reports import DiffResult, Scores, Summary, TaskDiff

_LISTED = ("regressed", "lower", "error", "accepted", "improved", "higher", "new")
_MOST_ROWS = 30


def render(result: DiffResult, every_task: bool = False) -> str:
    heading = f"{text.version(result.base)} → {text.version(result.head)}"
    if result.verdict == "refused":
        refusal = f"{paint('refused', 'REFUSED', bold=True)}: the two sides have different tasks, so nothing was run."
        return text.paragraphs(
            [heading], changes(result), [f"{refusal} Ways on:", *(f"  {safe(way)}" for way in result.reasons)]
        )
    heading += f" · {plural(len(result.tasks), 'task')} · library {safe(result.head.library_hash[:8])}"
    return text.paragraphs(
        [heading],
        changes(result),
        _tasks(result, every_task),
        _figures(result) + text.closing(result, headline(result) + _next_step(result)),
    )


def changes(result: DiffResult) -> list[str]:
    lines = [f"tasks {kind}: {text.some(ids, 20)}" for kind, ids in result.library_changes if ids]
    return lines + [f"config changed: {safe(change)}" for change in result.config_changes]


def worst_first(tasks: list[TaskDiff]) -> list[TaskDiff]:
    return sorted(tasks, key=lambda task: ((*_LISTED, task.status).index(task.status), task.delta or 0, task.id))


def counts(scores: Scores) -> str:
    return f"{scores.passed}/{scores.trials - scores.errors}"


def why(scores: Scores) -> str:
    """The commonest way in which these trials went wrong."""
    reasons = Counter("; ".join(failure.message for failure in run.failures) for run in scores.runs if run.failures)
    if reasons:
        return reasons.most_common(1)[0][0]
    judged = [given for run in scores.runs for given in run.judge]
    lowest = min(judged, key=lambda given: given.score, default=None)
    return f"judge gave {lowest.dimension} {lowest.score:g} of 5: {lowest.reason}" if lowest else ""


def _tasks(result: DiffResult, every_task: bool) -> list[str]:
    notable = worst_first([task for task in result.tasks if every_task or task.status in _LISTED or task.drift])
    listed = notable if every_task else notable[:_MOST_ROWS]
    names = [
        shorten(safe(side.ref.removesuffix(".json").removeprefix("baselines/")), 16)
        for side in (result.base, result.head)
    ]
    rows = [
        [
            safe(task.id),
            score(task.base.score),
            score(task.head.score),
            signed(task.delta),
            paint(task.status, safe(task.status)) + f", {paint('drift')}" * task.drift,
            f"{counts(task.base)} → {counts(task.head)} passed" if task.base.trials else f"{counts(task.head)} passed",
        ]
        for task in listed
    ]
    lines = []
    if rows:
        header, *body = text.table(rows, ["task", *names, "delta", "", ""])
        lines.append(header)
        for task, line in zip(listed, body, strict=True):
            lines.append(line)
            fell = task.status in ("regressed", "lower") or (task.status == "error" and (task.delta or 0) < 0)
            if fell and (reason := why(task.head)):
                hint = " · ".join(filter(None, [", ".join(task.labels), f"agenteval show {shlex.quote(task.id)}"]))
                lines += [f"  {safe(shorten(reason, 300))}", text.dim(f"  {safe(hint)}")]
            if task.culprit:
                lines += [f"  {line}" for line in search_table.under_task(task.culprit, result.head)]
    shown = {task.id for task in listed}
    rest = Counter(task.status for task in worst_first(result.tasks) if task.id not in shown)
    if rest:
        more = " (--all lists them)" if len(notable) > len(listed) else ""
        lines.append(
            ", ".join(
                f"{count} {'more ' * (status in _LISTED)}{safe(status)}" for status, count in sorted(rest.items())
            )
            + more
        )
    if pending := sum(bool(task.base.pending or task.head.pending) for task in result.tasks):
        lines.append(f"{plural(pending, 'task')} {paint('pending')} a person's score: agenteval review")
    return lines


def _effort(summary: Summary) -> dict[str, str | None]:
    return {
        "tokens": None if summary.avg_tokens is None else f"{summary.avg_tokens:,.0f}",
        "steps": None if summary.avg_steps is None else f"{summary.avg_steps:.1f}",
        "latency": None if summary.avg_latency_ms is None else f"{summary.avg_latency_ms / 1000:.2f} s",
        "cost": None if summary.avg_cost is None else text.money(summary.avg_cost),
    }


def _figures(result: DiffResult) -> list[str]:
    suite = result.suite
    line = f"suite {score(result.base.score)} → {score(result.head.score)}"
    if suite.delta is not None:
        interval = (
            f", 95% interval {signed(suite.interval[0])} to {signed(suite.interval[1])}" if suite.interval else ""
        )
        line += f" ({signed(suite.delta)}{interval})" + f", {paint('lower')}" * (suite.lower and not suite.regressed)
    lines = [f"{line} · {text.usage(result.usage)}" if result.usage.trials else line]
    before, after = _effort(result.base.summary), _effort(result.head.summary)
    if before["steps"] and after["steps"]:
        pairs = (
            f"{name} {before[name]} → {after[name]}" if before[name] and after[name] else f"{name} unknown"
            for name in before
        )
        lines.append(text.dim(f"per trial: {' · '.join(pairs)}"))
    if suite.drift or any(task.drift for task in result.tasks):
        lines.append(
            f"{paint('drift')}: base no longer scores as it did, so a model or service changed. Try --no-cache."
        )
    return lines


def headline(result: DiffResult) -> str:
    statuses = Counter(task.status for task in result.tasks)
    if result.verdict == "regressed":
        return f": {plural(statuses['regressed'], 'task')}." if statuses["regressed"] else "."
    if result.verdict == "incomplete":
        return ": no regression was confirmed, but not everything was tested."
    if statuses["new"] == len(result.tasks):
        return ": there is no base to compare with yet."
    found = ": no regression found."
    if others := [f"{plural(statuses[name], 'task')} {name}" for name in ("lower", "accepted") if statuses[name]]:
        found = f": no {'other ' * bool(statuses['accepted'])}regression confirmed; {', '.join(others)}."
    drop = result.suite.detectable_drop
    if drop is None:
        return found
    if drop >= 1:
        return f"{found} This run could have seen little short of a task breaking outright."
    return (
        f"{found} This run could have seen the suite drop by {drop:.2f} or more."
        if drop
        else f"{found} Every call replayed base's."
    )


def blame_command(result: DiffResult, task: TaskDiff) -> str | None:
    """None where no change in git lies between the sides, or base is in no commit."""
    if result.base.dirty or result.base.fingerprint == result.head.fingerprint:
        return None
    return search_table.blame_command(task.id, result.base, result.head, result.range, result.tasks_from)


def _next_step(result: DiffResult) -> str:
    worst = next((task for task in worst_first(result.tasks) if task.status == "regressed"), None)
    if worst is None or not (command := blame_command(result, worst)):
        return ""
    if worst.culprit and worst.culprit.hunks:
        return f" Get the revert: {command} --patch revert.patch"
    return f" Find the cause: {command}"
