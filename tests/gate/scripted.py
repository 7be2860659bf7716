"""A sampler whose every trial is spelled out by a function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from agenteval.gate import Decision, Draw, Question, Sample, decide

PASS = Sample(1.0, True)
FAIL = Sample(0.0, False)
ERROR = Sample(None, False)


@dataclass
class Scripted:
    script: Callable[[Draw], Sample]
    earlier: Mapping[str, Sequence[Sample]] = field(default_factory=dict)
    stored: int | None = None
    batches: list[list[Draw]] = field(default_factory=list)

    @property
    def draws(self) -> list[Draw]:
        return [draw for batch in self.batches for draw in batch]

    def decide(self, task_ids: Sequence[str], trials: int = 1, **settings: Any) -> Decision:
        return decide(Question(least_trials=dict.fromkeys(task_ids, trials), **settings), self)

    def draw(self, draws: Sequence[Draw]) -> list[Sample]:
        self.batches.append(list(draws))
        return [self.script(draw) for draw in draws]

    def history(self, task_id: str) -> Sequence[Sample]:
        return self.earlier.get(task_id, ())

    def stored_only(self, task_id: str) -> int | None:
        return self.stored


def fixed(**tasks: tuple[Sample, Sample]) -> Callable[[Draw], Sample]:
    """Each named task always gives its (base, head) samples. Any other always passes."""
    return lambda draw: tasks.get(draw.task_id, (PASS, PASS))[draw.side == "head"]


def ids(count: int) -> list[str]:
    return [f"t{number}" for number in range(count)]


def statuses(decision: Decision) -> dict[str, str]:
    """Of the tasks that are not unchanged."""
    return {task_id: task.status for task_id, task in decision.tasks.items() if task.status != "unchanged"}
