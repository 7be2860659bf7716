"""Did a metric get worse, go missing, or fall under its minimum?"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from agenteval.commands.metric_names import possible_metrics
from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.metrics import MeasuredTask, measure
from agenteval.core.results.metrics import MetricChange
from agenteval.core.wording import first_few, plural
from agenteval.stats.gate import SampleKey
from agenteval.stats.gate.evidence import ROUNDING
from agenteval.stats.metrics.interface import MetricDecision
from agenteval.suite.config.gate import Gate

if TYPE_CHECKING:  # `run` uses this module too, and should not have to import the diff's modules
    from agenteval.commands.diff.comparison import Comparison

_MOST_NAMED = 3


def no_metric_got_worse(comparison: Comparison) -> Iterator[Finding]:
    return metric_findings(comparison.metrics, comparison.plan.gate, can_accept=True)


def head_meets_minimums(comparison: Comparison) -> Iterator[Finding]:
    plan, trials = comparison.plan, comparison.trials
    if "suite" in plan.accepted or not plan.gate.metrics:
        return
    tasks: list[MeasuredTask] = []
    for task in comparison.scores.tasks:
        keys = (SampleKey(task.id, "head", index) for index in range(plan.rounds[task.id]))
        tasks.append((task, [trials[key] for key in keys if key in trials]))
    wanted = possible_metrics(plan.entries.values()).keys() - plan.accepted
    yield from missed_minimums(plan.gate, tasks, wanted, comparison.metrics.accepted_fall)


def metric_findings(decision: MetricDecision, gate: Gate, *, can_accept: bool) -> Iterator[Finding]:
    def if_meant(name: str) -> str:
        return f"If that is meant, commit with the trailer `Agenteval-Accept: {name}`." if can_accept else ""

    for change in decision.changes:
        if change.status == "regressed":
            yield catalogue.METRIC_REGRESSED(_how_it_fell(change), if_meant(change.name))
        elif change.name in decision.undecided:
            message = f"{_how_it_fell(change)} The trials that would tell that from noise could not be had."
            yield catalogue.METRIC_UNDECIDED(message)
    for name, tasks in decision.missing.items():
        message = f"Base gives {name} on {first_few(tasks, _MOST_NAMED)}, and head does not, so a drop could not show."
        yield catalogue.METRIC_MISSING(message, f"Look at what its check is given on head. {if_meant(name)}".strip())
    # A class has no precision on a side that never gives it, and its recall says so.
    only_head = [one.name for one in decision.changes if one.base is None and not one.name.startswith("precision[")]
    for name in only_head:
        if name in gate.metrics and gate.metrics[name].max_drop is not None:
            fix = "If base is a baseline or a report, save it again."
            yield catalogue.METRIC_MISSING(f"Base has no {name}, so its max_drop could not be checked.", fix)
    if only_head:
        yield catalogue.METRIC_NOT_COMPARED(f"Base has no {first_few(only_head, _MOST_NAMED)} to compare head's with.")


def missed_minimums(
    gate: Gate, tasks: Sequence[MeasuredTask], wanted: Container[str], accepted_fall: Mapping[str, float] | None = None
) -> Iterator[Finding]:
    """`wanted` are the metrics that these tasks should give. Filters may have left out the tasks of the others."""
    minimums = {name: one.min for name, one in gate.metrics.items() if one.min is not None and name in wanted}
    measured = measure(tasks) if minimums else {}
    unscored = sum(all(trial.is_error for trial in trials) for _, trials in tasks if trials)
    for name, least in minimums.items():
        if name not in measured:
            if not unscored:
                yield catalogue.METRIC_MISSING(f"No trial gave {name}, so its min of {least:g} could not be checked.")
            continue
        value, size = measured[name].value, measured[name].weight
        # It blocks only if even full marks on the tasks with no score could not have saved it.
        at_best = (value * size + unscored) / (size + unscored)
        if at_best + max(0, (accepted_fall or {}).get(name, 0)) < least - ROUNDING:
            yield catalogue.METRIC_UNDER_MIN(f"{name} is {value:.3f}, under its min of {least:g}.")


def _how_it_fell(change: MetricChange) -> str:
    tasks = plural(change.tasks, "task")
    message = f"{change.name} fell from {change.base:.2f} to {change.head:.2f} on {tasks}."
    if change.taken_for:
        counts = [f"{name} ({count})" for name, count in change.taken_for.items()]
        message += f" It is now taken for {first_few(counts, _MOST_NAMED)}."
    return message
