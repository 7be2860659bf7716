"""Comparing two saved reports or baselines. Nothing is run."""

import asyncio
from dataclasses import replace
from itertools import chain
from pathlib import Path

from agenteval.commands.diff.metrics import add_metrics, first_pairs, metric_question
from agenteval.commands.diff.plan import refusal
from agenteval.commands.diff.result import Heading, Scoreboard, diff_result, scoreboard
from agenteval.commands.guards.metrics import metric_findings, missed_minimums
from agenteval.commands.guards.scores import missed_thresholds, tasks_that_show_nothing, unscored_trials
from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError, suggest
from agenteval.core.findings import verdict
from agenteval.core.results.reports import DiffResult, RunResult, Usage
from agenteval.runner.pair_sampler import StoredSampler
from agenteval.stats.gate import ClaimRule, Decision, GateQuestion, decide
from agenteval.stats.metrics.interface import MetricDecision, PairedTask
from agenteval.stats.metrics.judge import judge_metrics
from agenteval.suite.config.gate import Gate
from agenteval.suite.library.selection import Selection, changes_between
from agenteval.versions.store.baselines import parse_baseline
from agenteval.versions.store.files import read_versioned
from agenteval.versions.store.runs import parse_result


def read_scores(path: Path) -> RunResult:
    """The scores in a run report or a baseline, with the file's name as their ref."""
    name, data = str(path), path.read_bytes()
    if not {"summary", "base"} & read_versioned(data, name, "Give a run report or a baseline.").keys():
        return parse_baseline(data, name).as_result(name)
    result = parse_result(data, name)
    if isinstance(result, DiffResult):
        raise AgentevalError(f"{name} is a diff. Give a report from `agenteval run -o FILE.json`, or a baseline.")
    for task in result.tasks:
        if not task.runs:
            raise AgentevalError(f"{name} has no trials for `{task.id}`. Give the report as `agenteval run` wrote it.")
    return result.model_copy(update={"ref": name})


def _untested(report: RunResult) -> list[str]:
    """What the report could not test, apart from trials with no score."""
    return [str(one) for one in report.findings if one.effect == "incomplete" and one.code != "trials-not-scored"]


def _undecided(decision: Decision) -> Decision:
    """The decision with every task that moved marked as an error."""
    moved = {name: replace(task, status="error") for name, task in decision.tasks.items() if task.status != "unchanged"}
    return replace(decision, tasks={**decision.tasks, **moved})


def compare(base: RunResult, head: RunResult, gate: Gate, selection: Selection, common: bool) -> DiffResult:
    """Compares two sets of stored scores by the `delta` rule."""
    base_tasks = {task.id: task for task in base.tasks}
    head_tasks = {task.id: task for task in head.tasks}
    chosen = selection.choose(base.tasks, head.tasks)
    changes = changes_between(base_tasks, head_tasks, chosen)
    heading = Heading(base=base, head=head, method="delta", library_changes=changes, from_files=True)
    if changes and not common:
        suggestion = f"agenteval compare {base.ref} {head.ref} --common   compares only the tasks that are the same"
        findings = [refusal([suggestion])]
        return diff_result(heading, Scoreboard(), verdict([], findings), findings, Usage())
    changed = {*changes.added, *changes.removed, *changes.edited}
    if not (names := [name for name in chosen if name not in changed]):
        raise AgentevalError("The two files have no task in common, so there is nothing to compare.")

    base_runs = {name: base_tasks[name].runs for name in names}
    head_runs = {name: head_tasks[name].runs for name in names}
    sampler = StoredSampler({"base": base_runs, "head": head_runs})
    rounds = {name: len(runs) for name, runs in head_runs.items()}
    question = GateQuestion(
        least_trials=rounds,
        method="delta",
        min_delta=gate.min_delta,
        claim=ClaimRule(margin=gate.margin_or_default, alpha=gate.alpha),
        sheets={name: sheet for name in names if (sheet := base_tasks[name].sheet)},
        unchecked=frozenset(name for name in names if not head_tasks[name].checked),
        critical=frozenset(name for name in names if base_tasks[name].critical),
        broke_a_ban=lambda name: sampler.head_broke_a_ban(name, rounds[name]),
    )
    decision = asyncio.run(decide(question, sampler))
    findings = []
    if base.scoring_version != head.scoring_version:
        older = min(base, head, key=lambda side: side.scoring_version).ref
        message = f"{older} was scored under older scoring rules, so a score that differs says nothing of the agent."
        findings.append(catalogue.SCORING_RULES_DIFFER(message, "Run that version again, and save it."))
        decision = _undecided(decision)
    scores = scoreboard(decision, sampler.results, head_tasks, rounds, question.claim.margin)
    findings += [
        *unscored_trials(chain(*base_runs.values(), *head_runs.values())),
        *missed_thresholds(gate, scores.head, scores.share_scored),
        *tasks_that_show_nothing(scores.tasks),
    ]
    metrics = MetricDecision()
    if base.scoring_version == head.scoring_version:
        pairs = [PairedTask(base_tasks[name], first_pairs(sampler.results, name, rounds[name])) for name in names]
        metrics = judge_metrics(metric_question(gate, pairs))
    findings += metric_findings(metrics, gate, can_accept=False)
    known = {change.name for change in metrics.changes}
    findings += missed_minimums(gate, [(head_tasks[name], head_runs[name]) for name in names], known)
    for name in sorted(gate.metrics.keys() - known):  # the reports may hold only some of the tasks
        message = f"gate.metrics names `{name}`, which was not compared. {suggest(name, known)}"
        findings.append(catalogue.METRIC_NOT_COMPARED(message, fix=""))
    for side in (base, head):
        findings += [catalogue.REPORT_INCOMPLETE(f"{side.ref}: {why}") for why in _untested(side)]
    result = diff_result(heading, scores, verdict((task.status for task in scores.tasks), findings), findings, Usage())
    add_metrics(result, metrics)
    return result
