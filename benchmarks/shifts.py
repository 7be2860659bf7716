"""How soon later diffs name a fall that the gate let through: python -m benchmarks.shifts --help."""

import argparse
import asyncio
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median_high

from agenteval.runner.history import ENOUGH_SCORES, MOST_SCORES
from agenteval.runner.pair_sampler import MOST_CACHED
from agenteval.stats.gate import GateQuestion, Sample, SampleKey, ScoredTrial, TaskHistory, decide
from agenteval.stats.shifts import PastResult, Shift, find_shifts
from benchmarks import scenarios
from benchmarks.scenarios import Rates, Suite, flat, subset
from benchmarks.verdict import blocks

EARLIER_DIFFS = 40
SHORT_HISTORY = 10  # commits
LATER_DIFFS = 8
FALLS_PER_HISTORY = 10
STEADY = 0.97
MOST_ATTEMPTS = 3  # to get a change past the gate. After these it is merged although it is blocked.


@dataclass(frozen=True)
class Cell:
    """One row of the table: a suite, and how it falls."""

    name: str
    suite: Suite
    histories: int
    falls_to: float = 0.5  # one task's rate
    points: float = 0.0  # or else, how far the suite's mean falls
    steady: float = STEADY
    spread: float = 0.0  # of a judge's scores
    untouched: float = 0.0  # the share of tasks that a commit does not reach, and whose trials it therefore replays
    bursts: float = 0.0  # the share of diffs that meet a burst of bad answers


@dataclass
class Commit:
    """A version of the agent, and the trials that were run on it."""

    rates: Rates
    prompts: list[float]  # for each task, what names its requests. Equal ones replay each other.
    trials: dict[int, dict[str, Sample]] = field(default_factory=lambda: defaultdict(dict))  # by task and key

    def copy(self) -> "Commit":
        trials = defaultdict(dict, {task: dict(own) for task, own in self.trials.items()})
        return Commit(self.rates, self.prompts, trials)

    def stored(self, task: int) -> list[tuple[str, Sample]]:
        return list(self.trials[task].items())[-MOST_SCORES:]


class Diff:
    """The gate's `Sampler` for a new commit on top of a branch. It keys and keeps trials as the runner does."""

    def __init__(self, cell: Cell, branch: list[Commit], rates: Rates, rng: random.Random) -> None:
        self.cell, self.rng, self.base, self.name = cell, rng, branch[-1], rng.random()
        prompts = [
            prompt if was == now and rng.random() < cell.untouched else self.name
            for prompt, was, now in zip(self.base.prompts, self.base.rates, rates, strict=True)
        ]
        self.head = Commit(rates, prompts)
        self._branch = branch
        self._histories = [self._history(task) for task in range(len(rates))]
        self._burst = scenarios.burst(len(rates), (10, 30), rng) if rng.random() < cell.bursts else range(0)
        self._new_trials = 0

    def is_blocked(self) -> bool:
        question = GateQuestion(least_trials={str(task): 1 for task in range(len(self.head.rates))})
        return blocks(asyncio.run(decide(question, self)))

    def _history(self, task: int) -> TaskHistory:
        scores: list[ScoredTrial] = []
        for commit in reversed(self._branch):
            if len(scores) >= ENOUGH_SCORES:
                break
            scores += [ScoredTrial(one.score, one.passed, one.calls_digest) for _, one in commit.stored(task)]
        cached = next((n for n in range(MOST_CACHED) if str(n) not in self.base.trials[task]), MOST_CACHED)
        return TaskHistory(scores, cached)

    def history(self, task_id: str) -> TaskHistory:
        return self._histories[int(task_id)]

    def stored_only(self, task_id: str) -> None:
        return None

    async def sample(self, keys: Sequence[SampleKey]) -> list[Sample]:
        await asyncio.sleep(0)
        return list(map(self._trial, keys))

    def _trial(self, key: SampleKey) -> Sample:
        task, commit = int(key.task_id), self.base if key.side == "base" else self.head
        name = f"{key.series}-{self.name}-{key.index}" if key.series else str(key.index)
        if name not in commit.trials[task]:
            commit.trials[task][name] = self._replay(commit, task, name) or self._run(commit.rates[task])
        return commit.trials[task][name]

    def _replay(self, commit: Commit, task: int, name: str) -> Sample | None:
        for other in (self.head, *reversed(self._branch)) if self.cell.untouched else ():
            if other.prompts[task] == commit.prompts[task] and name in other.trials[task]:
                return other.trials[task][name]
        return None

    def _run(self, rate: float) -> Sample:
        self._new_trials += 1
        calls = f"{self.name}-{self._new_trials}"
        if self._new_trials - 1 in self._burst:
            return Sample(0.0, False, calls)
        if self.cell.spread:
            return Sample(min(1.0, max(0.0, self.rng.gauss(rate, self.cell.spread))), True, calls)
        passed = self.rng.random() < rate
        return Sample(float(passed), passed, calls)


def diff_and_merge(cell: Cell, branch: list[Commit], rates: Rates, rng: random.Random) -> None:
    """Adds a commit. A blocked one is tried anew, so the trials that a fall leaves behind are its lucky ones."""
    for _ in range(MOST_ATTEMPTS):
        diff = Diff(cell, branch, rates, rng)
        if not diff.is_blocked():
            break
    branch.append(diff.head)


class Reader:
    """Gives `find_shifts` what the newest diff would read: the trials of its base, and of the commits before that."""

    def __init__(self) -> None:
        self._readings: dict[int, tuple[Commit, list[list[PastResult]]]] = {}

    def _of(self, number: int, commit: Commit) -> list[list[PastResult]]:
        if number not in self._readings or self._readings[number][0] is not commit:
            by_task = []
            for task in range(len(commit.rates)):
                stored = commit.stored(task)
                by_task.append([PastResult(number, t.calls_digest, t.score, t.passed, key == "0") for key, t in stored])
            self._readings[number] = commit, by_task
        return self._readings[number][1]

    def history(self, branch: list[Commit], view: str) -> dict[str, list[PastResult]]:
        """With `short`, the history began shortly before the fall. With `notes`, no cache outlives its diff."""
        history = defaultdict(list)
        base = len(branch) - 2
        for number in range(EARLIER_DIFFS - SHORT_HISTORY + 1 if view == "short" else 0, base + 1):
            for task, own in enumerate(self._of(number, branch[number])):
                history[str(task)] += [one for one in own if one.first] if view == "notes" and number < base else own
        return history


def stories(cell: Cell, rng: random.Random) -> Iterator[tuple[str | None, Iterator[list[Commit]]]]:
    """For one history, each fall's task (None for the suite), and the branch after each of the later diffs."""
    rates = cell.suite(rng)
    best = sorted(range(len(rates)), key=rates.__getitem__)[-max(1, min(FALLS_PER_HISTORY, len(rates) // 5)) :]
    rates = [cell.steady if task in best else rate for task, rate in enumerate(rates)]
    earlier = [Commit(rates, [0.0] * len(rates))]
    for _ in range(EARLIER_DIFFS):
        diff_and_merge(cell, earlier, rates, rng)

    def after(fallen: Rates) -> Iterator[list[Commit]]:
        branch = [*earlier[:-1], earlier[-1].copy()]
        diff_and_merge(cell, branch, fallen, rng)
        for _ in range(LATER_DIFFS):
            diff_and_merge(cell, branch, fallen, rng)
            yield branch

    for number in range(FALLS_PER_HISTORY):
        if cell.points:
            yield None, after(scenarios.suite_falls(cell.points)(rates, rng)[1])
        else:
            task = best[number % len(best)]
            yield str(task), after([cell.falls_to if one == task else rate for one, rate in enumerate(rates)])


def holds_the_fall(shift: Shift) -> bool:
    return shift.last_good < EARLIER_DIFFS + 1 <= shift.first_bad


def measure(cell: Cell, rng: random.Random, scale: float) -> str:
    named: dict[str, list[bool]] = defaultdict(list)
    delays, in_range, false = [], [], []
    for _ in range(max(1, round(cell.histories * scale))):
        reader = Reader()
        for task, later in stories(cell, rng):
            is_named = False
            for delay, branch in enumerate(later, start=1):
                shifts = {shift.task: shift for shift in find_shifts(reader.history(branch, "all"))}
                if not cell.points:  # where the suite falls, every task does
                    false.append(any(name != task for name in shifts))
                if task in shifts and not is_named:
                    is_named = True
                    delays.append(delay)
                    in_range.append(holds_the_fall(shifts[task]))
            named["all"].append(is_named)
            for view in ("short", "notes"):  # at the last diff only, to save time
                named[view].append(any(shift.task == task for shift in find_shifts(reader.history(branch, view))))
    figures = [
        str(len(named["all"])),
        f"{fmean(named['all']):.0%}",
        str(median_high(delays)) if delays else "",
        f"{fmean(in_range):.0%}" if in_range else "",
        f"{fmean(false):.1%}" if false else "",
        f"{fmean(named['short']):.0%}",
        f"{fmean(named['notes']):.0%}",
    ]
    return f"| {' | '.join([cell.name, *figures])} |"


def cells(data: Path, *, for_tuning: bool) -> list[Cell]:
    real, airline = scenarios.mcpmark(data, for_tuning=for_tuning), scenarios.airline(data)
    ten = subset(real, 10)
    return [
        Cell("MCPMark: one to 50%", real, 8),
        Cell("Airline: one to 50%", airline, 8),
        Cell("10 of MCPMark: one to 50%", ten, 12),
        Cell("10 of MCPMark: one to 30%", ten, 4, falls_to=0.3),
        Cell("10 of MCPMark: one to 70%", ten, 4, falls_to=0.7),
        Cell("10 of MCPMark, half replayed: one to 50%", ten, 4, untouched=0.5),
        Cell("10 of MCPMark, bursts: one to 50%", ten, 4, bursts=0.1),
        Cell("20 at 80%: one to 50%", flat(0.8, 20), 4),
        Cell("10 judged: one from 0.9 to 0.6", flat(0.8, 10), 2, falls_to=0.6, steady=0.9, spread=0.2),
        Cell("Airline: suite by 10 points", airline, 2, points=10),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with pass_counts.csv and tau_airline_gpt-4o.json")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of histories")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    parser.add_argument("--tuning", action="store_true", help="use the half of the agents that is not reported")
    args = parser.parse_args()
    columns = ["Falls", "Named", "Diffs", "In range", "False", "Short history", "Notes alone"]
    print(f"| Suite and fall | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for cell in cells(args.data, for_tuning=args.tuning):
        if re.search(args.only, cell.name):
            print(measure(cell, random.Random(f"{args.seed} {cell.name}"), args.scale), flush=True)


if __name__ == "__main__":
    main()
