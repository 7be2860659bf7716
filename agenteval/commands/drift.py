"""`agenteval drift`: does the code behind a baseline, run live, still earn the stored scores?

`drift` is a diff whose base is only the stored scores and whose head is the code that earned them. So it has the diff's
tests and reports.

Nothing is replayed, and later commits make no difference. Today's `gate` says what counts as worse, but its
thresholds, minimums and `max_increase` do not apply. The code runs with the packages that are installed now, unless
it has `agent.setup`, and an `agent.url` without `serve` is whatever is deployed. A change to either, or to the
judge's model, shows as drift too.
"""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from agenteval.commands.diff.base import Base, BaseMode, other_rules, version_behind
from agenteval.commands.diff.comparison import Comparison
from agenteval.commands.diff.diff import GUARDS, run_plan
from agenteval.commands.diff.plan import DiffPlan, DiffRequest, plan_sides
from agenteval.commands.diff.result import Heading, Scoreboard, diff_result
from agenteval.commands.guards.running import see_why
from agenteval.core import catalogue
from agenteval.core.findings import Finding, verdict
from agenteval.core.results.reports import DiffResult, LibraryChanges, OnTrial, RunResult, Usage
from agenteval.suite.checks.registry import SCORING_VERSION
from agenteval.suite.config.gate import Gate
from agenteval.suite.options import Options
from agenteval.versions.project import Project
from agenteval.versions.repo.revisions import Range
from agenteval.versions.store.baselines import load_baseline
from agenteval.versions.store.runs import RunFolder
from agenteval.versions.version import Version

_ENOUGH_TRIALS = 4
_NOW = "now"  # what reports call head


def check_drift(project: Project, name: str, options: Options, progress: OnTrial | None = None) -> DiffResult:
    baseline = load_baseline(project.root, name)
    today = project.version(project.revisions.resolve(None))
    if baseline.scoring_version != SCORING_VERSION:
        finding = other_rules(baseline, name, runs_again=False)
        message = f"{baseline.ref} was earned under other scoring rules, so there is nothing to compare with."
        return _not_run(project, baseline, replace(finding, message=message))
    code = _code_behind(project, baseline, today)
    if code is None:
        message = f"Neither a commit here nor the working tree has the code and tasks behind {baseline.ref}."
        fix = f"Fetch the whole history. Or run `{_save_command(name, baseline)}` and commit the file."
        return _not_run(project, baseline, catalogue.DRIFT_CODE_GONE(message, fix))

    def guard(comparison: Comparison) -> Iterator[Finding]:
        return _findings(comparison, _save_command(name, baseline))

    return run_plan(project, _plan(project, baseline, code, today, options), [guard], progress)


def _code_behind(project: Project, baseline: RunResult, today: Version) -> Version | None:
    """A version with the baseline's code and every one of its tasks: a commit, or else the working tree."""
    commit = version_behind(project, baseline, today, today)
    if commit:
        commit = replace(commit, revision=replace(commit.revision, ref=commit.revision.commit[:7]))
    stored = {task.hash for task in baseline.tasks}
    for version in (commit, today):
        if version and version.fingerprint == baseline.fingerprint:
            library = project.readable_library(version)
            if library and stored <= {entry.hash for entry in library.entries.values()}:
                return version
    return None


def _plan(project: Project, baseline: RunResult, code: Version, today: Version, options: Options) -> DiffPlan:
    """Today's gate and redaction rules apply, so that they can be changed without saving the baseline again."""
    request = DiffRequest(common=True, options=replace(options, model=baseline.model, no_cache=True))
    base = Base(BaseMode.BASELINE_ONLY, None, baseline, [])
    rules = replace(code, config=code.config.model_copy(update={"gate": _what_is_worse(today.config.gate)}))
    plan = plan_sides(project, request, Range(code.revision, code.revision), base, rules, code)
    heading = replace(
        plan.heading,
        head=plan.heading.head.model_copy(update={"ref": _NOW}),
        config_changes=[],
        library_changes=LibraryChanges(),
        unchanged_code=True,
    )
    # The plan's findings are about what a branch changes. A report of drift names every task that fell.
    versions = list(dict.fromkeys([today, code]))
    return replace(plan, heading=heading, versions=versions, findings=(), confirm_all=True)


def _what_is_worse(gate: Gate) -> Gate:
    """The gate without the bars that a change must clear, such as thresholds. The baseline may never have met them."""
    kept = {name: getattr(gate, name) for name in ("method", "alpha", "min_delta", "margin")}
    metrics = {name: limits.model_copy(update={"min": None}) for name, limits in gate.metrics.items()}
    return Gate().model_copy(update=kept | {"metrics": metrics})


def _findings(comparison: Comparison, save: str) -> Iterator[Finding]:
    """The diff's findings. Those that speak of a branch, or of running base, are reworded."""
    tasks = {task.id: task for task in comparison.scores.tasks}
    maybe_outage = bool(comparison.decision and comparison.decision.outage_possible)
    findings = [finding for guard in GUARDS for finding in guard(comparison)]
    confirmed = verdict((task.status for task in tasks.values()), findings) == "regressed"
    blocking = [finding for finding in findings if finding.effect == "blocks"]
    for finding in findings:
        if finding.code == catalogue.TOO_FEW_STORED_TRIALS.code and finding.task:
            if confirmed:
                continue  # the verdict is known, and the task's row says that it is lower
            then, now = tasks[finding.task].base, tasks[finding.task].head
            message = (
                f"{finding.task} looks broken ({then.passed}/{then.scored} → {now.passed}/{now.scored} passed), "
                "but the baseline has too few trials to confirm it."
            )
            yield replace(finding, message=message, fix=f"{see_why(finding.task)} Once it passes, run `{save}`.")
        elif finding.code == catalogue.BASE_NEEDED.code and maybe_outage:
            continue  # reported below
        elif finding.effect == "blocks":
            yield replace(finding, fix=f"To accept the new scores, run `{save}`." if finding is blocking[-1] else "")
        elif finding.code == catalogue.METRIC_MISSING.code:
            yield replace(finding, fix=f"If that is expected, run `{save}`.")
        else:
            yield finding

    # Where the stored trials were few or mixed, the gate can find no drop to doubt although nothing passes any more.
    once_passed = [task for task in tasks.values() if task.base.passed and task.head.scored]
    all_fail = once_passed and not any(task.head.passed for task in tasks.values())
    if (maybe_outage or all_fail) and not confirmed:
        message = "No task kept passing, so a worse model cannot be told from an outage of the provider."
        worst = min(tasks.values(), key=lambda task: task.delta or 0)
        fix = f"Run it again later. If it stays, it is no outage. {see_why(worst.id)}"
        yield catalogue.NOTHING_PASSES_NOW(message, fix)


def _save_command(name: str, baseline: RunResult) -> str:
    """The command that saves the baseline anew, live, and with enough trials to confirm that one task broke."""
    trials = max(_ENOUGH_TRIALS, min((task.trials for task in baseline.tasks), default=0))
    model = ["--model", baseline.model] if baseline.model else []
    return shlex.join(["agenteval", "baseline", "save", name, *model, "--trials", str(trials), "--no-cache"])


def _not_run(project: Project, baseline: RunResult, why: Finding) -> DiffResult:
    now = baseline.model_copy(update={"ref": _NOW, "model_versions": None})
    heading = Heading(base=baseline, head=now, method="evidence", library_changes=LibraryChanges(), unchanged_code=True)
    result = diff_result(heading, Scoreboard(), "incomplete", [why], Usage())
    RunFolder(project.root).save(result)  # or `report` would give an earlier verdict in its place
    return result
