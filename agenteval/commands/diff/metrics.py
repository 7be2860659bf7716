"""Gives the test of the metrics its trials: the first pairs of a diff, and new ones to confirm a fall."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from agenteval.commands.diff.plan import DiffPlan
from agenteval.commands.metric_names import gives_values, possible_metrics
from agenteval.core.results.reports import BASE_SUFFIX, DiffResult, TrialResult
from agenteval.runner.pair_sampler import PairSampler
from agenteval.stats.gate import Decision, GateQuestion, SampleKey
from agenteval.stats.metrics.interface import MetricDecision, MetricQuestion, PairedTask, TrialPair
from agenteval.stats.metrics.judge import judge_metrics
from agenteval.suite.checks.check import Needs
from agenteval.suite.config.gate import Gate

_CONFIRMING = "metric"  # the series of new pairs
_MEASURING = "values"  # the series of first pairs, where a baseline holds no values


def with_metrics(plan: DiffPlan, question: GateQuestion) -> GateQuestion:
    """The gate's question once the metrics have what they need: both sides of their tasks, and half of alpha."""
    measured = _measured_tasks(plan)
    has_rows = any(labels.sheet for labels in plan.labels.values())
    has_slices = len({(labels.set, frozenset(labels.tags)) for labels in plan.labels.values()}) > 1
    return replace(
        question,
        alpha=question.alpha / 2 if measured or (has_rows and has_slices) else question.alpha,
        paired=question.paired | measured.intersection(question.least_trials),
        accepted=question.accepted | rows_of_classes(plan, plan.accepted).intersection(question.least_trials),
    )


def compare_metrics(plan: DiffPlan, sampler: PairSampler, decision: Decision) -> MetricDecision:
    labels, base_runs = plan.labels, "base" in sampler.subjects
    series = dict.fromkeys(decision.tasks, "")
    if base_runs:
        stale = [name for name in decision.tasks if _is_stored_without_values(sampler, name)]
        series |= dict.fromkeys(stale, _MEASURING)
        sampler.run([key for name in stale for key in _first_keys(name, plan.rounds[name], _MEASURING)])
    tasks = [
        PairedTask(labels[name], first_pairs(sampler.results, name, plan.rounds[name], series[name]))
        for name in decision.tasks
    ]
    accepted = (name for name in labels if plan.accepted & {"suite", name, name.removesuffix(BASE_SUFFIX)})
    question = replace(
        metric_question(plan.gate, tasks),
        alpha=plan.alpha_for_scores / 2,
        unpaired=[labels[name] for name in decision.tasks if SampleKey(name, "base", 0) not in sampler.results],
        accepted_tasks=frozenset(accepted),
        accepted_metrics=plan.accepted,
        regressed_tasks=frozenset(name for name, task in decision.tasks.items() if task.status == "regressed"),
        base_is_stored=not base_runs,
        confirm_all=plan.confirm_all,
    )
    if decision.outage_possible or any(subject.agent.start_failure for subject in sampler.subjects.values()):
        # The diff says why already, and no trial that is run now would tell more.
        question = replace(question, new_pairs=lambda wanted: [None] * len(wanted))
        return replace(judge_metrics(question), undecided=[], missing={})
    if plan.gate.method == "evidence":
        question = replace(question, new_pairs=partial(_new_pairs, sampler))
    return judge_metrics(question)


def add_metrics(result: DiffResult, decision: MetricDecision) -> None:
    result.metrics = decision.changes
    result.base.confusion, result.head.confusion = decision.base_confusion, decision.head_confusion


def metric_question(gate: Gate, tasks: Sequence[PairedTask]) -> MetricQuestion:
    max_drop = {name: limits.max_drop for name, limits in gate.metrics.items() if limits.max_drop is not None}
    paired = [task for task in tasks if task.pairs]
    return MetricQuestion(tasks=paired, alpha=gate.alpha / 2, min_delta=gate.min_delta, max_drop=max_drop)


def first_pairs(trials: Mapping[SampleKey, TrialResult], task: str, count: int, series: str = "") -> list[TrialPair]:
    """Only the first trials are unbiased. A pair with an unscored side is left out whole."""
    pairs = []
    for index in range(count):
        base, head = (trials.get(SampleKey(task, side, index, series)) for side in ("base", "head"))
        if base and head and base.score is not None and head.score is not None:
            pairs.append(TrialPair(base, head))
    return pairs


def _first_keys(task: str, count: int, series: str) -> Iterator[SampleKey]:
    return (SampleKey(task, side, index, series) for index in range(count) for side in ("base", "head"))


def _measured_tasks(plan: DiffPlan) -> set[str]:
    """The tasks whose checks give values, and those of the slices that have a `max_drop`. History holds only scores."""
    tasks = {name for name, entry in plan.entries.items() if gives_values(entry)}
    if limited := [name for name, limits in plan.gate.metrics.items() if limits.max_drop is not None]:
        possible = possible_metrics(plan.entries.values())
        tasks.update(task for name in limited if name in possible for task in possible[name].parts)
    return tasks


def rows_of_classes(plan: DiffPlan, accepted: Iterable[str]) -> set[str]:
    """Accepting a class's recall accepts its tasks, unless they are critical or check something besides the class."""
    if not (recalls := [name for name in accepted if name.startswith("recall[")]):
        return set()
    possible, labels = possible_metrics(plan.entries.values()), plan.labels
    tasks = {task for name in recalls if name in possible for task in possible[name].parts}

    def checks_only_the_class(task: str) -> bool:
        checks = (check for check, _, _ in plan.entries[task].task.checks)
        return all(check.key in ("label", "silence") or check.needs is Needs.OUTCOME for check in checks)

    return {task for task in tasks if checks_only_the_class(task) and not labels[task].critical}


def _is_stored_without_values(sampler: PairSampler, task: str) -> bool:
    key = SampleKey(task, "base", 0)
    base, head = sampler.results.get(key), sampler.results.get(replace(key, side="head"))
    if base is None or head is None or key in sampler.trials:
        return False
    return not (base.values or base.label) and gives_values(sampler.entries["base"][task])


def _new_pairs(sampler: PairSampler, wanted: Sequence[tuple[str, int]]) -> list[TrialPair | None]:
    def keys_of(task: str, index: int) -> tuple[SampleKey, SampleKey]:
        head = SampleKey(task, "head", index, _CONFIRMING)
        return replace(head, side="base") if "base" in sampler.subjects else SampleKey(task, "base", 0), head

    def is_evidence(key: SampleKey) -> bool:
        """A repeat that made no model call, where the first trial did, only copies an answer that the agent kept."""
        trial, first = sampler.trials.get(key), sampler.trials.get(SampleKey(key.task_id, key.side, 0))
        is_copy = trial and first and trial.finished and first.calls_digest and not trial.calls_digest
        return sampler.results[key].score is not None and not is_copy

    pairs = [keys_of(task, index) for task, index in wanted]
    sampler.run([key for pair in pairs for key in pair])
    return [
        TrialPair(sampler.results[base], sampler.results[head]) if is_evidence(base) and is_evidence(head) else None
        for base, head in pairs
    ]
