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
from statistics import fmean

from agenteval.findings import verdict
from agenteval.gate import Decision, findings_of
from agenteval.gate.increase import student_tail
from benchmarks import scenarios
from benchmarks.scenarios import Change, Suite, flat, subset, suite_falls, tasks_fall, unchanged
from benchmarks.simulated_agents import SimulatedAgents

COLUMNS = ["Blocked", "Trials", "New trials", "0.05 rule", "t-test", "`--strict`", "Undecided", "Drift", "Covers"]


@dataclass(frozen=True)
class Cell:
    suite_name: str
    change_name: str
    suite: Suite
    change: Change | None  # None: the suite falls by the drop that an unchanged run said it could see
    cached: int = 0
    base_is_gone: bool = False
    spread: float = 0.0
    replay: float = 0.0
    provider_falls: bool = False  # the change happens to both sides, after base was cached
    burst: bool = False
    bad_cache: bool = False  # the tasks that change failed in every cached trial

    def agents(self, rng: random.Random) -> SimulatedAgents:
        while True:
            rates = self.suite(rng)
            if self.change:
                return self._pair(*self.change(rates, rng), rng)
            if claimed := self._pair(rates, rates, rng).decide().detectable_drop:
                return self._pair(*suite_falls(100 * claimed)(rates, rng), rng)

    def _pair(self, base: list[float], head: list[float], rng: random.Random) -> SimulatedAgents:
        spoilt = [was if was == now else 0 for was, now in zip(base, head, strict=True)]
        return SimulatedAgents(
            base=head if self.provider_falls else base,
            head=head,
            rng=rng,
            cached=self.cached,
            cached_rates=spoilt if self.bad_cache else base,
            base_is_gone=self.base_is_gone,
            spread=self.spread,
            replay=self.replay,
            burst=scenarios.burst(len(base), rng) if self.burst else range(0),
        )


def cells(data: Path) -> list[Cell]:
    real, airline = scenarios.mcpmark(data), scenarios.airline(data)
    changes: dict[str, Change | None] = {
        "none": unchanged,
        "one breaks": tasks_fall(1, 1, 0),
        "three fall to 50%": tasks_fall(3, 1, 0.5),
        "10 points": suite_falls(10),
        "5 points": suite_falls(5),
        "one falls to 50%": tasks_fall(1, 1, 0.5),
        "one from 90% to 0": tasks_fall(1, 0.9, 0),
        "its detectable drop": None,
        "one from 0.9 to 0.6": tasks_fall(1, 0.9, 0.6),
    }
    names = list(changes)
    core = ["none", "one breaks", "three fall to 50%", "10 points"]
    small = ["none", "one breaks", "one falls to 50%", "its detectable drop"]
    groups: list[tuple[Cell, Sequence[str]]] = [
        (Cell("MCPMark", "", real, None), names[:8]),
        (Cell("MCPMark, 4 cached", "", real, None, cached=4), [*core, "5 points"]),
        (Cell("MCPMark, 1 cached", "", real, None, cached=1), ["none", "one from 90% to 0"]),
        (Cell("MCPMark, 4 cached, drift", "", real, None, cached=4, provider_falls=True), ["one breaks", "10 points"]),
        (Cell("Airline, 3 cached badly", "", airline, None, cached=3, bad_cache=True), ["one breaks"]),
        (Cell("Airline, burst", "", airline, None, burst=True), core[:2]),
        (Cell("Airline, 4 cached, burst", "", airline, None, cached=4, burst=True), core[:2]),
        (Cell("Airline, 4 stored only, burst", "", airline, None, cached=4, base_is_gone=True, burst=True), ["none"]),
        *[(Cell(f"{size} at 95%, burst", "", flat(0.95, size), None, burst=True), core[:2]) for size in (1, 10)],
        (Cell("10 at 95%, 4 cached, burst", "", flat(0.95, 10), None, cached=4, burst=True), core[:2]),
        (Cell("Airline, 1 stored only", "", airline, None, cached=1, base_is_gone=True), core[:2]),
        (Cell("Airline, 4 stored only", "", airline, None, cached=4, base_is_gone=True), small),
        (Cell("Airline, half coupled", "", airline, None, replay=0.5), ["none"]),
        *[(Cell(f"{size} of MCPMark", "", subset(real, size), None), small) for size in (1, 10, 20)],
        (Cell("Airline", "", airline, None), [*core, "its detectable drop"]),
        (Cell("50 from Beta(2, 0.4)", "", scenarios.beta(2, 0.4, 50), None), [*core, "its detectable drop"]),
        (Cell("50 at 50%", "", flat(0.5, 50), None), [*core[:3], "its detectable drop"]),
        (
            Cell("20 judged", "", flat(0.8, 20), None, spread=0.2),
            ["none", "one from 0.9 to 0.6", "its detectable drop"],
        ),
    ]
    return [replace(cell, change_name=name, change=changes[name]) for cell, chosen in groups for name in chosen]


def blocks(decision: Decision, *, strict: bool = False) -> bool:
    statuses = [task.status for task in decision.tasks.values()]
    return verdict(statuses, findings_of(decision, strict=strict)) == "regressed"


def first_drops(agents: SimulatedAgents) -> list[float]:
    """Base less head in the first trial of each task, which is all that the simpler rules look at."""
    samples = agents.draw([draw for draw in agents.batches[0] if draw.index == 0])
    return [(base.score or 0) - (head.score or 0) for base, head in zip(samples[::2], samples[1::2], strict=True)]


def t_test_blocks(drops: Sequence[float]) -> bool:
    """Paired and one-sided, at 5%."""
    if len(drops) < 2 or (mean := fmean(drops)) <= 0:
        return False
    error = math.sqrt(sum((drop - mean) ** 2 for drop in drops) / (len(drops) - 1) / len(drops))
    return error == 0 or student_tail(mean / error, len(drops) - 1) <= 0.05


def measure(number: int, data: Path, diffs: int, seed: int) -> str:
    cell = cells(data)[number]
    rng = random.Random(f"{seed} {cell.suite_name} {cell.change_name}")
    totals: dict[str, float] = defaultdict(float)
    for _ in range(diffs):
        agents = cell.agents(rng)
        decision = agents.decide()
        low, high = decision.interval or (math.inf, -math.inf)
        drops = first_drops(agents)
        totals["Blocked"] += blocks(decision)
        totals["Trials"] += agents.trials / len(agents.base) / 2
        totals["New trials"] += agents.new_trials / len(agents.base) / 2
        totals["0.05 rule"] += max(drops) > 0.05
        totals["t-test"] += t_test_blocks(drops)
        totals["`--strict`"] += blocks(decision, strict=True)
        totals["Undecided"] += bool(decision.too_few_stored)
        totals["Drift"] += decision.drift
        totals["Covers"] += low <= agents.true_delta <= high
    figures = [format(totals[name] / diffs, ".2f" if "trials" in name.lower() else ".1%") for name in COLUMNS]
    return f"| {' | '.join([cell.suite_name, cell.change_name, *figures])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with pass_counts.csv and tau_airline_gpt-4o.json")
    parser.add_argument("--diffs", type=int, default=4000, help="diffs a cell")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="cells measured at once")
    parser.add_argument("--only", default="", help="a regular expression for the cells' 'SUITE: CHANGE'")
    args = parser.parse_args()
    named = [f"{cell.suite_name}: {cell.change_name}" for cell in cells(args.data)]
    chosen = [number for number, name in enumerate(named) if re.search(args.only, name)]
    print(f"| Suite | Change | {' | '.join(COLUMNS)} |\n|---|---|{'--:|' * len(COLUMNS)}")
    with ProcessPoolExecutor(args.jobs) as pool:
        for row in pool.map(partial(measure, data=args.data, diffs=args.diffs, seed=args.seed), chosen):
            print(row, flush=True)


if __name__ == "__main__":
    main()
