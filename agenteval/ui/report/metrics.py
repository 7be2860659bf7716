"""A classifier has hundreds of metrics, and few matter. Without `--all`, a report shows only these:

| In | Shown |
|---|---|
| `diff` | Up to 20 metrics that block or were accepted, others that moved up to 8 rows in all, and accuracy. |
| `run` | Up to 10 overall metrics, and the recall of the 5 weakest classes. |
| Several models | Up to 10 overall metrics, and the recall of the 5 classes on which the models differ most. |
| `log` | Up to 4 overall metrics, and up to 4 whose interval lies clear of the commit before. |

`lower` and `higher` are not confirmed, and "within noise" moved by less than its interval. A class's row says what it
is taken for. Answers that are no known class are counted under that name. The JSON has every metric.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from agenteval.core.metrics import metric_values
from agenteval.core.results.metrics import NO_CLASS, Confusion, MetricChange, MetricValue
from agenteval.core.results.models import ModelsResult
from agenteval.core.results.reports import DiffResult
from agenteval.core.wording import plural
from agenteval.ui.report import text
from agenteval.ui.report.text import score

Quote = Callable[[str], str]  # makes a name from a task or a model safe in one format

_MOST_OVERALL = 10
_MOST_CLASSES = 5
_MOST_MOVED = 8
_MOST_REGRESSED = 20
_MOST_MISTAKES = 3
_MOST_IN_LOG = 4
_WORST_FIRST = ("regressed", "accepted", "improved", "lower", "higher", "unchanged")
_OF_A_CLASS = re.compile(r"(precision|recall|f1)\[(.*)\]", re.DOTALL)


def class_of(name: str) -> str | None:
    """The class that a metric such as `f1[fraud]` is about."""
    found = _OF_A_CLASS.fullmatch(name)
    return found[2] if found else None


def _is_recall(name: str) -> bool:
    return name.startswith("recall[")


def _is_overall(name: str) -> bool:
    """Whether the metric is about neither one class nor one slice."""
    return class_of(name) is None and not name.startswith("pass_rate[")


def only_sets(metrics: Sequence[MetricValue | MetricChange]) -> bool:
    """Whether the suite has no labels, values or tags. Its sets' pass rates are then shown only where they block."""
    return all(metric.name.startswith("pass_rate[set:") for metric in metrics)


def with_interval(metric: MetricValue) -> str:
    return f"{score(metric.value)} ({bounds(metric)})" if metric.interval else score(metric.value)


def bounds(metric: MetricValue) -> str:
    return " to ".join(map(score, metric.interval)) if metric.interval else "–"


def notable_values(metrics: Sequence[MetricValue]) -> list[MetricValue]:
    """The overall metrics of one version, and the recall of its weakest classes."""
    overall = [metric for metric in metrics if _is_overall(metric.name)]
    if len(overall) > _MOST_OVERALL:
        overall.sort(key=lambda metric: (metric.name not in ("accuracy", "macro_f1"), metric.value))
    missed = [metric for metric in metrics if _is_recall(metric.name) and metric.value < 1]
    missed.sort(key=lambda metric: (metric.value, -metric.tasks))
    return overall[:_MOST_OVERALL] + missed[:_MOST_CLASSES]


def notable_changes(metrics: Sequence[MetricChange]) -> list[MetricChange]:
    """The metrics that block, accuracy, and a few others that moved. A class that does not block gets one row."""
    ordered = worst_first(metrics)
    shown = [metric for metric in ordered if metric.status in ("regressed", "accepted")][:_MOST_REGRESSED]
    if only_sets(metrics):
        return shown
    classes = {class_of(metric.name) for metric in shown}
    only_set = _only_set(metrics)
    moved = [one for one in ordered if one.status in ("improved", "lower", "higher") and one.name != only_set]
    moved.sort(key=lambda metric: (not _is_overall(metric.name), not _is_recall(metric.name), _rose(metric)))
    for metric in moved:
        about = class_of(metric.name)
        if len(shown) < _MOST_MOVED and (about is None or about not in classes):
            shown.append(metric)
            classes.add(about)
    return shown + [metric for metric in metrics if metric.name == "accuracy" and metric not in shown]


def _rose(metric: MetricChange) -> bool:
    return (metric.delta or 0) > 0


def worst_first(metrics: Sequence[MetricChange]) -> list[MetricChange]:
    """Within a status, a class's recall leads: it says most plainly what went wrong, and its F1 only follows it."""

    def rank(metric: MetricChange) -> tuple[int, bool, float, str]:
        return _WORST_FIRST.index(metric.status), not _is_recall(metric.name), -abs(metric.delta or 0), metric.name

    return sorted(metrics, key=rank)


def _only_set(metrics: Sequence[MetricValue | MetricChange]) -> str | None:
    """The name of the pass rate of a suite's one set, which only repeats the suite's own figures."""
    names = [metric.name for metric in metrics if metric.name.startswith("pass_rate[set:")]
    return names[0] if len(names) == 1 else None


def regressed(result: DiffResult) -> list[MetricChange]:
    return [metric for metric in worst_first(result.metrics) if metric.status == "regressed"]


def notable_names(sides: Sequence[Sequence[MetricValue]], every_one: bool = False) -> list[str]:
    """The metrics to set side by side: the overall ones, and the recall of the classes on which models differ most."""
    values: dict[str, list[float]] = {}
    for side in sides:
        for metric in side:
            values.setdefault(metric.name, []).append(metric.value)
    if every_one:
        return list(values)
    spread = {name: max(own) - min(own) for name, own in values.items() if _is_recall(name)}
    differing = sorted(filter(spread.get, spread), key=lambda name: -spread[name])
    return list(filter(_is_overall, values))[:_MOST_OVERALL] + differing[:_MOST_CLASSES]


def side_by_side(sides: Sequence[Sequence[MetricValue]], every_one: bool = False) -> dict[str, list[str]]:
    """Each metric's name, with its value and interval for each model."""
    shown = [{metric.name: with_interval(metric) for metric in side} for side in sides]
    return {name: [own.get(name, "–") for own in shown] for name in notable_names(sides, every_one)}


def of_models(result: ModelsResult) -> list[list[MetricValue]]:
    """Each model's metrics over the tasks that all have a score for, so that an outage favours no model."""
    unscored = {task.id for run in result.runs for task in run.tasks if task.score is None}
    if not unscored:
        return [run.metrics for run in result.runs]
    return [metric_values((task, task.runs) for task in run.tasks if task.id not in unscored) for run in result.runs]


def in_a_log(now: Sequence[MetricValue], before: Sequence[MetricValue]) -> list[str]:
    """A commit's overall metrics, then those whose interval lies clear of the one before, the largest drop first."""
    only_set = _only_set(now)
    earlier = {metric.name: metric for metric in before if metric.name != only_set}
    moved = [metric for metric in now if metric.name in earlier and _are_apart(metric, earlier[metric.name])]
    moved.sort(key=lambda metric: metric.value - earlier[metric.name].value)
    moved = [metric for metric in moved if class_of(metric.name) is None or _is_recall(metric.name)][:_MOST_IN_LOG]
    overall = [metric for metric in now if _is_overall(metric.name) and metric not in moved][:_MOST_IN_LOG]
    lines = [f"{metric.name} {score(earlier[metric.name].value)} → {with_interval(metric)}" for metric in moved]
    steady = " · ".join(f"{metric.name} {with_interval(metric)}" for metric in overall)
    return [] if only_sets(now) else list(filter(None, [steady, *lines]))


def _are_apart(one: MetricValue, other: MetricValue) -> bool:
    if not one.interval or not other.interval:
        return False
    return one.interval[1] < other.interval[0] or other.interval[1] < one.interval[0]


def status_name(metric: MetricChange) -> str:
    """Its status for people. A metric whose figure moved is not called unchanged."""
    return "within noise" if metric.status == "unchanged" and metric.delta else metric.status


def the_rest(metrics: Sequence[MetricChange], shown: Sequence[MetricChange]) -> str:
    """A count of the metrics that have no row, such as `200 other metrics: 3 lower, 197 unchanged`."""
    names = {metric.name for metric in shown}
    rest = Counter(status_name(metric) for metric in worst_first(metrics) if metric.name not in names)
    if not rest or only_sets(metrics):
        return ""
    counted = plural(rest.total(), "other metric" if shown else "metric")
    if len(rest) == 1:
        return f"{counted} {next(iter(rest))}"
    return f"{counted}: {', '.join(f'{count:,} {status}' for status, count in rest.items())}"


def change(metric: MetricChange) -> str:
    return text.points_with_interval(metric.delta, metric.interval)


def _taken_for(mistakes: Mapping[str, int], quote: Quote) -> str:
    commonest = Counter(mistakes).most_common()
    named = [f"{'no known class' if got == NO_CLASS else quote(got)} ({count:,})" for got, count in commonest]
    return f"taken for {text.some(named, _MOST_MISTAKES, str)}" if named else ""


def taken_for(name: str, confusion: Confusion, quote: Quote) -> str:
    """For a class's recall, what its tasks were given instead. It is empty for any other metric."""
    expected = class_of(name)
    if expected is None or not _is_recall(name):
        return ""
    return _taken_for({got: n for got, n in confusion.get(expected, {}).items() if n and got != expected}, quote)


def now_taken_for(metric: MetricChange, quote: Quote) -> str:
    """For a class whose recall fell, what head answers where base was right."""
    fell = metric.taken_for and (metric.delta or 0) < 0
    return f"now {_taken_for(metric.taken_for, quote)}" if fell else ""


def no_class_count(confusion: Confusion) -> int:
    return sum(row.get(NO_CLASS, 0) for row in confusion.values())


def no_class(*sides: Confusion) -> str:
    """A line that counts each side's answers that are none of the suite's classes. It is empty if there are none."""
    counts = [no_class_count(side) for side in sides if side]
    return f"answers that are no known class: {' → '.join(f'{count:,}' for count in counts)}" if any(counts) else ""
