"""Running both sides, and freezing what their trials showed."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from agenteval.diffing.adapter import has_no_agent
from agenteval.diffing.base import BaseMode
from agenteval.diffing.live import agent_changed, tasks_to_try, try_live
from agenteval.diffing.plan import BASE_SUFFIX, DiffPlan
from agenteval.diffing.result import MEASURED, Scoreboard, Trials, scoreboard
from agenteval.diffing.withheld import in_doubt, withholds
from agenteval.engine.engine import Engine
from agenteval.engine.facts import SubjectFacts
from agenteval.engine.options import CacheMode
from agenteval.engine.pairs import PairSampler
from agenteval.engine.subject import Subject
from agenteval.gate import Decision, Draw, Question, Side, decide
from agenteval.results.reports import TrialResult
from agenteval.results.summary import labels_of, never_ran

_MORE_CHANCES = (range(2), range(2, 8))  # a task that crashes half the time loses all of them once in 256


@dataclass(frozen=True)
class Comparison:
    """All that a guard may know."""

    plan: DiffPlan
    base: SubjectFacts | None  # None: it was not run, or has no agent yet
    head: SubjectFacts
    decision: Decision | None  # None: no task has a base
    trials: Trials
    scores: Scoreboard


def open_sampler(plan: DiffPlan, engine: Engine) -> PairSampler:
    engine.require_runnable(list(plan.entries.values()))
    subjects: dict[Side, Subject] = {}
    if plan.base.version:
        subjects["base"] = engine.subject("base", plan.base.version, plan.heading.base.model)
    subjects["head"] = engine.subject("head", plan.head, plan.heading.head.model)
    by_hash = {task.hash: task.runs for task in plan.base.baseline.tasks} if plan.base.baseline else {}
    stored = {name: by_hash[entry.hash] for name, entry in plan.entries_of["base"].items() if entry.hash in by_hash}
    return PairSampler({"base": stored}, engine, plan.entries_of, subjects, plan.gate.method == "evidence")


def compare_sides(plan: DiffPlan, engine: Engine, sampler: PairSampler) -> Comparison:
    base, head = sampler.subjects.get("base"), sampler.subjects["head"]
    sampler.draw(sampler.first_draws(plan.rounds))
    rounds = {name: count for name, count in plan.rounds.items() if sampler.stored_only(name) != 0}
    if base and not base.version.has_own_config and has_no_agent(engine.facts(base)):
        base, rounds = None, {}  # this branch brings the agent
    changed = agent_changed(plan, engine.facts(base) if base else None, engine.facts(head))
    decision = _ask_the_gate(plan, engine, sampler, rounds, changed) if rounds else None
    if decision and changed and plan.settings.cache_mode is not CacheMode.OFFLINE:
        try_live(sampler, tasks_to_try(engine.facts(head)))
    if base and plan.base.mode is BaseMode.BASELINE:
        _measure_what_is_not_stored(plan, engine, sampler, rounds)

    if decision:
        _give_crashing_tasks_more_chances(plan, engine, sampler)

    trials = {draw: result for draw, result in sampler.results.items() if draw.side == "head" or decision}
    labels = {name: labels_of(entry) for name, entry in plan.entries.items()}
    base_facts, head_facts = facts_of_sides(engine, base, head, sampler.comparison, changed)
    return Comparison(plan, base_facts, head_facts, decision, trials, scoreboard(decision, trials, labels, plan.rounds))


def facts_of_sides(
    engine: Engine, base: Subject | None, head: Subject, series: str, changed: bool = True
) -> tuple[SubjectFacts | None, SubjectFacts]:
    """Where two sides' requests differ in a way that may be only a timestamp, a free repeat of both tells."""
    if base is None:
        return None, engine.facts(head)
    of_base, of_head = in_doubt(engine.facts(base), engine.facts(head), changed)
    engine.repeat([*((base, trial) for trial in of_base), *((head, trial) for trial in of_head)], series)
    return engine.facts(base), engine.facts(head)


def _ask_the_gate(
    plan: DiffPlan, engine: Engine, sampler: PairSampler, rounds: Mapping[str, int], changed: bool
) -> Decision:
    accepted = (name for name in rounds if plan.accepted & {"suite", name, name.removesuffix(BASE_SUFFIX)})
    question = Question(
        least_trials=rounds,
        method=plan.gate.method,
        alpha=plan.gate.alpha,
        min_delta=plan.gate.min_delta,
        confirm_gains=plan.confirm_gains,
        accepted=frozenset(accepted),
        agent_changed=changed or _tools_changed(plan) or _calls_differ(sampler),
    )
    base, head = sampler.subjects.get("base"), sampler.subjects["head"]
    if any(subject.agent.start_failure for subject in sampler.subjects.values()):
        question = replace(question, method="delta")  # more trials would show nothing new
    decision = decide(question, sampler)
    # Base's trials may be cached, so ask whether it starts now: the fault may be this machine's.
    if base and (base.agent.start_failure or (head.agent.start_failure and not engine.starts(base))):
        return replace(decision, tasks={name: replace(task, status="error") for name, task in decision.tasks.items()})
    return decision


def _calls_differ(sampler: PairSampler) -> bool:
    """This shows a change in what a native program reads, which no watcher sees."""
    calls = {draw: trial.sample.calls_digest for draw, trial in sampler.trials.items()}
    return any(made != (calls.get(replace(draw, side="head")) or made) for draw, made in calls.items() if made)


def _tools_changed(plan: DiffPlan) -> bool:
    before, after = (version.revision.tree for version in (plan.base.version or plan.head, plan.head))
    code = (path for entry in plan.entries.values() for path in entry.code)
    return any(plan.tool_edits.values()) or any(before.stamp(path) != after.stamp(path) for path in code)


def _measure_what_is_not_stored(
    plan: DiffPlan, engine: Engine, sampler: PairSampler, rounds: Mapping[str, int]
) -> None:
    """A baseline holds only scores. Limits on usage need base's tokens and times, and withheld parts its requests."""
    head = engine.facts(sampler.subjects["head"])
    if plan.gate.max_increase.model_dump(exclude_none=True):
        names = set(rounds)
    elif plan.heading.base.fingerprint != plan.heading.head.fingerprint:
        names = {trial.entry.id for trial in head.trials if withholds(trial, head.model)}
    else:
        return
    sampler.draw([Draw(name, side, 0, MEASURED) for name in rounds if name in names for side in sampler.subjects])


def _give_crashing_tasks_more_chances(plan: DiffPlan, engine: Engine, sampler: PairSampler) -> None:
    """A task that crashes only now and then must not pass for one that cannot run. The gate never sees these trials."""
    runs: dict[tuple[str, Side], list[TrialResult]] = defaultdict(list)
    for draw, result in sampler.results.items():
        runs[draw.task_id, draw.side].append(result)
    for name, entry in plan.entries.items():
        if entry.task.known_failure or not never_ran(runs[name, "base"], runs[name, "head"]):
            continue
        if engine.facts(sampler.subjects["head"]).never_finished:
            return
        for indexes in _MORE_CHANCES:
            sampler.draw(draws := [Draw(name, "head", index, "finishes") for index in indexes])
            if not never_ran(runs[name, "base"], [sampler.trials[draw].result for draw in draws]):
                break
        else:
            return  # the diff is incomplete, and more crashes would only cost time
