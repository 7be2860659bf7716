"""Finds shifts: lasting falls in the level of a task, or of the suite, at some past commit. It runs no trial.

A task's trials are split in two at each commit, and a Bayes factor says how much better two levels explain them than
one. That is a ratio of likelihoods, so it does not depend on why a trial was run: the gate's habit of repeating a task
after a failure adds evidence and no bias. The more tasks there are at about the same level, the more evidence each
needs, which keeps false reports rare in a suite of any size.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

Measure = Literal["passed", "score"]

MOST_COMMITS = 100  # with scores. Older ones are not read.
MOST_READINGS = 200_000  # nor are further commits once there are this many trials, which bounds time and memory

_TASK_ODDS = 1.0  # the Bayes factor that a task needs, for each task in its crowd; see `_crowd`
_SUITE_ODDS = 10.0
_LEAST_ODDS = 40.0  # for a task, however few others there are
_ONE_COMMIT_WORTH = 30.0  # without its worst commit, a fall may lack this factor. One bad hour is not a shift.
_RECOVERY_ODDS = 20.0  # that the newest trials are back at the old level
_RISE_ODDS = 200.0  # that the level rose at an earlier time
_LEAST_TASK_FALL, _LEAST_SUITE_FALL = 0.1, 0.02
_LEAST_Z = 1.5  # a split with a smaller standard score adds next to nothing to the Bayes factor
_RECENT = 8  # half of the prior is on this many of the newest commits. An older fall has had time to gather evidence.
_STEADY, _UNSTEADY, _FALLEN = (24.0, 1.0), (2.0, 1.0), (2.0, 2.5)  # Beta priors of the level before and after a fall
_STEADY_SHARE = 0.7
_NEAR = 0.1  # tasks whose levels are this close belong to one crowd
_LEAST_DISPERSION = 0.05
_OUTSIDE_THE_RANGE = 0.01  # the chance that the fall came before the range that is named, and also that it came after
_TASKS_NAMED = 3  # for a fall of the suite


class PastResult(NamedTuple):
    """One stored trial of a task."""

    commit: int  # a later commit has a higher number
    sample: str  # the same for a trial and for all its replays
    score: float
    passed: bool
    first: bool  # it is the task's first trial, which is run whatever the results


@dataclass(frozen=True, kw_only=True)
class Shift:
    """A fall that still holds at the newest commit. It came after `last_good`, and no later than `first_bad`."""

    task: str | None = None  # None: the suite
    measure: Measure = "passed"
    last_good: int
    first_bad: int
    before: float
    after: float
    trials_before: int
    trials_after: int
    fell_most: tuple[str, ...] = ()  # for the suite, the tasks that did

    @property
    def tasks(self) -> tuple[str, ...]:
        """The task that fell or, for the suite, those that fell most."""
        return (self.task,) if self.task else self.fell_most


class _Tally(NamedTuple):
    """The trials of one commit: the sum of their values, and their number."""

    commit: int
    total: float
    trials: int


class _Series(NamedTuple):
    """One measure of a task or of the suite, commit by commit."""

    tallies: list[_Tally]
    weight: float  # how many passes or failures one value is worth. Scores that vary little say more than these do.


def find_shifts(history: Mapping[str, Sequence[PastResult]]) -> list[Shift]:
    """The suite's shift, if any, and then those of tasks, the largest first. Each task's readings are oldest first."""
    trials = {task: _independent(readings) for task, readings in history.items()}
    by_task: dict[str, Shift] = {}
    of_suite = None
    for measure in ("passed", "score"):
        if measure == "score" and all(one.score == one.passed for own in trials.values() for one in own):
            break
        by_task = _task_shifts(trials, measure) | by_task
        of_suite = of_suite or _suite_shift(trials, measure)
    of_tasks = sorted(by_task.values(), key=lambda shift: (shift.after - shift.before, shift.task))
    return [of_suite, *of_tasks] if of_suite else of_tasks


def _independent(readings: Sequence[PastResult]) -> list[PastResult]:
    """Counts each trial once, at the first commit that has it.

    Where a first trial comes back as a replay, the commits in between were undone for this task, as by a revert. Their
    trials are dropped, since no new ones may ever come to show the recovery.
    """
    if len({one.sample for one in readings}) == len(readings):
        return list(readings)
    kept: dict[tuple[str, float, bool], PastResult] = {}  # new code can turn the same replies into another result
    last_seen: dict[tuple[str, float, bool], int] = {}
    newest = -1  # the newest commit in `kept`
    for one in readings:
        trial = one.sample, one.score, one.passed
        if trial not in kept:
            kept[trial], newest = one, one.commit
        elif one.first and last_seen[trial] < newest:
            undone = range(last_seen[trial] + 1, one.commit)
            kept = {name: other for name, other in kept.items() if other.commit not in undone}
        last_seen[trial] = one.commit
    return list(kept.values())


def _values(readings: Sequence[PastResult], measure: Measure) -> list[float]:
    return [one.score for one in readings] if measure == "score" else [one.passed for one in readings]


def _tallies(readings: Sequence[PastResult], values: Sequence[float]) -> list[_Tally]:
    totals: dict[int, float] = defaultdict(float)
    counts: dict[int, int] = defaultdict(int)
    for one, value in zip(readings, values, strict=True):
        totals[one.commit] += value
        counts[one.commit] += 1
    return [_Tally(commit, totals[commit], counts[commit]) for commit in sorted(totals)]


def _count(tallies: Sequence[_Tally]) -> int:
    return sum([tally.trials for tally in tallies])


def _level(tallies: Sequence[_Tally]) -> float:
    return sum([tally.total for tally in tallies]) / _count(tallies)


def _weight(variance: float, level: float) -> float:
    return 1 / max(variance / (level * (1 - level)), _LEAST_DISPERSION)


def _task_shifts(trials: Mapping[str, Sequence[PastResult]], measure: Measure) -> dict[str, Shift]:
    varying, levels = {}, {}
    for task, readings in trials.items():
        values = _values(readings, measure)
        if values and max(values) - min(values) >= _LEAST_TASK_FALL:
            level = levels[task] = sum(values) / len(values)
            variance = sum([(value - level) ** 2 for value in values]) / len(values)
            varying[task] = _Series(_tallies(readings, values), _weight(variance, level))
    in_order = sorted(levels.values())
    shifts = {}
    for task, series in varying.items():
        odds = max(_LEAST_ODDS, _TASK_ODDS * _crowd(in_order, levels[task]))
        if shift := _lasting_fall(series, odds, _LEAST_TASK_FALL):
            shifts[task] = replace(shift, task=task, measure=measure)
    return shifts


def _crowd(levels: Sequence[float], level: float) -> float:
    """How many tasks there would be if all levels from 0 to 1 were as common as those near this one."""
    return (bisect_right(levels, level + _NEAR) - bisect_left(levels, level - _NEAR)) / (2 * _NEAR)


def _suite_shift(trials: Mapping[str, Sequence[PastResult]], measure: Measure) -> Shift | None:
    """Uses first trials alone, or the tasks that failed would weigh the most. One task's fall is not the suite's."""
    firsts = {task: [one for one in readings if one.first] for task, readings in trials.items()}
    if not (shift := _fall_of_all(firsts, measure)):
        return None
    falls = {}
    for task, readings in trials.items():
        before = _values([one for one in readings if one.commit <= shift.last_good], measure)
        after = _values([one for one in readings if one.commit >= shift.first_bad], measure)
        if before and after and (fall := sum(before) / len(before) - sum(after) / len(after)) > 0:
            falls[task] = fall
    fell_most = sorted(falls, key=falls.__getitem__, reverse=True)[:_TASKS_NAMED]
    if not fell_most or not _fall_of_all({task: own for task, own in firsts.items() if task != fell_most[0]}, measure):
        return None
    return replace(shift, measure=measure, fell_most=tuple(fell_most))


def _fall_of_all(firsts: Mapping[str, Sequence[PastResult]], measure: Measure) -> Shift | None:
    """Each trial is set against its own task's mean, so that adding hard tasks or running only those is no fall."""
    readings: list[PastResult] = []
    deviations: list[float] = []
    total = freedom = 0.0
    for own in firsts.values():
        if len(own) > 1:
            values = _values(own, measure)
            mean = sum(values) / len(values)
            readings += own
            deviations += [value - mean for value in values]
            total += sum(values)
            freedom += len(values) - 1
    squares = sum([deviation * deviation for deviation in deviations])
    if squares < _LEAST_SUITE_FALL**2:
        return None
    level = total / len(readings)
    tallies = _tallies(readings, [level + deviation for deviation in deviations])
    in_range = [tally._replace(total=min(max(tally.total, 0), tally.trials)) for tally in tallies]
    return _lasting_fall(_Series(in_range, _weight(squares / freedom, level)), _SUITE_ODDS, _LEAST_SUITE_FALL)


def _lasting_fall(series: _Series, odds: float, least_fall: float) -> Shift | None:
    tallies, weight = _since_last_rise(series), series.weight
    # A fall that is too weak to name may still be an earlier dip, which would hide a later fall.
    while _odds(splits := _splits(tallies, weight)) >= min(odds, _RECOVERY_ODDS):
        split = max(splits, key=splits.__getitem__)
        before, after = tallies[:split], tallies[split:]
        if recovery := _recovery(after, _level(before), weight):
            tallies = before + after[recovery:]  # it may have fallen again since
            continue
        if _odds(splits) < odds:
            return None
        worst = max(after, key=lambda tally: _level(before) * tally.trials - tally.total)
        without_worst = _odds(_splits([tally for tally in tallies if tally is not worst], weight))
        if len(after) < 2 or without_worst < odds / _ONE_COMMIT_WORTH or _level(before) - _level(after) < least_fall:
            return None
        earliest, latest = _likely_splits(splits)
        return Shift(
            last_good=tallies[earliest - 1].commit,
            first_bad=tallies[latest].commit,
            before=_level(before),
            after=_level(after),
            trials_before=_count(before),
            trials_after=_count(after),
        )
    return None


def _since_last_rise(series: _Series) -> list[_Tally]:
    """Leaves out the time before a task was fixed, which would hide a later fall."""
    mirrored = [_Tally(commit, count - total, count) for commit, total, count in series.tallies]
    splits = _splits(mirrored, series.weight)
    return series.tallies[max(splits, key=splits.__getitem__) :] if _odds(splits) >= _RISE_ODDS else series.tallies


def _splits(tallies: Sequence[_Tally], weight: float) -> dict[int, float]:
    """By the index of the first tally after it, the logarithm of each fall's prior chance times its Bayes factor."""
    total, count = weight * sum([tally.total for tally in tallies]), weight * _count(tallies)
    if not 0 < total < count:
        return {}
    level = total / count
    unchanged = _log_likelihood(total, count, (1.0, 1.0))
    splits = {}
    total_before = count_before = 0.0
    for split, tally in enumerate(tallies[:-1], start=1):
        total_before += weight * tally.total
        count_before += weight * tally.trials
        excess = total_before - level * count_before
        if excess <= 0 or excess**2 < _LEAST_Z**2 * level * (1 - level) * count_before * (1 - count_before / count):
            continue
        steady = math.log(_STEADY_SHARE) + _log_likelihood(total_before, count_before, _STEADY)
        unsteady = math.log(1 - _STEADY_SHARE) + _log_likelihood(total_before, count_before, _UNSTEADY)
        before = max(steady, unsteady) + math.log1p(math.exp(-abs(steady - unsteady)))
        after = _log_likelihood(total - total_before, count - count_before, _FALLEN)
        age = len(tallies) - 1 - split
        prior = _RECENT / ((age + _RECENT) * (age + _RECENT + 1))
        splits[split] = math.log(prior) + before + after - unchanged
    return splits


def _log_likelihood(total: float, count: float, prior: tuple[float, float]) -> float:
    """Of these results, averaged over a Beta prior for their level."""
    a, b = prior
    posterior = math.lgamma(a + total) + math.lgamma(b + count - total) - math.lgamma(a + b + count)
    return posterior - (math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b))


def _odds(splits: Mapping[int, float]) -> float:
    """The Bayes factor for a fall at any commit. Each term is capped, so that it cannot overflow."""
    return sum([math.exp(min(log, 500)) for log in splits.values()])


def _recovery(after: Sequence[_Tally], old_level: float, weight: float) -> int:
    """The index at which these tallies went back to the old level, or 0 if they never did."""
    count = weight * _count(after)
    low = (_level(after) * count + 0.5) / (count + 1)  # neither level is taken to be certain
    high = min(old_level, 0.98)
    if high <= low:
        return 0
    for_high, for_low = math.log(high / low), math.log((1 - high) / (1 - low))
    start, evidence = 0, 0.0
    for index, tally in enumerate(after):
        if evidence <= 0:
            start, evidence = index, 0.0
        evidence += weight * (tally.total * for_high + (tally.trials - tally.total) * for_low)
        if start and evidence >= math.log(_RISE_ODDS * len(after)):
            return start
    return start if evidence >= math.log(_RECOVERY_ODDS) else 0


def _likely_splits(splits: Mapping[int, float]) -> tuple[int, int]:
    """The earliest and the latest split between which the fall most likely came."""
    top = max(splits.values())
    chances = {split: math.exp(log - top) for split, log in splits.items()}
    whole, so_far, likely = sum(chances.values()), 0.0, []
    for split, chance in chances.items():
        if so_far + chance > _OUTSIDE_THE_RANGE * whole and so_far < (1 - _OUTSIDE_THE_RANGE) * whole:
            likely.append(split)
        so_far += chance
    return likely[0], likely[-1]
