"""Suites with known pass rates, and the changes that the verdict benchmark makes to them."""

import csv
import json
import random
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import fmean, pvariance

Counts = list[tuple[int, int]]  # passes and trials, for each task
Rates = list[float]
Suite = Callable[[random.Random], Rates]
Change = Callable[[Rates, random.Random], tuple[Rates, Rates]]  # base's and head's rates


def _posterior(counts: Counts) -> Suite:
    """Four passes in four do not prove a rate of 100%. The prior is the Beta with this suite's mean and spread."""
    rates, trials = [passes / trials for passes, trials in counts], counts[0][1]
    mean = fmean(rates)
    alike = (trials * pvariance(rates) / (mean * (1 - mean)) - 1) / (trials - 1)  # two trials of one task, correlated
    weight = 1 / alike - 1
    return lambda rng: [rng.betavariate(mean * weight + k, (1 - mean) * weight + n - k) for k, n in counts]


def mcpmark(data: Path, *, for_tuning: bool = False) -> Suite:
    """One of the agents in pass_counts.csv. By name, every other one is for tuning, and the rest are reported."""
    systems: dict[str, Counts] = defaultdict(list)
    with (data / "pass_counts.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            systems[row["system"]] += [(int(row["passes"]), int(row["trials"]))] * int(row["tasks"])
    agents = [_posterior(systems[name]) for name in sorted(systems)[0 if for_tuning else 1 :: 2]]
    return lambda rng: rng.choice(agents)(rng)


def airline(data: Path) -> Suite:
    rewards = defaultdict(list)
    for run in json.loads((data / "tau_airline_gpt-4o.json").read_text(encoding="utf-8")):
        rewards[run["task_id"]].append(run["reward"])
    return _posterior([(round(sum(task)), len(task)) for task in rewards.values()])


def beta(a: float, b: float, tasks: int) -> Suite:
    return lambda rng: [rng.betavariate(a, b) for _ in range(tasks)]


def flat(rate: float, tasks: int) -> Suite:
    return lambda rng: [rate] * tasks


def subset(suite: Suite, tasks: int) -> Suite:
    return lambda rng: rng.sample(suite(rng), tasks)


def burst(tasks: int, rng: random.Random) -> range:
    """Ten to thirty bad answers in a row. Half start with the diff, and the rest within its first two trials a task."""
    start = rng.choice([0, rng.randrange(2 * tasks)])
    return range(start, start + rng.randint(10, 30))


def unchanged(rates: Rates, rng: random.Random) -> tuple[Rates, Rates]:
    return rates, rates


def tasks_fall(count: int, was: float, now: float) -> Change:
    """The suite's best tasks are set to `was` on base, and fall to `now`."""

    def change(rates: Rates, rng: random.Random) -> tuple[Rates, Rates]:
        best = sorted(range(len(rates)), key=rates.__getitem__)[-count:]
        before, after = ([rate if task in best else own for task, own in enumerate(rates)] for rate in (was, now))
        return before, after

    return change


def suite_falls(points: float) -> Change:
    """Every rate shrinks by the same share, so that no single task stands out."""

    def change(rates: Rates, rng: random.Random) -> tuple[Rates, Rates]:
        kept = max(0.0, 1 - points / 100 * len(rates) / sum(rates)) if any(rates) else 0.0
        return rates, [rate * kept for rate in rates]

    return change
