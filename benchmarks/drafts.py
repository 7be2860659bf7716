"""Which proposed tasks the proof keeps, on simulated proposals: python -m benchmarks.drafts [--proposals N].

Kept tasks are then put to the product's own gate and to `coverage`, on new trials.
"""

import argparse
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agenteval.stats.search.coverage import cover
from agenteval.stats.search.drafts import DraftTrial, prove_drafts
from agenteval.stats.search.trials import Scored
from benchmarks.simulated_agents import SimulatedAgents

LINE = 0  # the line that every proposal claims to guard
OTHER_TASKS = 19  # in the suite that the gate judges; they pass 90% of the time, and do not need the line
OTHER_LINES = 9  # in the prompt that `coverage` searches


@dataclass(frozen=True)
class Kind:
    """A kind of proposal, by its pass rates with the line, without it, and on a paraphrase of it."""

    name: str
    with_line: float
    without_line: float
    paraphrased: float | None = None  # by default, as with the line

    @property
    def guards(self) -> bool:
        """Whether it mostly passes with the line, however that is worded, and mostly fails without it."""
        return min(self.with_line, self.on_paraphrase) > 0.5 > self.without_line

    @property
    def on_paraphrase(self) -> float:
        return self.with_line if self.paraphrased is None else self.paraphrased


GOOD = Kind("Good", 0.9, 0.1)
VACUOUS = Kind("Vacuous", 0.9, 0.9)
IMPOSSIBLE = Kind("Impossible", 0.1, 0.1)
FLAKY = Kind("Flaky", 0.5, 0.5)
FLAKY_WITH = Kind("Flaky with the line", 0.5, 0.0)
HALF_EFFECT = Kind("Half an effect", 1.0, 0.5)
BRITTLE = Kind("Tied to the wording", 0.9, 0.1, paraphrased=0.1)
KINDS = (
    Kind("Good, with no noise", 1.0, 0.0),
    Kind("Good", 0.95, 0.05),
    GOOD,
    Kind("Noisy", 0.8, 0.2),
    Kind("Noisy", 0.7, 0.3),
    Kind("Noisy with the line", 0.7, 0.0),
    Kind("Noisy with the line", 0.6, 0.0),
    Kind("Part of an effect", 1.0, 0.3),
    VACUOUS,
    IMPOSSIBLE,
    FLAKY,
    Kind("Flaky", 0.7, 0.7),
    FLAKY_WITH,
    HALF_EFFECT,
    BRITTLE,
    Kind("Half tied to the wording", 0.9, 0.1, paraphrased=0.5),
)

USELESS = (VACUOUS, IMPOSSIBLE, FLAKY)
BORDERLINE = (FLAKY_WITH, HALF_EFFECT, BRITTLE)
# Each writer's kinds of proposal, with their weights.
WRITERS = {
    "Good, vacuous, impossible and flaky alike": {GOOD: 1} | dict.fromkeys(USELESS, 1),
    "The same, with 1 in 50 good": {GOOD: 3} | dict.fromkeys(USELESS, 49),
    "Those four and three borderline kinds alike": {GOOD: 1} | dict.fromkeys(USELESS + BORDERLINE, 1),
    "The same, with 1 in 25 good": {GOOD: 1} | dict.fromkeys(USELESS + BORDERLINE, 4),
}


def _trial(rate: float, rng: random.Random) -> Scored:
    passed = rng.random() < rate
    return Scored(float(passed), passed)


def simulate(writer: Mapping[Kind, int], proposals: int, seed: int = 0) -> Counter[str]:
    """Prove a writer's proposals. Counts the trials, and the proposals made and kept that do and do not guard."""
    rng, counts = random.Random(seed), Counter[str]()

    def run(batch: Sequence[DraftTrial]) -> list[Scored]:
        outcomes = []
        for trial in batch:
            rate = kind.without_line if trial.without else kind.on_paraphrase if trial.paraphrased else kind.with_line
            outcomes.append(_trial(rate, rng))
        return outcomes

    for kind in rng.choices(list(writer), list(writer.values()), k=proposals):
        result = prove_drafts({"task": [LINE]}, run)["task"]
        quality = "good" if kind.guards else "bad"
        counts[quality] += 1
        counts[f"{quality} kept"] += bool(result.guards)
        counts["trials"] += result.trials
    return counts


def gate_blocks(kind: Kind, seed: int) -> bool:
    """Whether a default diff with no history blocks the line's deletion, when only this task needs the line."""
    others = [0.9] * OTHER_TASKS
    agents = SimulatedAgents(base=[kind.with_line, *others], head=[kind.without_line, *others], rng=random.Random(seed))
    return agents.decide().confirms_a_drop


def coverage_agrees(kind: Kind, seed: int) -> bool:
    """Whether `coverage` calls the line guarded, when this is the only task and its words hint at the line."""
    rng, task = random.Random(seed), f"task-{seed}"
    likeness = {LINE: rng.uniform(0.5, 1)} | {line + 1: rng.random() ** 4 for line in range(OTHER_LINES)}

    def trial(without: frozenset[int]) -> Scored:
        return _trial(kind.without_line if LINE in without else kind.with_line, rng)

    found = cover({task: likeness}, {task: trial(frozenset())}, lambda batch: [trial(t.without) for t in batch], 0.05)
    return frozenset({LINE}) in found.guards


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--proposals", type=int, default=2000, help="of each kind; each writer makes five times as many"
    )
    parser.add_argument("--diffs", type=int, default=100, help="for each kind that guards its line")
    args = parser.parse_args()

    print("| Proposal | Passes with, without | Kept | Trials | A diff blocks | `coverage` agrees |")
    print("|---|--:|--:|--:|--:|--:|")
    for seed, kind in enumerate(KINDS):
        counts = simulate({kind: 1}, args.proposals, seed)
        kept = (counts["good kept"] + counts["bad kept"]) / args.proposals
        later = " | "
        if kind.guards:
            blocks = sum(gate_blocks(kind, run) for run in range(args.diffs))
            agrees = sum(coverage_agrees(kind, run) for run in range(args.diffs))
            later = f"{blocks / args.diffs:.1%} | {agrees / args.diffs:.1%}"
        rates = f"{kind.with_line:.0%}, {kind.without_line:.0%}"
        print(f"| {kind.name} | {rates} | {kept:.1%} | {counts['trials'] / args.proposals:.1f} | {later} |", flush=True)

    print("\n| Writer | Good proposals kept | Kept tasks that are not good | Trials for each task kept |")
    print("|---|--:|--:|--:|")
    for seed, (name, writer) in enumerate(WRITERS.items()):
        counts = simulate(writer, 5 * args.proposals, seed)
        kept = counts["good kept"] + counts["bad kept"]
        wrong = f"{counts['bad kept'] / kept:.2%} ({counts['bad kept']} of {kept:,})"
        print(f"| {name} | {counts['good kept'] / counts['good']:.1%} | {wrong} | {counts['trials'] / kept:.0f} |")


if __name__ == "__main__":
    main()
