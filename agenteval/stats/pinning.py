"""Finds what an agent does in every trial of a task, and confirms it on new trials, for `agenteval pin`.

The first trials choose what they all share. That must then hold, whole, in a run of new trials. A new trial that
breaks any part has helped to choose, so the part is dropped and the run starts again. A task whose checks pass a share
p of its trials gets through a run of n with the chance p to the power of n.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

CHOOSING = 3
"""Trials that choose; `--trials` raises it"""
CONFIRMING = 20
"""New trials in a row that confirm"""
MOST_NEW_TRIALS = 100
"""New trials of one task, at most"""


class Fact(NamedTuple):
    """One thing that was true of a trial."""

    kind: Literal["called", "call_count", "not_called", "no_call", "argument", "json_key", "json_type", "state"]
    path: tuple[str, ...] = ()  # the tool's name, or the keys that lead to the value
    value: str = ""  # as JSON


class Call(NamedTuple):
    """A call of a tool that had at least these arguments."""

    tool: str
    arguments: frozenset[Fact]


@dataclass(frozen=True)
class Conduct:
    """What the agent did in one trial, or in each of several. Two of its `calls` are never the same call."""

    facts: frozenset[Fact] = frozenset()
    calls: tuple[Call, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.facts or self.calls)

    def shared_with(self, other: "Conduct") -> "Conduct":
        """What both did. Calls are paired one to one, those that lose the fewest arguments first."""
        pairs = []
        for index, call in enumerate(self.calls):
            for other_index, made in enumerate(other.calls):
                if made.tool == call.tool and (common := call.arguments & made.arguments):
                    pairs.append((len(call.arguments) - len(common), -len(common), index, other_index))
        kept: dict[int, Call] = {}
        taken = set()
        for *_, index, other_index in sorted(pairs):
            if index not in kept and other_index not in taken:
                taken.add(other_index)
                call = self.calls[index]
                kept[index] = Call(call.tool, call.arguments & other.calls[other_index].arguments)
        return Conduct(self.facts & other.facts, _distinct([kept[index] for index in sorted(kept)]))


def _distinct(calls: Sequence[Call]) -> tuple[Call, ...]:
    """The calls that say more than any other does, so that no task comes to require a retry."""
    unique = list(dict.fromkeys(calls))
    return tuple(
        call
        for call in unique
        if not any(call.tool == other.tool and call.arguments < other.arguments for other in unique)
    )


@dataclass
class SteadySearch:
    """How far one task has come."""

    choosing: int
    confirming: int
    steady: Conduct = Conduct()
    trials: int = 0
    held: int = 0  # the new trials since `steady` last changed
    had_failure: bool = False

    @property
    def confirmed(self) -> bool:
        return bool(self.steady) and self.held >= self.confirming and not self.had_failure

    @property
    def wanted(self) -> range:
        """The numbers of the trials to run next. It is empty once the search has ended."""
        if not self.trials:
            return range(self.choosing)
        end = self.trials + self.confirming - self.held
        if self.had_failure or not self.steady or end > self.choosing + MOST_NEW_TRIALS:
            return range(0)
        return range(self.trials, end)

    def add(self, trial: Conduct | None) -> None:
        """None stands for a trial that shows nothing, such as a crash. Leaving it out would hide a way to fail."""
        self.trials += 1
        if trial is None:
            self.had_failure = True
            return
        shared = trial.shared_with(trial) if self.trials == 1 else self.steady.shared_with(trial)
        is_new = self.trials > self.choosing
        self.held = self.held + 1 if is_new and shared == self.steady else 0
        self.steady = shared


SampleConduct = Callable[[Mapping[str, range]], Iterable[tuple[str, Conduct | None]]]


def find_steady(
    choosing: Mapping[str, int], run: SampleConduct, confirming: int = CONFIRMING
) -> dict[str, SteadySearch]:
    """Searches all tasks side by side. `choosing` has the number of each one's first trials.

    `run` is given the numbers of the trials that each task needs, and yields them in that order, each with its task.
    """
    searches = {task: SteadySearch(count, confirming) for task, count in choosing.items()}
    while wanted := {task: search.wanted for task, search in searches.items() if search.wanted}:
        for task, trial in run(wanted):
            searches[task].add(trial)
    return searches
