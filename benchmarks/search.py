"""How often bisect and blame are right on simulated agents, and at what cost: python -m benchmarks.search"""

import argparse
import random
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from tabulate import tabulate

from agenteval.stats.search.bisect import BisectCommit, bisect
from agenteval.stats.search.blame import blame
from agenteval.stats.search.mixtures import Mixture
from agenteval.stats.search.trials import DoesNotStart, Scored, SearchOutcome, SearchRequest

MAX_WRONG_SHARE = 0.01  # of blame's searches, that may name an innocent line

Grade = Literal["right", "wrong", "other"]  # other: no answer, or guilty lines but not all of them


@dataclass(frozen=True)
class Case:
    """One row of the table: a search, the pass rates before and after the regression, and the shape of its cause."""

    search: Literal["bisect", "blame"]
    before: float
    after: float
    shape: Literal["one", "two together", "either of two", "one line of 8", "4 imports", "a rename", "scores"] = "one"
    main: bool = False  # it is in the first table of README.md

    @property
    def size(self) -> int:
        return 64 if self.search == "bisect" else 32

    def outcome(self, affected: bool, rng: random.Random) -> Scored:
        level = self.after if affected else self.before
        if self.shape == "scores":
            return Scored(min(1.0, max(0.0, rng.gauss(level, 0.2))), passed=False)
        passed = rng.random() < level
        return Scored(float(passed), passed)


CASES = [
    Case("bisect", 1.0, 0.0, main=True),
    Case("bisect", 0.9, 0.1, main=True),
    Case("bisect", 0.9, 0.5, main=True),
    Case("bisect", 0.65, 0.2),
    Case("bisect", 0.9, 0.6, "scores"),
    Case("bisect", 0.9, 0.9),
    Case("bisect", 0.5, 0.5),
    Case("bisect", 0.7, 0.7, "scores"),
    Case("blame", 1.0, 0.0, main=True),
    Case("blame", 0.9, 0.1, main=True),
    Case("blame", 0.9, 0.1, "two together", main=True),
    Case("blame", 0.9, 0.5, main=True),
    Case("blame", 0.65, 0.2),
    Case("blame", 0.9, 0.1, "either of two"),
    Case("blame", 0.9, 0.1, "one line of 8"),
    Case("blame", 0.9, 0.1, "4 imports"),
    Case("blame", 0.9, 0.1, "a rename"),
    Case("blame", 0.9, 0.6, "scores"),
    Case("blame", 0.9, 0.9),
    Case("blame", 0.5, 0.5),
    Case("blame", 0.7, 0.7, "scores"),
]


def run_bisect(case: Case, rng: random.Random, width: int) -> tuple[Grade, int]:
    culprit = rng.randint(1, case.size)
    base, *commits = (BisectCommit(str(n), (str(n - 1),), str(n)) for n in range(case.size + 1))
    asked: list[SearchRequest[str]] = []

    def run(trials: Sequence[SearchRequest[str]]) -> list[SearchOutcome]:
        asked.extend(trials)
        return [case.outcome(int(trial.version) >= culprit, rng) for trial in trials]

    result = bisect(base, commits, run, width=width)
    is_right = result.status == "unchanged" if case.before == case.after else result.commit == str(culprit)
    if is_right:
        return "right", len(asked)
    return "wrong" if result.commit else "other", len(asked)


def run_blame(case: Case, rng: random.Random, width: int) -> tuple[Grade, int]:
    lines = 8 if case.shape == "one line of 8" else 1
    changes = [(hunk, line) for hunk in range(case.size) for line in range(lines)]
    guilty = frozenset(rng.sample(changes, 2 if case.shape in ("two together", "either of two") else 1))
    linked = rng.sample(changes, 8 if case.shape == "4 imports" else 0)
    renamed = rng.sample(sorted(set(changes) - guilty), 2) if case.shape == "a rename" else []
    asked: list[SearchRequest[Mixture]] = []

    def outcome(version: Mixture) -> SearchOutcome:
        if any(user in version and used not in version for user, used in zip(linked[::2], linked[1::2], strict=True)):
            return DoesNotStart()
        if len(version.intersection(renamed)) == 1:
            return Scored(0.0, passed=False)
        return case.outcome(bool(guilty & version) if case.shape == "either of two" else guilty <= version, rng)

    def run(trials: Sequence[SearchRequest[Mixture]]) -> list[SearchOutcome]:
        asked.extend(trials)
        return [outcome(trial.version) for trial in trials]

    result = blame([lines] * case.size, run, width=width)
    named = result.answer.lines if result.answer else frozenset()
    is_right = result.status == "unchanged" if case.before == case.after else named == guilty
    if is_right:
        return "right", len(asked)
    innocent = named if case.before == case.after else named - guilty
    return "wrong" if innocent else "other", len(asked)


def run_git_bisect(case: Case, rng: random.Random, width: int) -> tuple[Grade, int]:
    """Bisect as `git bisect run` does: trust the ends, halve the range on one trial, and always name a commit."""
    culprit = rng.randint(1, case.size)
    good, bad, trials = 0, case.size, 0
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if case.outcome(middle >= culprit, rng).passed else (good, middle)
        trials += 1
    return "right" if bad == culprit and case.before != case.after else "wrong", trials


def measure(
    search: Callable[[Case, random.Random, int], tuple[Grade, int]], case: Case, options: argparse.Namespace
) -> tuple[float, float, float]:
    """The shares right and wrong, and the median trials."""
    seeds = (f"{options.seed} {case.search} {case.before} {case.after} {case.shape} {n}" for n in range(options.runs))
    grades, trials = zip(*(search(case, random.Random(seed), options.width) for seed in seeds), strict=True)
    return grades.count("right") / options.runs, grades.count("wrong") / options.runs, median(trials)


def report(case: Case, options: argparse.Namespace) -> tuple[list[str], bool]:
    """A row of the table, and whether blame named an innocent line more often than it promises."""
    right, wrong, trials = measure(run_bisect if case.search == "bisect" else run_blame, case, options)
    too_often_wrong = case.search == "blame" and wrong > MAX_WRONG_SHARE
    git_bisect = ""
    if case.shape == "one":
        plain_right, _, plain_trials = measure(run_git_bisect, case, options)
        git_bisect = f"{plain_right:.1%}, {plain_trials:g}"
    shape = case.shape
    if case.before == case.after:
        shape = "nothing (scores)" if case.shape == "scores" else "nothing"
    figures = [f"{right:.1%}", f"{wrong:.1%}", f"{trials:g}", git_bisect]
    return [case.search, f"{case.before:.0%} / {case.after:.0%}", shape, *figures], too_often_wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="searches per row")
    parser.add_argument("--width", type=int, default=1, help="trials per batch")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rows", choices=["all", "main", "others"], default="all")
    options = parser.parse_args()
    started = time.process_time()
    cases = [case for case in CASES if options.rows in ("all", "main" if case.main else "others")]
    rows, too_often_wrong = zip(*(report(case, options) for case in cases), strict=True)
    headers = ["Search", "Before / after", "Cause", "Right", "Wrong", "Median trials", "Plain bisection"]
    print(tabulate(rows, headers, tablefmt="github", disable_numparse=True))
    print(f"\n{options.runs} runs a row, width {options.width}, {time.process_time() - started:.0f} s of CPU")
    if any(too_often_wrong):
        print(f"blame named an innocent line in over {MAX_WRONG_SHARE:.0%} of a row's searches.", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
