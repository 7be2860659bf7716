"""How a diff reaches its verdict: plan, run, guard, decide, report."""

from collections.abc import Callable, Iterable

from agenteval.commands.diff.accepting import to_accept
from agenteval.commands.diff.behaviour import Behaviour
from agenteval.commands.diff.comparison import Comparison, compare_sides, keys_to_expect, open_sampler
from agenteval.commands.diff.healing import heal_cache, replies_are_in_doubt
from agenteval.commands.diff.metrics import add_metrics
from agenteval.commands.diff.plan import DiffPlan, DiffRequest, plan_diff
from agenteval.commands.diff.preference import calls_to_expect
from agenteval.commands.diff.result import Scoreboard, diff_result
from agenteval.commands.diff.shifted import shifts_up_to_base, with_shifts
from agenteval.commands.diff.task_edits import task_patches
from agenteval.commands.diff.trust import add_corrected_rates, trust_in_judge
from agenteval.commands.diff.why import changes_sent
from agenteval.commands.guards import (
    attachments,
    bans,
    baselines,
    behaviour,
    claims,
    differences,
    inputs,
    live,
    metrics,
    packages,
    preference,
    reach,
    reviews,
    running,
    scores,
    tools,
)
from agenteval.core import catalogue
from agenteval.core.findings import Finding, verdict
from agenteval.core.results.reports import DiffResult, OnTrial, PlanResult, Usage
from agenteval.runner.git_notes import record_scores
from agenteval.runner.pair_sampler import PairSampler
from agenteval.runner.preflight import preview
from agenteval.runner.resources import Resources
from agenteval.runner.runner import Runner
from agenteval.stats.gate import SampleKey
from agenteval.suite.library.labels import planned_tasks
from agenteval.versions.project import Project
from agenteval.versions.store.runs import RunFolder

Guard = Callable[[Comparison], Iterable[Finding]]

# Did each side run, and did every difference between them reach the trials? Searches ask this too.
FAIRNESS: tuple[Guard, ...] = (
    running.both_sides_ran,
    differences.requests_reached_the_provider,
    differences.requests_repeat,
    packages.each_side_had_its_packages,
    inputs.no_lost_tool_was_given_back,
)
GUARDS: tuple[Guard, ...] = (
    *FAIRNESS,
    running.head_still_starts,
    live.head_works_live,
    running.base_had_its_time,
    scores.trials_were_scored,
    reviews.changed_answers_were_reviewed,
    bans.banned_tools_were_not_renamed,
    scores.gate_found_nothing,
    metrics.no_metric_got_worse,
    preference.judge_does_not_prefer_base,
    behaviour.unchecked_behaviour_is_the_same,
    claims.required_claim_is_shown,
    scores.retries_hide_no_crashes,
    scores.what_was_spared,
    tools.edited_tools_did_no_harm,
    reach.changes_were_reached,
    attachments.files_are_still_sent,
    scores.head_meets_thresholds,
    metrics.head_meets_minimums,
    scores.usage_is_within_limits,
    scores.tasks_could_show_a_drop,
    baselines.stored_scores_still_hold,
    baselines.model_versions_are_the_same,
)


def diff_versions(project: Project, request: DiffRequest, progress: OnTrial | None = None) -> DiffResult:
    # Plan: the two versions, the one set of tasks that both run, and whose rules apply. Nothing is run yet.
    return run_plan(project, plan_diff(project, request), GUARDS, progress)


def run_plan(project: Project, plan: DiffPlan, guards: Iterable[Guard], progress: OnTrial | None) -> DiffResult:
    return run_for_behaviour(project, plan, guards, progress)[0]


def run_for_behaviour(
    project: Project, plan: DiffPlan, guards: Iterable[Guard], progress: OnTrial | None
) -> tuple[DiffResult, Behaviour]:
    """The diff's result, and its changes in behaviour in the form that a search can test trials against."""
    if plan.refused:
        refusal = _refusal(plan)
        RunFolder(project.root).save(refusal)  # or `report` would give an earlier verdict in its place
        return refusal, Behaviour()

    with Resources(plan.versions, plan.settings) as resources:
        runner = Runner(resources, progress, plan.phrases, reads_behaviour=True)
        # Run: the gate asks for trials until it can tell each task's status. What they recorded is then frozen.
        sampler = open_sampler(plan, runner)
        comparison = compare_sides(plan, runner, sampler)

        # Guard: was every difference tested, and could every check see? Guards read the comparison, and nothing else.
        findings = [
            *plan.findings,
            *(finding for guard in guards for finding in guard(comparison)),
            *trust_in_judge(project, resources, comparison),
            *resources.findings,
        ]

        # Decide.
        decided = verdict((task.status for task in comparison.scores.tasks), findings)

        # Report.
        heal_cache(runner, comparison, sampler.comparison, findings)
        # Drift runs an old commit, whose note must keep the scores that it earned in its day.
        if not (replies_are_in_doubt(findings) or plan.heading.unchanged_code):
            findings += _record_in_git_notes(project, plan, sampler, resources.cache_id)
        shifts = shifts_up_to_base(project, plan, resources.cache)
        scoreboard, findings = with_shifts(comparison.scores, findings, shifts)
        result = diff_result(plan.heading, scoreboard, decided, findings, resources.usage)
        result.shifts = shifts
        add_metrics(result, comparison.metrics)
        result.to_accept = to_accept(comparison, result)
        add_corrected_rates(project, resources, comparison, result)
        result.preference = comparison.preference.result
        result.behaviour = comparison.behaviour.results
        result.head.model_versions = comparison.head.model_versions
        if comparison.base and not plan.base.baseline:
            result.base.model_versions = comparison.base.model_versions
        result.sent_changes = changes_sent(project.root, result, comparison)
        result.task_patches = task_patches(comparison, resources.redaction)
        result.unreached = reach.unreached_changes(comparison)
        result.edited_lines_sent = reach.edited_lines_sent(comparison)
        resources.folder.save(result)
    return result, comparison.behaviour


def preview_diff(project: Project, request: DiffRequest) -> PlanResult | DiffResult:
    """Says what the diff would run, for --dry-run."""
    plan = plan_diff(project, request)
    if plan.refused:
        return _refusal(plan)
    with Resources(plan.versions, plan.settings) as resources:
        runner = Runner(resources)
        sampler = open_sampler(plan, runner)
        keys = keys_to_expect(plan, runner, sampler)
        sides = [
            preview(runner, subject, [sampler.request(key) for key in keys if key.side == side])
            for side, subject in sampler.subjects.items()
        ]
        findings = [*plan.findings, *calls_to_expect(plan, sampler)]
    findings += resources.findings
    if plan.gate.method == "evidence":
        message = "Further trials, of the tasks that are in doubt, depend on the results."
        findings.append(catalogue.MORE_TRIALS_POSSIBLE(message))
    selected = planned_tasks(plan.entries.values())
    return PlanResult(tasks=len(selected), sides=sides, selected=selected, findings=findings)


def _refusal(plan: DiffPlan) -> DiffResult:
    return diff_result(plan.heading, Scoreboard(), verdict([], plan.findings), plan.findings, Usage())


def _record_in_git_notes(project: Project, plan: DiffPlan, sampler: PairSampler, cache_id: str) -> list[Finding]:
    """Records only the first trials. Later ones were run because of how these came out, so they are biased."""
    findings: list[Finding] = []
    for side, subject in sampler.subjects.items():
        wanted = {name: [SampleKey(name, side, index) for index in range(count)] for name, count in plan.rounds.items()}
        first_trials = [
            (plan.entries_of[side][name], [sampler.trials[key] for key in keys])
            for name, keys in wanted.items()
            if all(key in sampler.trials for key in keys)
        ]
        if library := project.readable_library(subject.version):
            findings += record_scores(subject, library, first_trials, cache_id)
    return findings
