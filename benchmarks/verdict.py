"""How often the gate blocks simulated agents, and at what cost: python -m benchmarks.verdict --help."""

import argparse
import math
import random
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean, median_high

from agenteval.core.findings import verdict
from agenteval.stats.gate import Decision, findings_of
from agenteval.stats.gate.increase import student_tail
from benchmarks import scenarios
from benchmarks.scenarios import Change, Suite, flat, subset, suite_falls, tasks_fall, unchanged
from benchmarks.simulated_agents import SimulatedAgents

COLUMNS = ["Blocked", "Cost", "Chain", "0.05 rule", "t-test", "`--strict`", "Undecided", "Drift", "Covers"]
BURST = (10, 30)  # bad answers in a row, which the gate waits out
LONG_BURSTS = ((31, 60), (61, 120))
WIDTH_IN_A_BURST = 8  # trials at once, which decides which of them meet the burst

CHANGES: dict[str, Change | None] = {
    "none": unchanged,
    "one breaks": tasks_fall(1, 0.97, 0),
    "three fall to 50%": tasks_fall(3, 0.97, 0.5),
    "10 points": suite_falls(10),
    "30 points": suite_falls(30),
    "5 points": suite_falls(5),
    "one falls to 50%": tasks_fall(1, 0.97, 0.5),
    "one from 90% to 0": tasks_fall(1, 0.9, 0),
    "its detectable drop": None,  # the suite falls by as much as the gate says that it would detect
    "one from 0.9 to 0.6": tasks_fall(1, 0.9, 0.6),
}


@dataclass(frozen=True)
class Cell:
    """One row of the table: a suite, what is known of its past, and a change. See `SimulatedAgents` for the fields."""

    suite_name: str
    suite: Suite
    change_name: str = ""
    quick: bool = False
    earlier: int = 0
    cached: int = 0
    base_is_gone: bool = False
    spread: float = 0.0
    untouched: float = 0.0
    provider_falls: bool = False  # the change happens to both sides, after base was cached
    burst: tuple[int, int] | None = None  # its least and greatest length
    bad_past: bool = False  # the tasks that change failed in every earlier trial
    false_past: float | None = None  # the rate of every task in its earlier trials

    def agents(self, rng: random.Random) -> SimulatedAgents:
        """Sample a base and a head. A suite for which the gate claims no detectable drop is sampled again."""
        while True:
            rates = self.suite(rng)
            if change := CHANGES[self.change_name]:
                return self._pair(*change(rates, rng), rng)
            if claimed := self._pair(rates, rates, rng).decide(quick=self.quick).detectable_drop:
                return self._pair(*suite_falls(100 * claimed)(rates, rng), rng)

    def _pair(self, base: list[float], head: list[float], rng: random.Random) -> SimulatedAgents:
        past = [0 if self.bad_past and was != now else was for was, now in zip(base, head, strict=True)]
        return SimulatedAgents(
            base=head if self.provider_falls else base,
            head=head,
            rng=rng,
            earlier=self.earlier,
            cached=self.cached,
            past_rates=past if self.false_past is None else [self.false_past] * len(base),
            base_is_gone=self.base_is_gone,
            spread=self.spread,
            untouched=self.untouched,
            burst=scenarios.burst(len(base), self.burst, rng) if self.burst else range(0),
            width=WIDTH_IN_A_BURST if self.burst else None,
        )


def cells(data: Path, *, for_tuning: bool) -> list[Cell]:
    real, airline = scenarios.mcpmark(data, for_tuning=for_tuning), scenarios.airline(data)
    core = ["none", "one breaks", "three fall to 50%", "10 points"]
    small = ["none", "one breaks", "one falls to 50%"]
    judged = ["none", "one from 0.9 to 0.6", "10 points", "its detectable drop"]
    groups: list[tuple[Cell, Sequence[str]]] = [
        (Cell("MCPMark, history, quick", real, earlier=4, quick=True), [*core, "its detectable drop"]),
        (Cell("MCPMark, history", real, earlier=4), [*core, "5 points", "its detectable drop"]),
        (Cell("MCPMark", real), [*core, "5 points", "one falls to 50%", "its detectable drop"]),
        (Cell("MCPMark, quick", real, quick=True), core),
        (Cell("MCPMark, 4 cached", real, cached=4), core),
        (Cell("MCPMark, 1 cached", real, cached=1), ["none", "one from 90% to 0"]),
        (Cell("MCPMark, history, half replayed", real, earlier=4, untouched=0.5), core[:2]),
        (Cell("MCPMark, 4 cached, drift", real, cached=4, provider_falls=True), ["one breaks", "10 points"]),
        (Cell("Airline", airline), [*core, "its detectable drop"]),
        (Cell("Airline, history of passes", airline, earlier=4, false_past=1), core[:2]),
        (Cell("Airline, history of failures", airline, earlier=4, false_past=0), core[:2]),
        (Cell("Airline, 3 cached badly", airline, cached=3, bad_past=True), ["one breaks"]),
        (Cell("Airline, burst", airline, burst=BURST), core[:2]),
        (Cell("Airline, 4 cached, burst", airline, cached=4, burst=BURST), core[:2]),
        (Cell("Airline, 4 stored only, burst", airline, cached=4, base_is_gone=True, burst=BURST), ["none"]),
        *[(Cell(f"{size} at 95%, burst", flat(0.95, size), burst=BURST), core[:2]) for size in (1, 10)],
        (Cell("10 at 95%, 4 cached, burst", flat(0.95, 10), cached=4, burst=BURST), core[:2]),
        (Cell("Airline, 1 stored only", airline, cached=1, base_is_gone=True), core[:2]),
        (Cell("Airline, 4 stored only", airline, cached=4, base_is_gone=True), [*small, "its detectable drop"]),
        *[(Cell(f"{size} of MCPMark", subset(real, size)), [*small, "its detectable drop"]) for size in (1, 10)],
        (Cell("50 at 50%", flat(0.5, 50)), [*core[:3], "its detectable drop"]),
        (Cell("20 judged", flat(0.8, 20), spread=0.2), judged),
        (Cell("30 judged", flat(0.8, 30), spread=0.2), ["30 points"]),
    ]
    for burst in LONG_BURSTS:
        name = f"burst of {burst[0]} to {burst[1]}"
        for label, suite in (("Airline", airline), ("10 at 95%", flat(0.95, 10))):
            stored = Cell(f"{label}, 4 stored only, {name}", suite, cached=4, base_is_gone=True, burst=burst)
            groups.append((stored, core[:2]))
    return [replace(cell, change_name=name) for cell, chosen in groups for name in chosen]


def blocks(decision: Decision, *, strict: bool = False) -> bool:
    statuses = [task.status for task in decision.tasks.values()]
    return verdict(statuses, findings_of(decision, strict=strict)) == "regressed"


def t_test_blocks(drops: Sequence[float]) -> bool:
    """Whether a paired, one-sided t-test at 5% would block. It is shown for comparison."""
    mean = fmean(drops)
    if len(drops) < 2 or mean <= 0:
        return False
    error = math.sqrt(sum((drop - mean) ** 2 for drop in drops) / (len(drops) - 1) / len(drops))
    return error == 0 or student_tail(mean / error, len(drops) - 1) <= 0.05


def measure(number: int, data: Path, diffs: int, seed: int, for_tuning: bool) -> str:
    """Simulate `diffs` diffs of the cell with this number, and return its row of the table."""
    cell = cells(data, for_tuning=for_tuning)[number]
    rng = random.Random(f"{seed} {cell.suite_name} {cell.change_name}")
    seen: dict[str, list[float]] = defaultdict(list)
    for _ in range(diffs):
        agents = cell.agents(rng)
        decision = agents.decide(quick=cell.quick)
        drops = agents.one_pair_each()
        seen["Blocked"].append(blocks(decision))
        seen["Cost"].append(agents.new_trials / len(agents.base))
        seen["Chain"] += [] if agents.width else [agents.steps]
        seen["0.05 rule"].append(max(drops) > 0.05)
        seen["t-test"].append(t_test_blocks(drops))
        seen["`--strict`"].append(blocks(decision, strict=True))
        seen["Undecided"].append(bool(decision.too_few_stored or decision.outage_possible) and not blocks(decision))
        seen["Drift"].append(decision.drift)
        if decision.interval:
            seen["Covers"].append(decision.interval[0] <= agents.true_delta <= decision.interval[1])
    figures = [_figure(name, seen[name]) if seen[name] else "" for name in COLUMNS]
    return f"| {' | '.join([cell.suite_name, cell.change_name, *figures])} |"


def _figure(column: str, values: Sequence[float]) -> str:
    if column == "Chain":
        return str(median_high(values))
    return format(fmean(values), ".2f" if column == "Cost" else ".1%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with pass_counts.csv and tau_airline_gpt-4o.json")
    parser.add_argument("--diffs", type=int, default=4000, help="diffs per cell")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="cells measured at once")
    parser.add_argument("--only", default="", help="a regular expression for the cells' 'SUITE: CHANGE'")
    parser.add_argument("--tuning", action="store_true", help="use the half of the agents that is not reported")
    args = parser.parse_args()
    named = [f"{cell.suite_name}: {cell.change_name}" for cell in cells(args.data, for_tuning=args.tuning)]
    chosen = [number for number, name in enumerate(named) if re.search(args.only, name)]
    print(f"| Suite | Change | {' | '.join(COLUMNS)} |\n|---|---|{'--:|' * len(COLUMNS)}")
    with ProcessPoolExecutor(args.jobs) as pool:
        one = partial(measure, data=args.data, diffs=args.diffs, seed=args.seed, for_tuning=args.tuning)
        for row in pool.map(one, chosen):
            print(row, flush=True)


if __name__ == "__main__":
    main()
