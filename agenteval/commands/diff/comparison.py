"""Runs both sides of a diff, and collects what their trials showed for the guards to read."""

from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace

from agenteval.commands.diff.adapter import has_no_agent
from agenteval.commands.diff.base import BaseMode
from agenteval.commands.diff.behaviour import Behaviour, compare_behaviour
from agenteval.commands.diff.drifted import with_drift_marked
from agenteval.commands.diff.live import agent_changed, tasks_to_try, try_live
from agenteval.commands.diff.metrics import compare_metrics, with_metrics
from agenteval.commands.diff.plan import DiffPlan
from agenteval.commands.diff.preference import Judged, judge_sides, pairs_to_judge, require_judge
from agenteval.commands.diff.result import MEASURED, Scoreboard, Trials, scoreboard
from agenteval.commands.diff.withheld import in_doubt, withholds
from agenteval.core.observations import Seen
from agenteval.core.results.reports import BASE_SUFFIX, TaskLabels, TrialResult
from agenteval.core.results.summary import never_ran
from agenteval.runner.facts import SubjectFacts, facts_of
from agenteval.runner.pair_sampler import PairSampler
from agenteval.runner.preflight import require_runnable, starts_afresh
from agenteval.runner.repeats import repeat_trials
from agenteval.runner.runner import Runner
from agenteval.runner.subject import Subject
from agenteval.stats.gate import Decision, GateQuestion, SampleKey, Side, first_sample_keys
from agenteval.stats.metrics.interface import MetricDecision
from agenteval.suite.checks.answer import Silence
from agenteval.suite.checks.check import Needs
from agenteval.suite.library.labels import with_texts
from agenteval.suite.library.loading import Entry
from agenteval.suite.options import CacheMode

_MORE_CHANCES = (range(2), range(2, 8))  # a task that crashes half the time crashes in all eight once in 256


@dataclass(frozen=True)
class Comparison:
    """The finished trials of both sides and the gate's decision. Guards read this and nothing else."""

    plan: DiffPlan
    base: SubjectFacts | None  # None: it was not run, or has no agent yet
    head: SubjectFacts
    decision: Decision | None  # None: no task has a base
    trials: Trials
    scores: Scoreboard
    metrics: MetricDecision = field(default_factory=MetricDecision)
    preference: Judged = field(default_factory=Judged)
    behaviour: Behaviour = field(default_factory=Behaviour)


def open_sampler(plan: DiffPlan, runner: Runner) -> PairSampler:
    require_runnable(runner.resources, list(plan.entries.values()))
    require_judge(plan, runner.resources)
    subjects: dict[Side, Subject] = {}
    if plan.base.version:
        subjects["base"] = runner.resources.subject("base", plan.base.version, plan.heading.base.model)
    subjects["head"] = runner.resources.subject("head", plan.head, plan.heading.head.model)
    if "base" in subjects:
        runner.limits.compare(subjects["head"], subjects["base"], plan.entries_of["base"])
    by_hash = {task.hash: task.runs for task in plan.base.baseline.tasks} if plan.base.baseline else {}
    stored = {name: by_hash[entry.hash] for name, entry in plan.entries_of["base"].items() if entry.hash in by_hash}
    if "base" in subjects:  # only its traces say what base does on a task with no check
        stored = {name: runs for name, runs in stored.items() if plan.labels[name].checked}
    at_risk = {name for name, edits in plan.tool_edits.items() if edits}
    return PairSampler({"base": stored}, runner, plan.entries_of, subjects, plan.gate.method == "evidence", at_risk)


def keys_to_expect(plan: DiffPlan, runner: Runner, sampler: PairSampler) -> list[SampleKey]:
    """The trials that the diff runs whatever their results are."""
    rounds = _tasks_with_a_base(plan, sampler)
    keys = first_sample_keys(_question(plan, runner, sampler, rounds), sampler) + _head_only_keys(plan, rounds)
    for_the_judge = [key for pair in pairs_to_judge(plan, sampler) for key in pair]
    return list(dict.fromkeys(keys + for_the_judge))


def compare_sides(plan: DiffPlan, runner: Runner, sampler: PairSampler) -> Comparison:
    base, head = sampler.subjects.get("base"), sampler.subjects["head"]
    rounds = _tasks_with_a_base(plan, sampler)
    if base and not base.version.has_own_config:
        sampler.run([SampleKey(name, side, 0) for name in rounds for side in sampler.subjects])
        if has_no_agent(facts_of(runner, base)):
            base, rounds = None, {}  # this branch brings the agent
    decision = _ask_the_gate(plan, runner, sampler, rounds) if rounds else None
    sampler.run(_head_only_keys(plan, rounds))
    metrics = compare_metrics(plan, sampler, decision) if decision else MetricDecision()
    preference = judge_sides(plan, sampler, decision) if decision else Judged()
    changed = agent_changed(plan, facts_of(runner, base) if base else None, facts_of(runner, head))
    if decision and changed and plan.settings.cache_mode is not CacheMode.OFFLINE:
        try_live(sampler, tasks_to_try(facts_of(runner, head)))
    if base and decision:
        _run_base_for_the_guards(plan, runner, sampler, rounds)
    if decision:
        _give_crashing_tasks_more_chances(plan, runner, sampler)
    behaviour = compare_behaviour(plan, sampler, preference.settled) if decision else Behaviour()

    trials = {key: result for key, result in sampler.results.items() if key.side == "head" or decision}
    scores = scoreboard(decision, trials, _labels_with_texts(plan, sampler), plan.rounds, plan.claim.margin)
    base_facts, head_facts = facts_of_sides(runner, base, head, sampler.comparison, changed)
    scores = with_drift_marked(scores, sampler, plan.gate.min_delta)
    return Comparison(plan, base_facts, head_facts, decision, trials, scores, metrics, preference, behaviour)


def _labels_with_texts(plan: DiffPlan, sampler: PairSampler) -> dict[str, TaskLabels]:
    hiders = defaultdict(list)
    for key, trial in sampler.trials.items():
        hiders[key.task_id].append(trial.hide)
    return {name: with_texts(labels, plan.entries[name], hiders[name]) for name, labels in plan.labels.items()}


def facts_of_sides(
    runner: Runner, base: Subject | None, head: Subject, series: str, changed: bool = True
) -> tuple[SubjectFacts | None, SubjectFacts]:
    """The facts of both sides.

    Where their requests differ in what may be only a timestamp, both trials are repeated from the cache to find out.
    """
    if base is None:
        return None, facts_of(runner, head)
    base_facts, head_facts = facts_of(runner, base), facts_of(runner, head)
    of_base, of_head = in_doubt(base_facts, head_facts, changed)
    repeats = repeat_trials(runner, [*of_base, *of_head], series)
    return replace(base_facts, repeats=repeats), replace(head_facts, repeats=repeats)


def _tasks_with_a_base(plan: DiffPlan, sampler: PairSampler) -> dict[str, int]:
    return {name: count for name, count in plan.rounds.items() if sampler.stored_only(name) != 0}


def _head_only_keys(plan: DiffPlan, with_a_base: Container[str]) -> list[SampleKey]:
    return [
        SampleKey(name, "head", n)
        for name, count in plan.rounds.items()
        if name not in with_a_base
        for n in range(count)
    ]


def _question(plan: DiffPlan, runner: Runner, sampler: PairSampler, rounds: Mapping[str, int]) -> GateQuestion:
    def changed() -> bool:
        facts = {side: facts_of(runner, subject) for side, subject in sampler.subjects.items()}
        return agent_changed(plan, facts.get("base"), facts["head"]) or _tools_changed(plan) or _calls_differ(sampler)

    gate = plan.gate
    # Base must really run where usage, packages or answers are compared, since history holds only scores.
    all_paired = bool(gate.max_increase.model_dump(exclude_none=True) or plan.changed_dependencies)
    for_people = (n for n in rounds if any(check.needs is Needs.PERSON for check, _, _ in plan.entries[n].task.checks))
    question = GateQuestion(
        least_trials=rounds,
        method=gate.method,
        alpha=plan.alpha_for_scores,
        min_delta=gate.min_delta,
        quick=plan.quick,
        may_skip=plan.quick and gate.threshold is None and gate.min_pass_rate is None,
        confirm_gains=plan.confirm_gains,
        confirm_all=plan.confirm_all,
        blame=plan.blame,
        accepted=frozenset(n for n in rounds if plan.accepted & {"suite", n, n.removesuffix(BASE_SUFFIX)}),
        unchecked=frozenset(name for name in rounds if not plan.labels[name].checked),
        paired=frozenset(rounds if all_paired else for_people) | (plan.criteria.keys() & rounds.keys()),
        pass_on_any_answer=frozenset(name for name in rounds if _only_forbids(plan.entries[name])),
        claim=plan.claim,
        sheets={name: plan.sheets[name] for name in rounds if name in plan.sheets},
        critical=frozenset(name for name in rounds if plan.labels[name].critical),
        broke_a_ban=lambda name: sampler.head_broke_a_ban(name, rounds[name]),
        agent_changed=changed,
    )
    return with_metrics(plan, question)


def _only_forbids(entry: Entry) -> bool:
    """Whether its checks are all bans and limits, which a useless answer meets too."""
    stated = (check for check, _, _ in entry.task.checks if not isinstance(check, Silence))
    return all(check.only_forbids or check.must_see or check.needs is Needs.OUTCOME for check in stated)


def tasks_that_would_not_miss_their_files(side: SubjectFacts) -> set[str]:
    """The tasks with files, if the agent opened some, attached none, and no task's checks ask what a file says."""
    if side.seen.has(Seen.FILE_ATTACHED) or not side.seen.has(Seen.TASK_FILE_USED):
        return set()
    entries = [trial.entry for trial in side.finished if trial.entry.input_files and trial.entry.task.checked]
    if not all(map(_only_forbids, entries)):
        return set()
    return {entry.id for entry in entries if not entry.is_base_copy and "input.files" not in entry.task.as_written}


def _ask_the_gate(plan: DiffPlan, runner: Runner, sampler: PairSampler, rounds: Mapping[str, int]) -> Decision:
    base, head = sampler.subjects.get("base"), sampler.subjects["head"]
    decision = sampler.decide(_question(plan, runner, sampler, rounds))
    fallen = (name for name, task in decision.tasks.items() if task.status in ("regressed", "lower"))
    runner.resources.history.note_fallen(plan.entries_of["base"][name].hash for name in fallen)
    # Base's trials may be cached, so ask whether it starts now: the fault may be this machine's.
    if base and (base.agent.start_failure or (head.agent.start_failure and not starts_afresh(runner.resources, base))):
        return replace(decision, tasks={name: replace(task, status="error") for name, task in decision.tasks.items()})
    return decision


def _calls_differ(sampler: PairSampler) -> bool:
    """Whether the sides made different model calls. This reveals edits to files whose reads we cannot watch."""
    calls = {key: trial.calls_digest for key, trial in sampler.trials.items()}
    for key, made in calls.items():
        made_by_head = calls.get(replace(key, side="head"))
        if made and made_by_head and made != made_by_head:
            return True
    return False


def _tools_changed(plan: DiffPlan) -> bool:
    before, after = (version.revision.tree for version in (plan.base.version or plan.head, plan.head))
    code = (path for entry in plan.entries.values() for path in entry.code)
    return any(plan.tool_edits.values()) or any(before.stamp(path) != after.stamp(path) for path in code)


def _run_base_for_the_guards(plan: DiffPlan, runner: Runner, sampler: PairSampler, rounds: Mapping[str, int]) -> None:
    """A baseline and history hold only scores. Some guards need base's tokens and times, or its requests."""
    base, head = (facts_of(runner, sampler.subjects[side]) for side in ("base", "head"))
    is_stored, names = plan.base.mode is BaseMode.BASELINE, set[str]()
    if is_stored and plan.gate.max_increase.model_dump(exclude_none=True):
        names = set(rounds)
    elif plan.heading.base.fingerprint != plan.heading.head.fingerprint:
        to_compare = (t for t in head.trials if withholds(t, head.model) or t.task_tools("added"))
        # Only base's requests can show whether a task used a skill that head removes.
        wanted = set(rounds) if plan.removed_instructions else {trial.entry.id for trial in to_compare}
        wanted |= tasks_that_would_not_miss_their_files(head)
        names = wanted - {trial.entry.id for trial in base.trials}
    series = MEASURED if is_stored else ""
    sampler.run([SampleKey(name, side, 0, series) for name in rounds if name in names for side in sampler.subjects])


def _give_crashing_tasks_more_chances(plan: DiffPlan, runner: Runner, sampler: PairSampler) -> None:
    """Reruns tasks that crashed in every trial, to tell an occasional crash from a task that cannot run.

    The gate never sees these trials.
    """
    runs: dict[tuple[str, Side], list[TrialResult]] = defaultdict(list)
    for key, result in sampler.results.items():
        runs[key.task_id, key.side].append(result)
    for name, entry in plan.entries.items():
        if entry.task.known_failure or not never_ran(runs[name, "base"], runs[name, "head"]):
            continue
        if facts_of(runner, sampler.subjects["head"]).never_finished:
            return
        for indexes in _MORE_CHANCES:
            keys = [SampleKey(name, "head", index, "finishes") for index in indexes]
            sampler.run(keys)
            if not never_ran(runs[name, "base"], [sampler.results[key] for key in keys]):
                break
        else:
            return  # the diff is incomplete, and more crashes would only cost time
