"""Tells whether the provider answers well, by running tasks that usually pass. An outage fails all such controls.

Where base cannot be run, no trial of base is there to meet an outage too. A drop is then head's own only if it shows
between two moments at which the controls do as well as stored. Where base can be run, controls cut short the wait for
the end of a burst.
"""

from collections.abc import Container, Sequence

from agenteval.stats.gate.bayes_factors import steadiness
from agenteval.stats.gate.evidence import BASE, HEAD, LONGEST_BURST, Pair, TaskEvidence, all_poor, passes, run_spread
from agenteval.stats.gate.interface import ScoredTrial

CONTROL_SERIES = "control"
MAX_CONTROLS = 3  # tasks
BATCH_SIZES = (6, 12, 18)  # in trials; after a real drop across the suite, even the controls may seldom pass
MIN_GOOD_TRIALS = 2
BURST_SERIES = "burst"
PROBE_SIZES = (3, 6, LONGEST_BURST - 9)  # in trials; together they outlast a burst
MIN_GOOD_CONTROLS = 2  # one may have checks so weak that a bad answer passes


class Controls:
    """The tasks that can show that the provider answers well, and whether they ever failed to."""

    def __init__(self, tasks: Sequence[TaskEvidence], pass_on_any_answer: Container[str]) -> None:
        self.outage_possible = False
        self._tasks = tasks
        self._pass_on_any_answer = pass_on_any_answer

    async def do_well(self) -> bool:
        """Run new trials of the controls, and say whether they do as well as base's stored trials."""
        chosen = self._choose()
        seen = {task: len(task.head) for task in chosen}
        for size in BATCH_SIZES:
            await run_spread([task for task in chosen if task.usable], HEAD, size, CONTROL_SERIES)
            if sum(_count_good(task, task.head[seen[task] :]) for task in chosen) >= MIN_GOOD_TRIALS:
                return True
        self.outage_possible = True
        return False

    def _choose(self) -> list[TaskEvidence]:
        """The tasks that head has done best on, among those that an outage would fail."""
        able = _able_to_show_outage(self._tasks, self._pass_on_any_answer)
        shown_good = [task for task in able if _count_good(task, task.head)]
        candidates = shown_good or [task for task in able if passes(task.base)]

        def record(task: TaskEvidence) -> tuple[float, float]:
            return _count_good(task, task.head) / len(task.head), steadiness(task.base)

        return sorted(candidates, key=record, reverse=True)[:MAX_CONTROLS]


async def outlast_burst(
    doubted: Sequence[TaskEvidence], tasks: Sequence[TaskEvidence], pass_on_any_answer: Container[str]
) -> None:
    """Run base until controls do well, or until any burst would be over. With no control, run the doubted tasks."""
    able = [task for task in _able_to_show_outage(tasks, pass_on_any_answer) if not all_poor(task.known + task.head)]
    controls = sorted(able, key=lambda task: steadiness(task.known + task.head), reverse=True)[:MAX_CONTROLS]
    seen = {task: len(task.base) for task in controls}
    for size in PROBE_SIZES:
        await run_spread(controls or doubted, BASE, size, BURST_SERIES)
        good = [task for task in controls if not task.copies and not all_poor(task.base[seen[task] :])]
        if good and len(good) >= min(MIN_GOOD_CONTROLS, len(controls)):
            return


def _able_to_show_outage(tasks: Sequence[TaskEvidence], pass_on_any_answer: Container[str]) -> list[TaskEvidence]:
    """The tasks that an outage would fail."""
    able = [task for task in tasks if task.usable and not task.copies and task.task_id not in pass_on_any_answer]
    # Where the agent is seen to call a model, a task that passes without one says nothing about the provider.
    if any(task.called_a_model for task in tasks):
        return [task for task in able if task.called_a_model]
    return able


def _count_good(task: TaskEvidence, trials: Sequence[ScoredTrial]) -> int:
    """How many of these trials passed, with a score that is not below all of base's."""
    return sum(
        trial.passed and any(Pair(stored, trial).drop(task.min_delta) <= 0 for stored in task.base) for trial in trials
    )
