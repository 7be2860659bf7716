"""How often pinned tasks pass later trials, what they cost, and which planted changes they catch.

    python -m benchmarks.pin DATA

DATA holds tau_airline_gpt-4o.json. The product's own code reads the traces, chooses the checks and runs them.
"""

import argparse
import asyncio
import json
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, pvariance
from typing import Any, cast

from agenteval.commands.pin.checks import checks_for
from agenteval.commands.pin.reading import conduct_of
from agenteval.commands.pin.values import ValueFilter
from agenteval.core.trace.records import Trace
from agenteval.core.trace.sensitive import hide_sensitive
from agenteval.core.trace.steps import AnswerStep, EndStep, ModelCallStep, Step, ToolCallStep
from agenteval.runner.grading import run_checks
from agenteval.stats.pinning import CHOOSING, CONFIRMING, Conduct, find_steady
from agenteval.suite.library.task import Task

RUNS = 4  # of each task, in the data
Runs = list[dict[str, list[dict[str, Any]]]]  # for each run, the arguments of each tool's calls
ACTING = ("book_", "cancel_", "send_", "transfer_", "update_")  # how the names of the tools that change something start


@dataclass(frozen=True)
class Habit:
    """How a simulated agent uses one tool in one task."""

    rate: float
    arguments: dict[str, tuple[Any, float]]  # each one's usual value, and how often a call has that
    count: int  # its usual number of calls, where it is called
    count_rate: float  # how often it has that number, and not one more or one fewer


def recorded(data: Path) -> dict[str, tuple[str, Runs]]:
    """Each task's instruction and runs."""
    tasks: dict[str, tuple[str, Runs]] = {}
    for run in json.loads((data / "tau_airline_gpt-4o.json").read_bytes()):
        calls: dict[str, list[dict[str, Any]]] = {}
        for message in run["traj"]:
            for call in message.get("tool_calls") or ():
                calls.setdefault(call["function"]["name"], []).append(json.loads(call["function"]["arguments"]))
        tasks.setdefault(str(run["task_id"]), (run["info"]["task"]["instruction"], []))[1].append(calls)
    return tasks


def beta_prior(counts: Sequence[int], trials: int) -> tuple[float, float]:
    """The Beta distribution of rates that gives counts with this mean and spread."""
    rates = [count / trials for count in counts]
    mean = fmean(rates)
    weight = (trials - 1) / (trials * pvariance(rates) / (mean * (1 - mean)) - 1) - 1
    return mean * weight, (1 - mean) * weight


class Airline:
    """Simulated agents, whose rates are sampled from their posteriors, since four calls in four do not prove 100%."""

    def __init__(self, data: Path) -> None:
        self.tasks = recorded(data)
        self.tools = sorted({tool for _, runs in self.tasks.values() for run in runs for tool in run})
        calls = [self._calls(task, tool) for task in self.tasks for tool in self.tools]
        self._tool_prior = beta_prior([len(made) for made in calls], RUNS)
        repeats = [self._repeats(made, key) for made in calls if len(made) == RUNS for key in made[0]]
        self._argument_prior = beta_prior(repeats, RUNS - 1)
        counts = [self._counts(task, tool) for task in self.tasks for tool in self.tools]
        self._count_prior = beta_prior([one[1:].count(one[0]) for one in counts if len(one) == RUNS], RUNS - 1)

    def _calls(self, task: str, tool: str) -> list[dict[str, Any]]:
        """The arguments of the tool's first call, in each run that has one."""
        return [run[tool][0] for run in self.tasks[task][1] if tool in run]

    def _counts(self, task: str, tool: str) -> list[int]:
        return [len(run[tool]) for run in self.tasks[task][1] if tool in run]

    @staticmethod
    def _repeats(calls: list[dict[str, Any]], key: str) -> int:
        return sum(call.get(key) == calls[0][key] for call in calls[1:])

    def habits(self, task: str, chance: random.Random) -> dict[str, Habit]:
        def rate(prior: tuple[float, float], count: int, trials: int) -> float:
            return chance.betavariate(prior[0] + count, prior[1] + trials - count)

        habits = {}
        for tool in self.tools:
            made = self._calls(task, tool)
            arguments = {
                key: (value, rate(self._argument_prior, self._repeats(made, key), len(made) - 1))
                for key, value in (made[0] if made else {}).items()
            }
            count, *later = self._counts(task, tool) or [1]
            count_rate = rate(self._count_prior, later.count(count), len(later))
            habits[tool] = Habit(rate(self._tool_prior, len(made), RUNS), arguments, count, count_rate)
        return habits


def trial(habits: Mapping[str, Habit], chance: random.Random) -> Trace:
    offer = ModelCallStep(parameters={"tools": list(habits)}, tool_schemas={tool: {} for tool in habits})
    steps: list[Step] = [offer]
    for tool, habit in habits.items():
        if chance.random() < habit.rate:
            args = {
                key: value if chance.random() < rate else f"other {chance.randrange(1000)}"
                for key, (value, rate) in habit.arguments.items()
            }
            count = habit.count
            if chance.random() >= habit.count_rate:
                count += chance.choice((-1, 1)) if count > 1 else 1
            for _ in range(count):
                steps.append(ToolCallStep(tool=tool, args=args, success=True, status="success", step_index=len(steps)))
    return Trace([*steps, AnswerStep(text="Done."), EndStep(status="completed")])


async def pass_rate(task: Task, habits: Mapping[str, Habit], trials: int, chance: random.Random) -> float:
    passed = 0
    for _ in range(trials):
        ran = await run_checks(task, trial(habits, chance), cast(Any, None))
        passed += all(one.result.passed for one in ran)
    return passed / trials


def planted(habits: dict[str, Habit], chance: random.Random) -> Iterator[tuple[str, float, dict[str, Habit]]]:
    """One change of each kind, to something that the agent does in most trials, with how often it did that."""
    usual = [tool for tool, habit in habits.items() if habit.rate > 0.5]
    if usual:
        tool = chance.choice(usual)
        yield "a tool is dropped", habits[tool].rate, habits | {tool: replace(habits[tool], rate=0)}
    tool = chance.choice([tool for tool in habits if tool not in usual])
    yield "a tool is added", 1 - habits[tool].rate, habits | {tool: replace(habits[tool], rate=1)}
    arguments = [
        (tool, key, habits[tool].rate * rate) for tool in usual for key, (_, rate) in habits[tool].arguments.items()
    ]
    if usual_arguments := [one for one in arguments if one[2] > 0.5]:
        tool, key, rate = chance.choice(usual_arguments)
        changed = replace(habits[tool], arguments=habits[tool].arguments | {key: ("wrong", 1.0)})
        yield "an argument changes", rate, habits | {tool: changed}
    if acting := [
        tool for tool in usual if tool.startswith(ACTING) and habits[tool].rate * habits[tool].count_rate > 0.5
    ]:
        tool = chance.choice(acting)
        repeated = replace(habits[tool], rate=1, count=habits[tool].count + 1, count_rate=1)
        yield (
            "a tool that acts is called once more",
            habits[tool].rate * habits[tool].count_rate,
            habits | {tool: repeated},
        )


def pinned(task: Task, habits: dict[str, Habit], confirming: int, chance: random.Random) -> tuple[Task | None, int]:
    """The task with its checks, if it got any, and the trials that were spent."""
    values = ValueFilter(task, hide_sensitive)

    def run(wanted: Mapping[str, range]) -> Iterator[tuple[str, Conduct]]:
        for _ in wanted[task.id]:
            yield task.id, conduct_of(task, trial(habits, chance), values)

    search = find_steady({task.id: CHOOSING}, run, confirming)[task.id]
    checks = checks_for(task, search.steady) if search.confirmed else {}
    keys = {"id": task.id, "description": task.messages[0]} | checks
    return Task.model_validate(keys) if checks else None, search.trials


async def measure(airline: Airline, suites: int, later: int, confirming: int, seed: int) -> None:
    spent, rates, requiring, limiting = [], [], 0, 0
    tried: Counter[str] = Counter()
    caught: dict[str, int] = defaultdict(int)
    for suite in range(suites):
        for name, (instruction, _) in airline.tasks.items():
            chance = random.Random(f"{seed} {suite} {name}")
            habits = airline.habits(name, chance)
            changes = list(planted(habits, chance))
            task, trials = pinned(
                Task.model_validate({"id": name, "description": instruction}), habits, confirming, chance
            )
            spent.append(trials)
            if task:
                rates.append(await pass_rate(task, habits, later, chance))
                requiring += bool(task.evaluation.trajectory.required_tools or task.evaluation.trajectory.calls)
                limiting += bool(task.evaluation.trajectory.max_calls)
            for kind, rate, changed in changes:
                is_caught = task is not None and await pass_rate(task, changed, 5, chance) == 0
                for row in [kind, f"{kind}, of those that held in 99% of trials"][: 1 + (rate >= 0.99)]:
                    tried[row] += 1
                    caught[row] += is_caught
    print(f"{confirming} confirming trials, {len(spent)} tasks")
    print(f"  trials a task: mean {fmean(spent):.1f}, most {max(spent)}")
    print(f"  got a check: {len(rates) / len(spent):.1%}; one that requires a call: {requiring / len(spent):.1%}")
    print(f"  got max_calls: {limiting / len(spent):.1%}")
    print(f"  later trials passed: {fmean(rates):.1%}")
    for bar in (0.95, 0.9, 0.8):
        print(f"  pinned tasks that passed at least {bar:.0%} of {later}: {fmean(rate >= bar for rate in rates):.1%}")
    for row in sorted(tried):
        print(f"  caught where {row}: {caught[row]} of {tried[row]} ({caught[row] / tried[row]:.0%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--suites", type=int, default=10, help="each has the 50 tasks, with new rates")
    parser.add_argument("--later", type=int, default=100, help="later trials of each pinned task")
    parser.add_argument("--confirming", type=int, nargs="+", default=[0, CONFIRMING])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    airline = Airline(given.data)
    for confirming in given.confirming:
        asyncio.run(measure(airline, given.suites, given.later, confirming, given.seed))


if __name__ == "__main__":
    main()
