"""What repeated trials say about reliability. Both estimators are unbiased, and average over tasks."""

from collections.abc import Sequence
from math import comb


def pass_at_k(counts: Sequence[tuple[int, int]], k: int) -> float:
    """The chance that at least one of k trials passes, from (trials, passes) per task."""
    return 1 - pass_hat_k([(trials, trials - passes) for trials, passes in counts], k)


def pass_hat_k(counts: Sequence[tuple[int, int]], k: int) -> float:
    """The chance that all of k trials pass, from (trials, passes) per task.

    Raises ValueError unless there is a task and each has at least k trials: no unbiased estimate exists then.
    """
    if not counts or not 1 <= k <= min(trials for trials, _ in counts):
        raise ValueError(f"k must be from 1 to the fewest trials of any task, not {k}")
    return sum(comb(passes, k) / comb(trials, k) for trials, passes in counts) / len(counts)
