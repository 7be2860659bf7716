"""Finds changed answers and tool calls, where the agent gives the same ones every time.

No feature tells "5 days" from "50 days", or one credit from two in a single input. But if base repeats one thing for an
input and head repeats another, that is a change. An agent that varies fails the first repeat, and costs no more trials.
"""

from collections.abc import Hashable
from dataclasses import replace
from itertools import chain, zip_longest

from agenteval.core.behaviour.features import ANSWER, CALL_ARGUMENTS, CALL_COUNT, DiffersFromBase, Repeatable
from agenteval.stats.behaviour.candidates import MoreTrials, Pairs, counted
from agenteval.stats.behaviour.changes import FeatureChange, described, task_values
from agenteval.stats.behaviour.exact import p_value, trials_to_confirm

MOST_REPEATED = 8
"""Tasks that are run again to see whether they repeat themselves"""


def steady_changes(pairs: Pairs, alpha: float, more_trials: MoreTrials) -> list[FeatureChange]:
    """One new pair picks the tasks and the parts that repeat themselves. Only the pairs after that are tested."""
    differing = {part: _differing(part, pairs) for part in (CALL_COUNT, CALL_ARGUMENTS, ANSWER)}
    # Another number of calls always brings other arguments.
    recounted = set(differing[CALL_COUNT])
    differing[CALL_ARGUMENTS] = [task for task in differing[CALL_ARGUMENTS] if task not in recounted]
    # The parts take turns, so that one which varies in many tasks cannot crowd out the others.
    in_turn = dict.fromkeys(chain.from_iterable(zip_longest(*differing.values())))
    tried = [task for task in in_turn if task is not None][:MOST_REPEATED]
    if not tried:
        return []
    repeats = more_trials(dict.fromkeys(tried, 1))
    repeated = {}
    for part, tasks in differing.items():
        if again := [task for task in tried if task in tasks and _is_steady(part, task, pairs, repeats)]:
            repeated[part] = again
    if not repeated:
        return []

    level = alpha / len(repeated)
    wanted: dict[str, int] = {}
    for tasks in repeated.values():
        for task in tasks:
            wanted[task] = max(wanted.get(task, 0), trials_to_confirm(len(tasks), level))
    new = more_trials(wanted)
    changes = []
    for part, tasks in repeated.items():
        feature = DiffersFromBase(part, frozenset((base[0].asked, part.of(base[0])) for base, _ in pairs.values()))
        steady = [task for task in tasks if _is_steady(part, task, pairs, new)]
        counts = counted(feature, new, [task for task in tasks if task in new])
        if not steady or p_value(list(counts.tasks.values()), True) > level:
            continue
        if len(steady) == len(tried):  # the tasks that were tried again then speak for the others
            steady = differing[part]
        change = described(feature, True, task_values(feature, pairs), len(pairs), steady)
        figures = f"in {len(change.tasks):,} of {len(pairs):,} inputs, the same way every time"
        changes.append(replace(change, figures=figures))
    return changes


def _differing(part: Repeatable, pairs: Pairs) -> list[str]:
    """The tasks whose sides differ in this part. Those with short answers, the likeliest to be repeated, are first."""
    steady = [task for task in pairs if _is_steady(part, task, pairs)]
    tasks = [task for task in steady if _given(part, task, pairs, 0) != _given(part, task, pairs, 1)]
    return sorted(tasks, key=lambda task: sum(side[0].length for side in pairs[task]))


def _given(part: Repeatable, task: str, pairs: Pairs, side: int) -> set[Hashable]:
    return set(map(part.of, pairs[task][side]))


def _is_steady(part: Repeatable, task: str, *batches: Pairs) -> bool:
    """Whether each side kept this part the same in all these batches of trials."""
    if not all(task in batch and all(batch[task]) for batch in batches):
        return False
    return all(len(set().union(*(_given(part, task, batch, side) for batch in batches))) == 1 for side in (0, 1))
