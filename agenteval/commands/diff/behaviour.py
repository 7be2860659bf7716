"""Gives the test of behaviour its trials, and finds an example of each change.

Only each task's first trials count, where both sides finished. Later ones were run because of how others came out: had
base been run only where head failed, the two sides would seem to differ in whatever goes with failing.

Tasks with no check always run on both sides, and only they get new trials, except under `gate.method: delta`. For tasks
with checks the list costs no model call, and changes no verdict. Where stored scores stand in for base, its cached
trials are used; `agenteval run main` caches them. A suite with both kinds of task also tests those with no check alone,
and each test gets half of `gate.alpha`.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agenteval.commands.diff.plan import DiffPlan
from agenteval.core.behaviour import Features
from agenteval.core.behaviour.features import CALL_ARGUMENTS, CALL_COUNT, CallsTool, PassesArgument
from agenteval.core.results.behaviour import BehaviourChange, BehaviourExample
from agenteval.core.wording import shorten
from agenteval.runner.pair_sampler import PairSampler
from agenteval.runner.trial import Trial, TrialRequest
from agenteval.stats.behaviour import FeatureChange, Pairs, find_changes
from agenteval.stats.behaviour.stories import MOST_LINES
from agenteval.stats.gate import SampleKey
from agenteval.suite.library.labels import with_texts

_CONFIRMING = "behaviour"  # the series of new pairs
_LONGEST_TEXT = 600  # in an example


@dataclass(frozen=True)
class Behaviour:
    """What a diff found out about the agent's behaviour."""

    changes: list[FeatureChange] = field(default_factory=list)  # the most telling first
    results: list[BehaviourChange] = field(default_factory=list)  # the same, each with its example
    unjudged: list[FeatureChange] = field(default_factory=list)  # those among tasks that no check or judge decides
    base_has_no_traces: bool = False
    only_copied: list[str] = field(default_factory=list)  # tasks whose new trials gave an answer that the agent kept


class _TrialPair(NamedTuple):
    """A trial of each side on one task."""

    base: Trial
    head: Trial


_TrialPairs = dict[str, list[_TrialPair]]  # by task


def unjudged_tasks(plan: DiffPlan, settled: Container[str]) -> list[str]:
    """The tasks in which only behaviour can show a change: they have no check, and no judge has `settled` them."""
    return [name for name, labels in plan.labels.items() if not labels.checked and name not in settled]


def compare_behaviour(plan: DiffPlan, sampler: PairSampler, settled: Container[str]) -> Behaviour:
    """Call it last: a budget that its new trials use up must not be one that a task with checks needed."""
    first = _first_pairs(plan, sampler)
    if not first:
        return Behaviour(base_has_no_traces=True)
    first = {name: usable for name, own in first.items() if (usable := _evidence(own, own[0]))}
    new: _TrialPairs = {}

    def run_new_pairs(wanted: Mapping[str, int]) -> Pairs:
        keys = {}
        for name, count in wanted.items():
            done = len(new.setdefault(name, []))
            keys[name] = [_keys(name, done + index, _CONFIRMING) for index in range(count)]
        sampler.run([key for own in keys.values() for pair in own for key in pair])
        batch: _TrialPairs = {}
        for name, own in keys.items():
            batch[name] = [_TrialPair(sampler.trials[base], sampler.trials[head]) for base, head in own]
            new[name] += batch[name]
        return _features({name: _evidence(own, first[name][0]) for name, own in batch.items()})

    # The tasks that decide the verdict are tested alone, so that a change in the others cannot be taken for theirs.
    of_unjudged = {name: first[name] for name in unjudged_tasks(plan, settled) if name in first}
    is_mixed = 0 < len(of_unjudged) < len(first)
    alpha = plan.gate.alpha / 2 if is_mixed else plan.gate.alpha
    unjudged = find_changes(_features(of_unjudged), alpha, run_new_pairs if plan.gate.method == "evidence" else None)
    overall = find_changes(_features(first), alpha) if len(of_unjudged) < len(first) else []

    changes = _merged(unjudged, overall)
    results = []
    for change in changes:
        task = next(iter(change.tasks))
        pairs = first[task] + _evidence(new.get(task, []), first[task][0])
        results.append(change.result(_example(plan, sampler, change, task, pairs)))
    only_copied = [name for name, own in new.items() if all(_has_a_copy(pair, first[name][0]) for pair in own)]
    return Behaviour(changes, results, unjudged, only_copied=only_copied)


def _keys(task: str, index: int, series: str = "") -> tuple[SampleKey, SampleKey]:
    return SampleKey(task, "base", index, series), SampleKey(task, "head", index, series)


def _first_pairs(plan: DiffPlan, sampler: PairSampler) -> _TrialPairs:
    """The pairs that were to be run whatever came of them or, failing those, head's first trial with a cached one."""
    if "base" not in sampler.subjects:
        return {}
    planned = {key: sampler.trials[key] for key in sampler.first_keys if key in sampler.trials}
    pairs: _TrialPairs = {}
    from_the_cache = []
    for name, count in plan.rounds.items():
        keys = [_keys(name, index) for index in range(count)]
        (first_base, first_head), was_cached = keys[0], sampler.history(name).cached > 0
        if all(base in planned and head in planned for base, head in keys):
            pairs[name] = [_TrialPair(planned[base], planned[head]) for base, head in keys]
        elif first_head in planned and (was_cached or first_base in planned):
            request = TrialRequest(sampler.subjects["base"], plan.entries_of["base"][name], "0")
            if base := sampler.trials.get(first_base) or sampler.runner.recall(request):
                pairs[name] = [_TrialPair(base, planned[first_head])]
        if was_cached and name in pairs and plan.labels[name].checked:
            from_the_cache.append(name)
    # If only some tasks have a trial of base, an earlier diff may have run it because of this very reply of head's.
    if any(key.side == "head" and key.task_id not in pairs for key in planned):
        for name in from_the_cache:
            if pairs[name][0].base.at > pairs[name][0].head.at:
                del pairs[name]
    return pairs


def _has_a_copy(pair: _TrialPair, first: _TrialPair) -> bool:
    """Whether a side gave its first trial's answer again, this time without calling a model."""
    for trial, original in zip(pair, first, strict=True):
        spared_the_call = original.calls_digest and not trial.calls_digest
        now, before = trial.features, original.features
        if spared_the_call and now and before and now.wording == before.wording:
            return True
    return False


def _evidence(pairs: Sequence[_TrialPair], first: _TrialPair) -> list[_TrialPair]:
    """A pair is left out whole if a side did not finish, or is no sample of its own."""
    return [pair for pair in pairs if pair.base.features and pair.head.features and not _has_a_copy(pair, first)]


def _features_of(trial: Trial) -> Features:
    assert trial.features, "only finished trials are compared"
    return trial.features


def _features(pairs: _TrialPairs) -> Pairs:
    return {
        name: ([_features_of(pair.base) for pair in own], [_features_of(pair.head) for pair in own])
        for name, own in pairs.items()
        if own
    }


def _merged(unjudged: Sequence[FeatureChange], overall: Sequence[FeatureChange]) -> list[FeatureChange]:
    """The changes that hold up the verdict come first, with the figures of all tasks where they show in those too."""
    distinct = {(change.feature.name, change.rose): change for change in (*unjudged, *overall)}
    return list(distinct.values())[:MOST_LINES]


def _example(
    plan: DiffPlan, sampler: PairSampler, change: FeatureChange, task: str, pairs: Sequence[_TrialPair]
) -> BehaviourExample:
    base = min((pair.base for pair in pairs), key=lambda trial: change.shown_by(task, _features_of(trial)))
    head = max((pair.head for pair in pairs), key=lambda trial: change.shown_by(task, _features_of(trial)))
    labels = with_texts(plan.labels[task], plan.entries[task], [base.hide, head.hide])
    return BehaviourExample(
        task=task,
        input=shorten(labels.input, _LONGEST_TEXT),
        base=_what_it_did(change, _features_of(base)),
        head=_what_it_did(change, _features_of(head)),
        base_trace=base.result.trace or sampler.runner.save_recalled_trace(base.request),
        head_trace=head.result.trace,
    )


def _what_it_did(change: FeatureChange, trial: Features) -> str:
    """The trial's answer, after its tool calls if the change is in those."""
    feature, calls = change.feature, ""
    if isinstance(feature, PassesArgument) and feature.tool in trial.tools:
        given = sorted(f"{one.key}={one.value or '…'}" for one in trial.arguments if one.tool == feature.tool)
        calls = f"[calls {feature.tool}({', '.join(given)})] "
    elif feature.name in (CALL_COUNT.name, CALL_ARGUMENTS.name):
        made = [f"{call.tool}({call.arguments})" for call in trial.calls]
        calls = f"[calls {', '.join(made) or 'no tool'}] "
    elif isinstance(feature, CallsTool | PassesArgument) or feature.name == "steps":
        calls = f"[calls {', '.join(sorted(trial.tools)) or 'no tool'}] "
    return shorten(calls + trial.wording, _LONGEST_TEXT)
