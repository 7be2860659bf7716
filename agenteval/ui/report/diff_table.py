"""A diff, for a terminal."""

import math
import shlex
from collections import Counter

from agenteval.core.results.reports import DiffResult, Scores, Summary, TaskDiff, TaskLabels
from agenteval.core.results.summary import failure_reason
from agenteval.core.results.unreached import places
from agenteval.core.wording import plural, shorten
from agenteval.ui.report import behaviour, claims, drafts, metrics, search_table, sheets, text
from agenteval.ui.report.corrected import corrected_lines
from agenteval.ui.report.draft_advice import draft_advice
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.text import paint, safe, score, signed_points

_LISTED = ("regressed", "lower", "error", "accepted", "traded", "improved", "higher", "new", "unscored")
MOST_ROWS = 30
_MOST_UNREACHED = 10
DRIFT = "base no longer scores as it did, so a model or service changed"


def render(result: DiffResult, options: RenderOptions) -> str:
    if result.verdict == "refused":
        refusal = f"{paint('refused', 'REFUSED', bold=True)}{headline(result)} Choose how to go on:"
        ending = [refusal, *(f"  {safe(way)}" for way in result.reasons)]
        return text.paragraphs([heading(result)], changes(result), ending)
    unreached = _unreached(result, options.full)
    if advice := draft_advice(result):
        unreached.append(f"{advice.sentence} {advice.command}")
    verdict = text.verdict_line(result, f"{headline(result)} {next_step(result)}".rstrip())
    ending = [*_figures(result), *map(safe, metrics.other_reasons(result)), *_claim(result), verdict]
    tables = _tasks(result, options.full), _metrics(result, options.full)
    changed = _what_changed(result, options.full)
    return text.paragraphs(
        [heading(result)], changes(result), *tables, *changed, unreached, *drafts.blocks(result), ending
    )


def _what_changed(result: DiffResult, full: bool) -> list[list[str]]:
    judged = behaviour.preference_sentences(result.preference)
    blocks = [list(behaviour.sent_lines(result.sent_changes, full)), behaviour.plain_lines(result, full), judged]
    has_sides = result.behaviour or (result.preference and result.preference.head + result.preference.base)
    if has_sides and all(finding.code != "behaviour-changed" for finding in result.findings):  # that one says it too
        blocks[2 if judged else 1].append(text.dim("Side by side: agenteval show --changed"))
    return blocks


def is_unremarkable(task: TaskDiff) -> bool:
    """Whether it has no check, and the agent finished on both sides."""
    return task.status == "unscored" and not task.checked


def has_checks(result: DiffResult) -> bool:
    return any(task.checked for task in result.tasks) or not result.tasks


def heading(result: DiffResult) -> str:
    versions = text.versions(result.base, result.head)
    return versions if result.verdict == "refused" else f"{versions} · {text.library(result.tasks, result.head)}"


def changes(result: DiffResult) -> list[str]:
    lines = [f"tasks {kind}: {text.some(ids, 20)}" for kind, ids in result.library_changes if ids]
    return lines + [f"config changed: {safe(change)}" for change in result.config_changes]


def worst_first(tasks: list[TaskDiff]) -> list[TaskDiff]:
    return sorted(tasks, key=lambda task: ((*_LISTED, task.status).index(task.status), task.delta or 0, task.id))


def counts(scores: Scores) -> str:
    """Passed trials out of scored trials or, for a task with no check, those that finished out of all."""
    if not scores.scored and not scores.pending:
        return f"{sum(run.nothing_to_score for run in scores.runs)}/{scores.trials - scores.errors}"
    return f"{scores.passed}/{scores.scored}"


def what_is_counted(task: TaskLabels) -> str:
    return "passed" if task.checked else "finished"


def base_score(task: TaskDiff) -> str:
    """Base's score, or the task's earlier score in brackets if base was not run."""
    return f"({score(task.history.score)})" if task.history else score(task.base.score)


def both_counts(task: TaskDiff) -> str:
    if task.history:
        return f"history {task.history.passed}/{task.history.trials} → {counts(task.head)}"
    return f"{counts(task.base)} → {counts(task.head)}" if task.base.trials else counts(task.head)


def commonest_failure(scores: Scores) -> str:
    """The most common failure of these trials or, if no check failed, the judge's lowest score."""
    reasons = Counter(failure_reason(run) for run in scores.runs if run.failures)
    if reasons:
        return reasons.most_common(1)[0][0]
    judged = [given for run in scores.runs for given in run.judge]
    lowest = min(judged, key=lambda given: given.score, default=None)
    return f"judge gave {lowest.dimension} {lowest.score:g} of 5: {lowest.reason}" if lowest else ""


def _column_names(result: DiffResult) -> list[str]:
    if models := claims.swapped_models(result):
        return [shorten(safe(model), 40) for model in models]
    refs = [side.ref.removesuffix(".json").removeprefix("baselines/") for side in (result.base, result.head)]
    return [shorten(safe(ref), 16) for ref in refs]


def _tasks(result: DiffResult, every_task: bool) -> list[str]:
    telling = (task for task in result.tasks if (task.status in _LISTED or task.drift) and not is_unremarkable(task))
    notable = worst_first(result.tasks if every_task else list(telling))
    listed = notable if every_task else [task for task in notable if not sheets.is_only_counted(task)][:MOST_ROWS]
    header = ["task", *_column_names(result), "points", "", ""]
    lines = text.annotated_table(list(map(_row, listed)), header, (_explanation(result, task) for task in listed))
    shown, shown_statuses = {task.id for task in listed}, {behaviour.status_name(task, task.status) for task in listed}
    if rest := Counter(behaviour.status_name(task, task.status) for task in result.tasks if task.id not in shown):
        tally = ", ".join(
            behaviour.counted(count, safe(status), more=status in shown_statuses)
            for status, count in sorted(rest.items())
        )
        lines.append(f"{tally} (--all lists them)" if len(notable) > len(listed) else tally)
    lines += map(safe, result.table_notes)
    return lines + text.awaiting_review(sum(task.awaits_review for task in result.tasks))


def _metrics(result: DiffResult, every_one: bool) -> list[str]:
    shown = metrics.worst_first(result.metrics) if every_one else metrics.notable_changes(result.metrics)
    rows = []
    for one in shown:
        status = paint(one.status, metrics.status_name(one))
        rows.append([safe(one.name), score(one.base), score(one.head), metrics.change(one), status])
    mistakes = (metrics.now_taken_for(one, safe) for one in shown)
    header = ["metric", *_column_names(result), "change (95% interval)", ""]
    lines = text.annotated_table(rows, header, ([f"  {line}"] if line else [] for line in mistakes))
    if rest := metrics.the_rest(result.metrics, shown):
        lines.append(f"{rest} (--all lists them)")
    if no_class := metrics.no_class(result.base.confusion, result.head.confusion):
        lines.append(no_class)
    if metrics.can_be_accepted(result):
        lines.append(text.dim("If a drop is meant, commit with the trailer `Agenteval-Accept: METRIC`."))
    return lines


def _claim(result: DiffResult) -> list[str]:
    """The claim, under the names of the models if they differ. Only beside an `ok` does it get a colour."""
    line = claims.sentence(result)
    if result.suite.claim and result.verdict == "ok":
        line = f"{paint(result.suite.claim, claims.word(result), bold=True)}: {claims.evidence(result)}"
    models = claims.swapped_models(result)
    if line and models:
        return [safe(" → ".join(models)), line]
    return [line] if line else []


def _unreached(result: DiffResult, every_one: bool) -> list[str]:
    found = places(result.unreached)
    lines = [f"  {safe(place)}" for place in (found if every_one else found[:_MOST_UNREACHED])]
    if len(found) > len(lines):
        lines.append(f"  and {len(found) - len(lines):,} more (--all lists them)")
    return ["Untested changes:", *lines] if len(found) > 1 else []  # A single change is named by its finding.


def _row(task: TaskDiff) -> list[str]:
    status = paint("" if is_unremarkable(task) else task.status, safe(behaviour.status_name(task, task.status)))
    if task.drift:
        status += f", {paint('drift')}"
    scores = [base_score(task), score(task.head.score), signed_points(task.delta)]
    return [safe(behaviour.task_name(task)), *scores, status, f"{both_counts(task)} {what_is_counted(task)}"]


def _explanation(result: DiffResult, task: TaskDiff) -> list[str]:
    lines = []
    fell = task.status in ("regressed", "lower", "traded") or (task.status == "error" and (task.delta or 0) < 0)
    if fell and (reason := commonest_failure(task.head)):
        hint = " · ".join(filter(None, [", ".join(task.labels), f"agenteval show {shlex.quote(task.id)}"]))
        lines += [f"  {safe(shorten(reason, 300))}", text.dim(f"  {safe(hint)}")]
    if task.culprit:
        lines += [f"  {line}" for line in search_table.under_task(task.culprit, result.head)]
    return lines


def _effort(summary: Summary, cost: str) -> dict[str, str | None]:
    return {
        "tokens": None if summary.avg_tokens is None else f"{summary.avg_tokens:,.0f}",
        "tool calls": None if summary.avg_steps is None else f"{summary.avg_steps:.1f}",
        "latency": None if summary.avg_latency_ms is None else f"{summary.avg_latency_ms / 1000:.2f} s",
        "cost": None if summary.avg_cost is None else cost,
    }


def _suite_figures(result: DiffResult) -> tuple[str, str | None]:
    """The two means, and their delta. Where rounding would make these disagree, they get another digit."""
    base, head, suite = result.base.score, result.head.score, result.suite
    if suite.history_score is not None:
        return f"{score(suite.history_score)} (history) → {score(head)}", None
    two_digits = f"{score(base)} → {score(head)}"
    if suite.delta is None:
        return two_digits, None
    if base is None or head is None or signed_points(round(head, 2) - round(base, 2)) == signed_points(suite.delta):
        return two_digits, text.points(suite.delta)
    return f"{base:.3f} → {head:.3f}", text.points(suite.delta)


def suite_change(result: DiffResult) -> str:
    means, delta = _suite_figures(result)
    return f"{means} ({delta})" if delta else means


def suite_line(result: DiffResult, emphasis: str = "", lower: str = paint("lower")) -> str:
    suite, (means, delta) = result.suite, _suite_figures(result)
    line = f"suite {means}"
    if delta is None or suite.claim:  # A claim gives the change and its interval.
        return line
    change = f"{emphasis}{delta}{emphasis}"
    if suite.interval:
        change += f", 95% interval {' to '.join(map(signed_points, suite.interval))}"
    return f"{line} ({change}), {lower}" if suite.lower and not suite.regressed else f"{line} ({change})"


def has_drift(result: DiffResult) -> bool:
    return result.suite.drift or any(task.drift for task in result.tasks)


def drift_advice(result: DiffResult) -> str:
    """Base's old scores come from a baseline, which `drift` tests, or else from the cache."""
    is_baseline = any(finding.code == "baseline-drifted" for finding in result.findings)
    return "Run `agenteval drift`." if is_baseline else "Try --no-cache."


def _figures(result: DiffResult) -> list[str]:
    parts = [suite_line(result) if has_checks(result) else "", text.usage(result.usage) if result.usage.trials else ""]
    lines = [" · ".join(filter(None, parts)), *corrected_lines(result)]
    unit, costs = text.costs([result.base.summary.avg_cost, result.head.summary.avg_cost])
    if unit != "per trial":
        costs[-1] += f" {unit}"
    before, after = _effort(result.base.summary, costs[0]), _effort(result.head.summary, costs[1])
    if claims.cost_change(result):  # The claim's line has it.
        del before["cost"], after["cost"]
    if before["tool calls"] and after["tool calls"]:
        pairs = (
            f"{name} {before[name]} → {after[name]}" if before[name] and after[name] else f"{name} unknown"
            for name in before
        )
        lines.append(text.dim(f"per trial: {' · '.join(pairs)}"))
    elif known := [f"{name} {value}" for name, value in after.items() if value]:
        lines.append(text.dim(f"per trial of head: {' · '.join(known)}"))
    if has_drift(result):
        lines.append(f"{paint('drift')}: {DRIFT}. {drift_advice(result)}")
    return lines


def headline(result: DiffResult) -> str:
    """The rest of the sentence that starts with the verdict, such as `: 2 tasks.` after `REGRESSED`."""
    statuses = Counter(task.status for task in result.tasks)
    if result.verdict == "refused":
        return ": the two sides have different tasks, so nothing was run."
    if result.verdict == "regressed":
        counted = {"task": statuses["regressed"], "metric": len(metrics.regressed(result))}
        what = " and ".join(plural(count, noun) for noun, count in counted.items() if count)
        ending = ", on unchanged code. A model or service got worse." if result.unchanged_code else "."
        return f": {what}{ending}" if what else ending
    lacking = {finding.code for finding in result.findings if finding.effect == "incomplete"}
    if lacking == {"claim-undecided"} and not statuses["error"]:
        return ": no regression was confirmed, but the required claim is not shown."
    if lacking == {"behaviour-changed"} and not statuses["error"]:
        return ": the agent behaves differently, and no check says whether that is better or worse."
    if result.verdict == "incomplete":
        return ": no regression was confirmed, but not everything was tested."
    if statuses["new"] == len(result.tasks):
        return ": there is no base to compare with yet."
    found = "no regression found"
    dropped = [f"{plural(statuses[name], 'task')} {name}" for name in ("lower", "accepted") if statuses[name]]
    accepted_metrics = sum(metric.status == "accepted" for metric in result.metrics)
    if accepted_metrics and not statuses["accepted"]:  # an accepted task takes the metrics that it lowers with it
        dropped.append(f"{plural(accepted_metrics, 'metric')} accepted")
    if dropped:
        which = "other regression" if statuses["accepted"] or accepted_metrics else "regression"
        found = f"no {which} confirmed; {', '.join(dropped)}"
    if result.behaviour:
        found += f"; behaviour changed in {plural(len(result.behaviour), 'way')}"
    if untested := len(places(result.unreached)):
        found += f", but {plural(untested, 'change')} {'is' if untested == 1 else 'are'} untested"
    if drifted := sum(task.drift for task in result.tasks):
        found += f"; {plural(drifted, 'task')} fell on base's own code too"
    if not has_checks(result) and result.preference is None:
        if not result.behaviour and all(task.base.runs and task.base.runs[0].trace for task in result.tasks):
            found += ", and no change in behaviour beyond the agent's usual variation"
        return f": {found}. No task has a check, so this does not say that the answers are right."
    return f": {found}. {_undetectable_drop(result)}".rstrip()


def _undetectable_drop(result: DiffResult) -> str:
    """What an `ok` may have missed. It is empty where the claim or the interval already rules out a drop."""
    suite = result.suite
    rose = suite.interval is not None and suite.interval[0] > 0
    if not suite.detectable_drop or rose or suite.claim not in (None, "undecided"):
        return ""
    cure = "" if suite.claim else " More tasks would show smaller ones."  # An undecided claim says how many.
    drop = math.ceil(round(100 * suite.detectable_drop, 6)) / 100
    before = result.base.score or suite.history_score or result.head.score or 0
    if drop > before / 2:  # With so few tasks, one that breaks is caught long before the mean's fall is.
        return f"Any drop short of a task breaking outright may have gone unnoticed.{cure}"
    size = f"{text.points(drop).lstrip('+')} ({score(before)} → {score(round(before, 2) - drop)})"
    return f"A drop of under {size} may have gone unnoticed.{cure}"


def blame_command(result: DiffResult, name: str) -> str | None:
    """The command that blames a task or a metric, or None if the sides have the same code or base is not a commit."""
    tool_edited = any(finding.code == "tool-edited" for finding in result.findings)  # fingerprints leave out tasks/
    if result.base.dirty or (result.base.fingerprint == result.head.fingerprint and not tool_edited):
        return None
    command = search_table.blame_command(name, result.base, result.head, result.range, result.tasks_from)
    return f"{command} --inputs {safe(shlex.quote(result.inputs))}" if result.inputs else command


def blame_metric_command(result: DiffResult) -> str | None:
    """The command that blames the first of the metrics that block, if there is one."""
    blocking = metrics.regressed(result)
    return blame_command(result, blocking[0].name) if blocking else None


def next_step(result: DiffResult) -> str:
    if command := blame_metric_command(result):
        return f"Find the cause: {command}"
    if result.verdict == "ok" and not (has_checks(result) or result.behaviour or result.preference):
        inputs = f" --inputs {safe(shlex.quote(result.inputs))}" if result.inputs else ""
        return f"To write checks from what the agent steadily does: agenteval pin{inputs}"
    worst = next((task for task in worst_first(result.tasks) if task.status == "regressed"), None)
    if worst is None or not (command := blame_command(result, worst.id)):
        return ""
    if worst.culprit and worst.culprit.hunks:
        return f"Get the revert: {command} --patch revert.patch"
    return f"Find the cause: {command}"
