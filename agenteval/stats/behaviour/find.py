"""Finds what changed: first in the trials at hand, then by new trials of the features that look changed in a few tasks.

`gate.alpha` is split between three tests, so it bounds the chance of listing anything for an unchanged agent.

1. Each feature gets an exact permutation test, paired by task, with Tarone's correction for the number of features.
2. A few changes that this does not prove become suspects, and are tested on new trials of the tasks where they moved.
   That finds a steady change in a few inputs. An agent that varies a lot often has suspects, and so costs more trials.
3. If nothing is listed yet, tasks whose answers or tool calls differ are run again. Where each side repeats itself,
   further trials test `answer`, `call_count` and `call_arguments`. That finds "5 days" turned into "50 days" in a
   single input.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agenteval.core.behaviour import Feature
from agenteval.core.behaviour.features import CallsTool, PassesArgument, Quantity, SaysPhrase
from agenteval.core.behaviour.phrases import widened
from agenteval.stats.behaviour.candidates import (
    FeatureCounts,
    MoreTrials,
    Pairs,
    counted,
    named_candidates,
    phrase_candidates,
)
from agenteval.stats.behaviour.changes import (
    CLEAR_RATIO,
    LEAST_RATIO,
    STEADY,
    FeatureChange,
    described,
    shifts,
    task_values,
    worth_a_line,
)
from agenteval.stats.behaviour.exact import HitCounts, least_p, level_of_each, p_value, trials_to_confirm
from agenteval.stats.behaviour.steady import steady_changes
from agenteval.stats.behaviour.stories import in_place_of, stories

# The shares of alpha. Arguments and phrases are many, so each has its own, and cannot drown the rest.
MAIN_SHARE, ARGUMENT_SHARE, PHRASE_SHARE, NEW_TRIALS_SHARE, REPEATED_SHARE = 0.5, 0.1, 0.1, 0.2, 0.1
SUSPECT_P = 0.05  # at which one of the main features is worth new trials
FALSE_SUSPECTS = 0.1  # the most that the chance may be of a needless suspect among the arguments, or among the phrases
LOPSIDED = 3  # tasks
MOST_SUSPECTS = 3
"""Suspects that get new trials"""
FEWEST_SUSPECT_TASKS, MOST_SUSPECT_TASKS = 2, 20
MOST_NEW_TRIALS = 5
"""New trials of a suspect's task, on each side"""
MOST_MEASURED = 20  # phrases, or arguments, in each direction


class _Lead(NamedTuple):
    """A feature that moved in one direction."""

    feature: Feature
    rose: bool
    significant: bool  # otherwise it is only a suspect


def find_changes(pairs: Pairs, alpha: float, more_trials: MoreTrials | None = None) -> list[FeatureChange]:
    """At most five changes, the most telling first.

    Trials must have finished, and be separate samples: a copy of another from a cache is no evidence.
    Without `more_trials`, only what `pairs` already proves is listed.
    """
    pairs = {task: sides for task, sides in pairs.items() if all(sides)}
    found, suspects = [], []
    for feature, rose, significant in _leads(pairs, alpha):
        values = task_values(feature, pairs)
        large = worth_a_line(feature, rose, values)
        if significant and large:
            found.append(described(feature, rose, values, len(pairs)))
        elif more_trials and (large or not isinstance(feature, SaysPhrase)):
            least = 1 if isinstance(feature, Quantity) else STEADY
            tasks = [task for task, shift in shifts(feature, rose, values).items() if shift >= least]
            if len(tasks) >= FEWEST_SUSPECT_TASKS:
                suspects.append(described(feature, rose, values, len(pairs), tasks))
    if more_trials and suspects:
        found += _confirmed(_worth_new_trials(suspects, found), pairs, alpha * NEW_TRIALS_SHARE, more_trials)
    if more_trials and not found:
        return steady_changes(pairs, alpha * REPEATED_SHARE, more_trials)
    return stories(found)


def _leads(pairs: Pairs, alpha: float) -> Iterator[_Lead]:
    main: list[FeatureCounts] = []
    arguments: list[FeatureCounts] = []
    for candidate in named_candidates(pairs):
        (arguments if isinstance(candidate.feature, PassesArgument) else main).append(candidate)
    leads = _tested(main, alpha * MAIN_SHARE, suspect_level=SUSPECT_P)
    yield from leads
    yield from _lopsided(main, pairs, {(lead.feature, lead.rose) for lead in leads})
    yield from _strongest(_tested(arguments, alpha * ARGUMENT_SHARE))
    for lead in _strongest(_tested(list(phrase_candidates(pairs)), alpha * PHRASE_SHARE)):
        assert isinstance(lead.feature, SaysPhrase)
        texts = [trial.wording for sides in pairs.values() for trial in sides[lead.rose]]
        yield lead._replace(feature=SaysPhrase(widened(lead.feature.text, texts)))


def _tests_of(candidate: FeatureCounts) -> Iterator[tuple[Feature, bool, list[HitCounts]]]:
    """Each direction is tested on all tasks, and on those that could have gone from never to always, or back.

    The second test finds a steady change in a few tasks, which the wobble of the others would hide in the first.
    Its tasks are chosen by their total of hits, which does not say which side has them.
    """
    counts = list(candidate.tasks.values())
    for rose in (True, False):
        yield candidate.feature, rose, counts
        if not isinstance(candidate.feature, Quantity | SaysPhrase):
            split = [one for one in counts if one.could_be_steady(rose)]
            if 0 < len(split) < len(counts):
                yield candidate.feature, rose, split


def _tested(candidates: Sequence[FeatureCounts], alpha: float, suspect_level: float | None = None) -> list[_Lead]:
    """The significant features and the suspects, the surest first."""
    tests = [test for candidate in candidates for test in _tests_of(candidate)]
    least = [least_p(counts, rose) for _, rose, counts in tests]
    level = level_of_each(alpha, least)
    loosest = max(level, suspect_level or level_of_each(FALSE_SUSPECTS, least))
    passed: dict[tuple[Feature, bool], float] = {}
    for (feature, rose, counts), best in zip(tests, least, strict=True):
        p = p_value(counts, rose) if best <= loosest else 1
        if p <= passed.get((feature, rose), loosest):
            passed[feature, rose] = p
    return [_Lead(*key, significant=passed[key] <= level) for key in sorted(passed, key=passed.__getitem__)]


def _strongest(leads: Sequence[_Lead]) -> list[_Lead]:
    rises, falls = [lead for lead in leads if lead.rose], [lead for lead in leads if not lead.rose]
    return rises[:MOST_MEASURED] + falls[:MOST_MEASURED]


def _lopsided(candidates: Sequence[FeatureCounts], pairs: Pairs, known: set[tuple[Feature, bool]]) -> Iterator[_Lead]:
    """Suspects that moved all the way in a few tasks, and hardly ever the other way, however the rest wobble.

    A tool matters most, so it need only have moved one way in a few more tasks than the other way. An amount
    is also a suspect where nearly all tasks that moved by `LEAST_RATIO` moved one way, since few may have doubled.
    """
    for feature, counts in candidates:
        moved = shifts(feature, True, task_values(feature, {task: pairs[task] for task in counts}))
        clear = Counter(shift > 0 for shift in moved.values() if abs(shift) >= 1)
        least = math.log(LEAST_RATIO, CLEAR_RATIO) if isinstance(feature, Quantity) else 1
        noticeable = Counter(shift > 0 for shift in moved.values() if abs(shift) >= least)
        for rose in (True, False):
            one_sided = any(count[rose] >= LOPSIDED * (1 + count[not rose]) for count in (clear, noticeable))
            ahead = isinstance(feature, CallsTool) and clear[rose] > LOPSIDED + clear[not rose]
            if (one_sided or ahead) and (feature, rose) not in known:
                yield _Lead(feature, rose, significant=False)


def _worth_new_trials(suspects: list[FeatureChange], found: list[FeatureChange]) -> list[FeatureChange]:
    """The suspects that would get a line, and with each those of its story, which may complete its sentence."""
    proven = {(change.feature, change.rose) for change in found}
    lines = stories(found + suspects)
    chosen = [line for line in lines if (line.feature, line.rose) not in proven][:MOST_SUSPECTS]
    for line in [*chosen, *found]:
        partners = (other for other in suspects if line.rose and not other.rose and in_place_of(line, other))
        chosen += list(partners)[:1]
    return chosen


def _trials_needed(tasks: int, level: float) -> int:
    """Enough that a steady change is confirmed with room to spare."""
    return min(max(2, trials_to_confirm(tasks, level / 20)), MOST_NEW_TRIALS)


def _confirmed(
    suspects: Sequence[FeatureChange], pairs: Pairs, alpha: float, more_trials: MoreTrials
) -> Iterator[FeatureChange]:
    """The first trials chose the suspects and their tasks, so only new trials are tested."""
    if not suspects:
        return
    level = alpha / len(suspects)
    wanted: dict[str, int] = {}
    for suspect in suspects:
        tasks = list(suspect.tasks)[:MOST_SUSPECT_TASKS]
        for task in tasks:
            wanted[task] = max(wanted.get(task, 0), _trials_needed(len(tasks), level))
    new = more_trials(wanted)
    together = dict(pairs)
    for task, (base, head) in new.items():
        together[task] = ([*pairs[task][0], *base], [*pairs[task][1], *head])

    for suspect in suspects:
        feature, rose = suspect.feature, suspect.rose
        retried = {task: new[task] for task in suspect.tasks if task in new}
        if p_value(list(counted(feature, retried, retried).tasks.values()), rose) > level:
            continue
        again = shifts(feature, rose, task_values(feature, retried))
        steady = [task for task, shift in again.items() if shift >= STEADY]
        if len(steady) == len(again):  # the tasks that were tried again then speak for the others
            steady = list(suspect.tasks)
        if steady:
            yield described(feature, rose, task_values(feature, together), len(pairs), steady)
