"""Gives each metric its change and its status.

A metric blocks once it has passed three steps, even where every task still passes. Each of the last two keeps to the
metrics' half of `gate.alpha`: one for two agents that are equally good on different rows, the other for a noisy agent.

1. It fell by more than `gate.min_delta`, or its own `max_drop`, in each task's first trials.
2. On a sheet, an exact paired test shows that the fall is more than some rows breaking while others are fixed. It is
   corrected for the number of metrics by Tarone's method, and takes at least six rows that fell. This step is skipped
   for a fall past a `max_drop`, for a lost class, and for a value that rose on no row.
3. The fall repeats in at least two batches of new trials, on both sides. Where base cannot be run, head must rank below
   the stored values twice. If too little is stored to show that, the diff is `incomplete`. `compare` and
   `gate.method: delta` skip this step.

Once a class's recall is confirmed, its precision is tested only if it stands out without the rows that the class lost.

Classes and slices of hand-written tasks block only with a `max_drop`, since each such task blocks by itself. A slice is
left out where base did not run all its hand-written tasks. If head stops giving a value, the diff is `incomplete`.

The commit trailer `Agenteval-Accept: recall[fraud]` accepts one metric. For a class's recall, that covers what its rows
do to other metrics, and the rows themselves unless they are `critical` or check more than the class. An accepted task's
fall counts in no metric.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from agenteval.core.metrics import MeasuredTask, Measurement, ScoredTasks, confusion_of, measure
from agenteval.core.results.metrics import MetricChange
from agenteval.stats.gate.evidence import ROUNDING
from agenteval.stats.metrics.confirm import FallStatus, LowerMetric, confirm, confirm_against_stored
from agenteval.stats.metrics.exact import corrected_level, sign_flip_p
from agenteval.stats.metrics.interface import MetricDecision, MetricQuestion, PairedTask
from agenteval.stats.metrics.lost_classes import lost_classes
from agenteval.stats.metrics.paired import PairedMetric, paired_metrics, shares_given

MAX_CONFIRMED = 10  # metrics; once the diff blocks on so many, the rest stay `lower`
WORTH_CONFIRMING = 0.25  # where some tasks rose, a fall that is likelier than this by chance gets no new pairs
MOST_CARRIERS = 5


def judge_metrics(question: MetricQuestion) -> MetricDecision:
    """Judges head against base. The same trials give the same requests and the same decision."""
    before = [(labels, [pair.base for pair in pairs]) for labels, pairs in question.tasks]
    after = [(labels, [pair.head for pair in pairs]) for labels, pairs in question.tasks]
    base, head = _measure(before, after, question), _measure(after, before, question)
    metrics = paired_metrics(question.tasks, {name: one for name, one in base.items() if name in head})
    paired = {metric.name: metric for metric in metrics}
    changes = {name: _change(name, base.get(name), head.get(name), paired.get(name)) for name in head | base}
    decision = MetricDecision(list(changes.values()), confusion_of(before), confusion_of(after), question=question)
    for name, taken_for in _taken_for(question.tasks).items():
        changes[f"recall[{name}]"].taken_for = dict(taken_for.most_common())
    judge = _Judge(question, metrics)

    suspects = []
    for whole in metrics:
        change, metric = changes[whole.name], judge.unaccepted[whole.name]
        decision.accepted_fall[whole.name] = accepted = whole.fall - metric.fall
        fall, max_drop = -(change.delta or 0), judge.max_drop(whole) + ROUNDING
        if fall > max_drop and whole.fallen and not (metric.fallen and fall - accepted > max_drop):
            change.status = "accepted"
        elif fall - accepted > max_drop and judge.stands_out(metric):
            suspects.append(LowerMetric(metric, judge.max_drop(metric), judge.shown_on_rows(metric)))
        elif -fall > question.min_delta + ROUNDING and judge.rose(whole):
            change.status = "improved"
        if fall > 0:
            change.carried_by = (metric.fallen or whole.fallen)[:MOST_CARRIERS]

    decision.not_cleared = [suspect.metric.name for suspect in suspects]
    for suspect, outcome in judge.confirm(suspects):
        if outcome == "confirmed":
            changes[suspect.metric.name].status = "regressed"
        elif outcome == "undecided":
            decision.undecided.append(suspect.metric.name)
        else:
            decision.not_cleared.remove(suspect.metric.name)

    shares = (share.without(question.accepted_tasks) for share in shares_given(question.tasks, base))
    lost = [
        LowerMetric(share, judge.max_drop(share), shown_on_rows=False)
        for share in shares
        if share.name not in question.accepted_metrics and share.fall > judge.max_drop(share) + ROUNDING
    ]
    decision.missing = {
        one.metric.name: one.metric.fallen for one, outcome in judge.confirm(lost) if outcome != "cleared"
    }
    return decision


def still_in_doubt(decision: MetricDecision, tasks: Iterable[str], metrics: Iterable[str]) -> list[str]:
    """The metrics that could still block if a commit accepted these tasks and metrics too. It runs no trial."""
    question = decision.question
    if question is None or not decision.not_cleared:
        return []
    question = replace(
        question,
        accepted_tasks=question.accepted_tasks.union(tasks),
        accepted_metrics=question.accepted_metrics.union(metrics),
        new_pairs=(lambda wanted: [None] * len(wanted)) if question.new_pairs else None,
    )
    left = set(judge_metrics(question).not_cleared).intersection(decision.not_cleared)
    return sorted(left, key=lambda name: (not name.startswith("recall["), name))


class _Judge:
    """The tests of one diff's metrics, which share its alpha."""

    def __init__(self, question: MetricQuestion, metrics: Sequence[PairedMetric]) -> None:
        self._question = question
        self._rows = {task.labels.id for task in question.tasks if task.labels.sheet}
        self.unaccepted = _without_accepted(question, metrics)
        self._never_traded = lost_classes(metrics).union(question.max_drop)
        tests = {metric.test for metric in self.unaccepted.values() if self._can_block(metric)}
        self._level = corrected_level(question.alpha, map(len, tests))

    def max_drop(self, metric: PairedMetric) -> float:
        return self._question.max_drop.get(metric.name, self._question.min_delta)

    def _has_rows(self, metric: PairedMetric) -> bool:
        return not self._rows.isdisjoint(metric.sides)

    def _can_block(self, metric: PairedMetric) -> bool:
        """The gate judges hand-written tasks that fail, and the whole suite's pass rate. Neither is tested twice."""
        if metric.name in self._question.max_drop or not _follows_passing(metric):
            return True
        is_whole_suite = metric.size == len(self._question.tasks) and not self._question.unpaired
        return self._has_rows(metric) and not (metric.source == "slice" and is_whole_suite)

    def rows_trade(self, metric: PairedMetric) -> bool:
        """Whether the metric's rows are a sample, in which some may be lost if others are won.

        A row that fails is judged by the gate as well. A value can fall while its row passes, so if no row's value
        rose, the rows count as hand-written tasks do, however few they are.
        """
        if metric.source != "value":
            return self._has_rows(metric)
        return any(fall < 0 and task in self._rows for task, fall in metric.falls.items())

    def shown_on_rows(self, metric: PairedMetric) -> bool:
        """Whether the exact test tells its fall from rows that trade places."""
        return self.rows_trade(metric) and sign_flip_p(list(metric.falls.values())) <= self._level

    def stands_out(self, metric: PairedMetric) -> bool:
        """Whether the first trials are reason enough to confirm its fall."""
        if not (metric.fallen and self._can_block(metric)):
            return False
        if metric.name in self._never_traded:
            return True
        if self.rows_trade(metric):
            return self.shown_on_rows(metric)
        falls = list(metric.falls.values())
        return self._question.new_pairs is None or min(falls) > 0 or sign_flip_p(falls) <= WORTH_CONFIRMING

    def rose(self, metric: PairedMetric) -> bool:
        if self._question.new_pairs is None and not self._has_rows(metric):
            return True
        return sign_flip_p([-fall for fall in metric.falls.values()]) <= self._level

    def confirm(self, suspects: Sequence[LowerMetric]) -> Iterable[tuple[LowerMetric, FallStatus]]:
        question = self._question
        confirmed: dict[str, PairedMetric] = {}
        # Two values that moved alike in the first trials may still differ in new ones.
        tests = {one.metric.test if _follows_passing(one.metric) else one.metric.name for one in suspects}
        # A class's recall comes first, since it is the metric that says which tasks to look at.
        for suspect in sorted(suspects, key=lambda one: (not one.metric.name.startswith("recall["), -one.metric.fall)):
            explained = not suspect.shown_on_rows and question.regressed_tasks.issuperset(suspect.metric.fallen)
            if self._only_follows_recall(suspect.metric, confirmed):
                continue
            if question.new_pairs is None:
                confirmed[suspect.metric.name] = suspect.metric
                yield suspect, "confirmed"
            elif question.confirm_all or (len(confirmed) < MAX_CONFIRMED and not explained):
                if question.base_is_stored:  # the stored trials that made it a suspect are its evidence too
                    outcome = confirm_against_stored(suspect, question.new_pairs, self._level_against_stored)
                else:
                    outcome = confirm(suspect, question.new_pairs, question.alpha / len(tests))
                if outcome == "confirmed":
                    confirmed[suspect.metric.name] = suspect.metric
                yield suspect, outcome

    def _only_follows_recall(self, metric: PairedMetric, confirmed: Mapping[str, PairedMetric]) -> bool:
        """Whether it is a class's precision that stands out only through the rows of the class's confirmed recall.

        With one wrong answer among a class's, each right one that is lost lowers its precision. New trials of those
        rows would confirm that, although the wrong answer may have been luck.
        """
        if not metric.name.startswith("precision["):
            return False
        recall = confirmed.get(metric.name.replace("precision", "recall", 1))
        return recall is not None and not self.stands_out(metric.without(recall.fallen))

    @property
    def _level_against_stored(self) -> float:
        can_block = filter(self._can_block, self.unaccepted.values())
        tested = [one for one in can_block if one.name in self._never_traded or not self.rows_trade(one)]
        return self._question.alpha / max(1, len(tested))


def _without_accepted(question: MetricQuestion, metrics: Sequence[PairedMetric]) -> dict[str, PairedMetric]:
    """Each metric without the falls that a commit accepts, whether it names the task, the metric or a twin of it."""
    accepted = question.accepted_metrics
    twins = {metric.test for metric in metrics if metric.name in accepted and _follows_passing(metric)}
    # The rows that a class lost also lower accuracy, their slices, and the precision of what they are now taken for.
    lost_rows = set(question.accepted_tasks)
    for metric in metrics:
        if metric.name in accepted and metric.name.startswith(("recall[", "precision[", "f1[")):
            lost_rows.update(metric.fallen)
    result = {}
    for metric in metrics:
        if metric.name in accepted or (_follows_passing(metric) and metric.test in twins):
            result[metric.name] = metric.without(metric.sides)
        else:
            result[metric.name] = metric.without(lost_rows if _follows_passing(metric) else question.accepted_tasks)
    return result


def _follows_passing(metric: PairedMetric) -> bool:
    return metric.source in ("label", "slice")


def _measure(
    side: Sequence[MeasuredTask], other: Sequence[MeasuredTask], question: MetricQuestion
) -> dict[str, Measurement]:
    """One side's metrics. A slice that lacks some of its hand-written tasks keeps only its rows."""
    measured = measure(side, other)
    rows = {labels.id for labels, _ in side if labels.sheet}
    partial = {f"tag:{tag}" for labels in question.unpaired for tag in labels.tags}
    partial |= {f"set:{labels.set}" for labels in question.unpaired}
    for name, one in measured.items():
        if one.family == "pass_rate" and one.subject in partial:
            measured[name] = replace(one, parts={task: part for task, part in one.parts.items() if task in rows})
    return {name: one for name, one in measured.items() if one.parts}


def _change(name: str, base: Measurement | None, head: Measurement | None, metric: PairedMetric | None) -> MetricChange:
    before, after = (round(side.value, 9) if side else None for side in (base, head))
    tasks = {task for side in (base, head) if side for task in side.parts}
    change = MetricChange(name=name, base=before, head=after, tasks=len(tasks))
    if before is None or after is None or metric is None:
        return change
    # A mean is compared on the tasks that have it on both sides.
    change.delta = delta = round(after - before if metric.source == "label" else -metric.fall, 9) + 0.0
    low, high = max(-1.0, delta - metric.margin), min(1.0, delta + metric.margin)
    change.interval = round(low, 9), round(high, 9)
    if high < -ROUNDING:
        change.status = "lower"
    elif low > ROUNDING:
        change.status = "higher"
    return change


def _taken_for(tasks: Sequence[PairedTask]) -> dict[str, Counter[str]]:
    """For each class, how many of the tasks that base got right head gives each other class."""
    taken: dict[str, Counter[str]] = defaultdict(Counter)
    before = ScoredTasks((labels, [pair.base for pair in pairs]) for labels, pairs in tasks).answers
    after = ScoredTasks((labels, [pair.head for pair in pairs]) for labels, pairs in tasks).answers
    for task, answers in after.items():
        got = next(iter(answers.shares))
        if task in before and next(iter(before[task].shares)) == answers.expected != got:
            taken[answers.expected][got] += 1
    return taken
