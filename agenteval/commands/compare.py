"""Comparing two saved reports or baselines. Nothing is run."""

from pathlib import Path

from agenteval.commands.baseline import as_result
from agenteval.config import Gate
from agenteval.diffing import result as weighing
from agenteval.diffing.findings import Findings
from agenteval.engine.pairs import PairSampler
from agenteval.errors import AgentevalError
from agenteval.gate import Question, decide
from agenteval.library.selection import Selection, changes_between
from agenteval.results.reports import DiffResult, RunResult, Side, TaskResult, TrialResult
from agenteval.store.baselines import parse_baseline
from agenteval.store.files import read_versioned
from agenteval.store.runs import parse_result


def read_scores(path: Path) -> RunResult:
    name, data = str(path), path.read_bytes()
    if (
        "summary" not in (content := read_versioned(data, name, "Give a run report or a baseline."))
        and "base" not in content
    ):
        return as_result(parse_baseline(data, name), name)
    result = parse_result(data, name)
    if isinstance(result, DiffResult):
        raise AgentevalError(f"{name} is a diff. Give a report from `agenteval run -o FILE.json`, or a baseline.")
    return result.model_copy(update={"ref": name})


def _trials(task: TaskResult) -> list[TrialResult]:
    """A report trimmed to its least fields has only each task's mean."""
    scored = max(1, task.trials - task.errors)
    return task.runs or [
        TrialResult(key=str(index), outcome="completed", score=task.score, passed=index < task.passed, error="no score")
        for index in range(scored)
    ]


def compare(base: RunResult, head: RunResult, gate: Gate, selection: Selection, common: bool) -> DiffResult:
    base_tasks, head_tasks = ({task.id: task for task in side.tasks} for side in (base, head))
    chosen = selection.choose(base.tasks, head.tasks)
    changes = changes_between(base_tasks, head_tasks, chosen)
    stamps = [Side(**side.model_dump(include=set(Side.model_fields) - {"summary"})) for side in (base, head)]
    result = DiffResult(method="delta", base=stamps[0], head=stamps[1], library_changes=changes)
    if changes and not common:
        result.verdict = "refused"
        result.reasons = [
            f"agenteval compare {base.ref} {head.ref} --common   compares only the tasks that are the same"
        ]
        return result
    changed = {*changes.added, *changes.removed, *changes.edited}
    if not (names := [name for name in chosen if name not in changed]):
        raise AgentevalError("The two files have no task in common, so there is nothing to compare.")

    base_runs, head_runs = ({name: _trials(tasks[name]) for name in names} for tasks in (base_tasks, head_tasks))
    sampler = PairSampler(stored={"base": base_runs, "head": head_runs})
    rounds = {name: len(runs) for name, runs in head_runs.items()}
    decision = decide(Question(least_trials=rounds, method="delta", min_delta=gate.min_delta), sampler)
    weighing.fill_in(result, decision, sampler, head_tasks, rounds)
    findings = Findings(untested=list(decision.undecided))
    findings.note_errors(run for side in (base_runs, head_runs) for runs in side.values() for run in runs)
    for side in (base, head):
        if side.verdict == "incomplete" and not any(task.errors for task in side.tasks):
            findings.untested += [f"{side.ref}: {reason}" for reason in side.reasons]
    share_scored = sum(task.delta is not None for task in result.tasks) / len(names)
    findings.note_thresholds(gate, decision.head_score, decision.head_pass_rate, share_scored)
    weighing.conclude(result, findings)
    return result
