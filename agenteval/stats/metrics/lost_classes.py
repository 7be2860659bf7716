"""Finds the classes of which head gets no row right, where rows that trade places would seldom do that.

A small class can never pass the test over rows, so any unrelated fix would hide its loss. Its recall therefore blocks
where head gets none of its rows right, base got at least four right, and new trials confirm it.

Among many small classes, equal agents lose one by chance, so more rows are needed there. Take each class with no row
right on both sides, and at least as many rows that moved as the lost one. Its chance is 1/2 to the power of those rows,
and the sum is limited. To guard a smaller class, give its recall a `max_drop`.
"""

from collections.abc import Iterable

from agenteval.stats.metrics.paired import PairedMetric

MAX_CHANCE = 0.1
"""The chance that equal agents lose some class of a suite, whatever `gate.alpha` is"""


def lost_classes(metrics: Iterable[PairedMetric]) -> set[str]:
    """The names of the recalls that fell to zero on too many rows for chance."""
    recalls = [metric for metric in metrics if metric.source == "label" and metric.name.startswith("recall[")]
    at_risk = [recall for recall in recalls if not any(base and head for base, head in recall.sides.values())]
    sizes = [len(recall.falls) for recall in at_risk]

    def is_lost(recall: PairedMetric) -> bool:
        if any(head for _, head in recall.sides.values()):
            return False
        return sum(0.5**size for size in sizes if size >= len(recall.falls)) <= MAX_CHANCE

    return {recall.name for recall in at_risk if is_lost(recall)}
