"""Finds the fewest tasks and metrics that a commit has to accept, so that the next diff does not block on them.

A diff that blocks stops confirming, so the tasks that it left `lower` are named too: they would block next. What
another name covers is left out, as a class's recall covers its rows and their share of accuracy.
"""

from agenteval.commands.diff.comparison import Comparison
from agenteval.commands.diff.metrics import rows_of_classes
from agenteval.core import catalogue
from agenteval.core.results.accepting import MOST_NAMED
from agenteval.core.results.reports import BASE_SUFFIX, DiffResult, TaskDiff
from agenteval.stats.metrics.judge import still_in_doubt


def to_accept(comparison: Comparison, result: DiffResult) -> list[str]:
    if result.verdict != "regressed":
        return []
    plan, codes = comparison.plan, {finding.code for finding in result.findings}
    recalls = [one.name for one in result.metrics if one.status == "regressed" and one.name.startswith("recall[")]
    covered = rows_of_classes(plan, recalls)
    fell = (task.id for task in result.tasks if task.id not in covered and _would_block(task, plan.strict))
    tasks = list(dict.fromkeys(name.removesuffix(BASE_SUFFIX) for name in fell))
    both_versions = {*tasks, *(name + BASE_SUFFIX for name in tasks)}

    metrics = recalls
    if catalogue.METRIC_UNDER_MIN.code in codes:
        least = {name: limits.min or 0 for name, limits in plan.gate.metrics.items()}
        metrics += [one.name for one in result.metrics if one.head is not None and one.head < least.get(one.name, 0)]
    while len(tasks) + len(metrics) <= MOST_NAMED:
        if not (left := still_in_doubt(comparison.metrics, both_versions, metrics)):
            break
        metrics.append(left[0])
    return list(dict.fromkeys([*metrics, *tasks]))


def _would_block(task: TaskDiff, is_strict: bool) -> bool:
    """A lower task whose head mostly does as well as base is likely to be cleared as noise."""
    if task.status == "regressed" or (is_strict and task.status in ("lower", "traded")):
        return True
    before = task.history.score if task.history else task.base.score
    if task.status != "lower" or before is None:
        return False
    passed_before = task.history.passed if task.history else task.base.passed
    scored = [run for run in task.head.runs if run.score is not None]
    worse = [run for run in scored if (run.score or 0) < before or (passed_before and not run.passed)]
    return 2 * len(worse) >= len(scored)
