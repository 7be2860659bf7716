"""Chooses the answers that `review` puts to a person, and stores the marks that come back.

`agenteval review` shows answers of the last run or diff, without the side or the judge's view. A *mark* is pass or
fail, or 1 to 5, where 3 passes. For a `prefer` pair, whose order is random, it is A, B or tie.

First come the answers that a `human` check awaits. Then comes a random sample of the other tasks that a judge or a
person scores, with one answer each. The same versions give the same sample, so you can stop and go on later. Mark in
the order given, since skipping the hard ones skews it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from agenteval.commands.saved import last_result
from agenteval.core.jsondata import digest
from agenteval.core.results.reports import BASE_SUFFIX, FINISHED, DiffResult, RunResult, Stamp, TaskLabels, TrialResult
from agenteval.versions.store.marks import Mark, Markable, MarkedAnswer, MarkSample
from agenteval.versions.store.reviews import Reviews, add_marks, read_reviews, recovered_marks
from agenteval.versions.store.runs import trace_of, trials_of


@dataclass
class ReviewQueue:
    """The answers of the last result that are to be marked."""

    awaited: list[Markable]  # a `human` check waits for these
    sample: list[Markable]  # in the order of the draw, so that any first part of it is random too
    population: int  # the number of tasks that the sample was drawn from
    lost: int = 0  # drawn answers whose trace is gone
    marked: dict[str, Mark] = field(default_factory=dict)  # the marks that the sample has already, by its items' ids

    @property
    def unmarked(self) -> list[Markable]:
        return [item for item in self.sample if item.id not in self.marked]


class _Drawn(NamedTuple):
    """The trial that was drawn for a task, or the two of a pair."""

    task: TaskLabels
    trials: list[TrialResult]
    version: Stamp | None = None
    criterion: str = ""


def review_queue(project: Path, size: int) -> ReviewQueue:
    result, reviews = last_result(project), read_reviews(project)
    awaited, waiting_tasks = _awaited(project, result, reviews)
    seed = _seed(result)
    drawn = list(_draw(project, result, seed))
    eligible = [one for one in drawn if one.task.id not in waiting_tasks]
    eligible.sort(key=lambda one: digest([seed, "order", one.task.id]))
    # A pass rate can be corrected only from a draw that could have taken any of the judged tasks.
    judged = {task.id for task, trial in trials_of(result) if trial.judge}
    is_even = judged.isdisjoint(waiting_tasks) and not any(one.criterion and one.task.id in judged for one in drawn)

    queue = ReviewQueue(awaited, [], len(eligible))
    known = {_subject(mark): mark for mark in reviews.marks.values()}
    places: Counter[tuple[str, str | None]] = Counter()
    for one in eligible[:size]:
        answers = [_answer(project, trial) for trial in one.trials]
        if not all(answer.turns for answer in answers):
            queue.lost += 1
            continue
        sample = MarkSample(size=min(size, len(eligible)), of=len(eligible))
        if one.version and is_even:
            sample.fingerprint, sample.model = one.version.fingerprint, one.version.model
            if one.trials[0].judge:
                places[sample.fingerprint, sample.model] += 1
                sample.place = places[sample.fingerprint, sample.model]
        item = Markable.of(_own_id(one.task), one.task, answers, one.criterion)
        item.samples = [sample]
        queue.sample.append(item)
        if mark := known.get(_subject(item)) or _mark_for_human(one.trials[0], item, reviews):
            queue.marked[item.id] = mark
    return queue


def _subject(item: Markable) -> str:
    """What a mark is about. An answer that was marked for a `human` question is not asked about again."""
    question = item.question if item.is_pair else ""
    return digest([item.task_id, item.input_hash, question, [answer.digest for answer in item.answers]])


def _mark_for_human(trial: TrialResult, item: Markable, reviews: Reviews) -> Mark | None:
    """The mark that gave a task with no judge its score. To ask about that answer again would serve nothing."""
    if trial.judge or item.is_pair:
        return None
    return next((reviews.marks[one.mark_id] for one in trial.reviews if one.mark_id in reviews.marks), None)


def _own_id(task: TaskLabels) -> str:
    return task.id.removesuffix(BASE_SUFFIX)


def _answer(project: Path, trial: TrialResult) -> MarkedAnswer:
    return MarkedAnswer.of(trace_of(project, trial, for_sharing=True))


def _awaited(project: Path, result: RunResult | DiffResult, reviews: Reviews) -> tuple[list[Markable], set[str]]:
    """The answers that still wait, in an order that hides the side, and the tasks that waited when it was run."""
    items: dict[str, Markable] = {}
    tasks = set()
    needed = None
    if isinstance(result, DiffResult):
        sides = [(task.id, side) for task in result.tasks for side in task.reviews_that_count()]
        needed = {(name, review.key) for name, side in sides for review in side}
    for task, trial in trials_of(result):
        for review in trial.reviews:
            if review.score is not None or (needed is not None and (task.id, review.key) not in needed):
                continue
            tasks.add(task.id)
            if review.mark_id not in items and reviews.score_of(review.mark_id, (task.hash, review.key)) is None:
                item = Markable.of_review(_own_id(task), task, review, trace_of(project, trial, for_sharing=True))
                items[item.id] = item
    return sorted(items.values(), key=lambda item: (item.task_id, item.id)), tasks


def _seed(result: RunResult | DiffResult) -> str:
    """It rests only on the versions, so the draw is the same after a pause, and after they are run again."""
    versions = [result] if isinstance(result, RunResult) else [result.base, result.head]
    return digest([[version.fingerprint, version.model] for version in versions])


def _first_trials(runs: Sequence[TrialResult]) -> list[TrialResult]:
    """Further trials are run because of how the first went, so only the first are a fair sample."""
    return [run for run in runs if run.key.isdigit() and run.outcome in FINISHED]


def _to_mark(runs: Sequence[TrialResult]) -> list[TrialResult]:
    return [run for run in _first_trials(runs) if run.judge or run.reviews]


def _draw(project: Path, result: RunResult | DiffResult, seed: str) -> Iterator[_Drawn]:
    """One answer, or one pair, for each task that a judge or a person scores."""

    def pick(task: TaskLabels, what: str, count: int) -> int:
        return int(digest([seed, what, task.id]), 16) % count

    if isinstance(result, RunResult):
        for scored in result.tasks:
            if trials := _to_mark(scored.runs):
                yield _Drawn(scored, [trials[pick(scored, "trial", len(trials))]], result)
        return

    criteria = {one.task: one.criterion for one in result.preference.tasks} if result.preference else {}
    # Base may have been run only where head did badly. To draw from it then would skew the sample of both sides.
    both_sides = all(_to_mark(task.base.runs) for task in result.tasks if _to_mark(task.head.runs))
    for task in result.tasks:
        if criteria.get(task.id) and (pairs := _differing_pairs(project, task.base.runs, task.head.runs)):
            yield _Drawn(task, pairs[pick(task, "trial", len(pairs))], criterion=criteria[task.id])
        elif _to_mark(task.head.runs):
            from_base = both_sides and pick(task, "side", 2)
            version, trials = (result.base, task.base.runs) if from_base else (result.head, task.head.runs)
            trials = _to_mark(trials)
            yield _Drawn(task, [trials[pick(task, "trial", len(trials))]], version)


def _differing_pairs(project: Path, base: list[TrialResult], head: list[TrialResult]) -> list[list[TrialResult]]:
    """Equal answers are a tie that no judge is asked about, so no person is either."""
    # Where base is a baseline, its only trials with a trace are those that were run for `prefer`.
    with_trace = [run for run in base if run.trace and run.outcome in FINISHED]
    pairs = zip(_first_trials(with_trace) or with_trace, _first_trials(head), strict=False)
    return [[one, other] for one, other in pairs if _answer(project, one).digest != _answer(project, other).digest]


def store_marks(project: Path, marks: Sequence[Mark]) -> None:
    """Stores them. A mark that takes another's place keeps the samples that drew the answer before."""
    stored = read_reviews(project).marks
    changed = []
    for mark in marks:
        before = stored.get(mark.id)
        if before:
            mark = mark.model_copy(update={"samples": _joined(before.samples, mark.samples)})
        if not before or (before.mark, before.comment, before.samples) != (mark.mark, mark.comment, mark.samples):
            changed.append(mark)
    add_marks(project, changed)


def _joined(samples: Sequence[MarkSample], more: Sequence[MarkSample]) -> list[MarkSample]:
    by_version = {(sample.fingerprint, sample.model): sample for sample in (*samples, *more)}
    return list(by_version.values())


def count_earlier_marks(project: Path, queue: ReviewQueue) -> None:
    """Notes on marks from before that this sample drew their answers too, or it would hold only the changed answers.

    It stops at the first answer with no mark, so that the marked part of an unfinished sample is still random.
    """
    stored = read_reviews(project).marks
    drawn_again = []
    for item in queue.sample:
        mark = stored.get(item.id) or queue.marked.get(item.id)
        if mark is None:
            break
        if _subject(mark) == _subject(item):
            drawn_again.append(mark.model_copy(update={"samples": item.samples}))
    store_marks(project, drawn_again)


def keep_recovered_marks(project: Path) -> int:
    """Stores the earlier releases' reviews as marks, where a recent result has the answer. Returns their number."""
    marks = recovered_marks(project, read_reviews(project))
    add_marks(project, marks)
    return len(marks)
