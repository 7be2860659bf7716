"""The `coverage` command: which lines of the agent's prompts the tasks guard.

`unguarded` has no bound on its errors. The search misses most lines without which a task still passes half of the
time, and a ban that matters only beside another unguarded line. A version that does not start, or crashes
before its first model call, proves nothing.

It exits 0 however many lines are unguarded, and 4 if no task passes or a cap or an outage stopped it. A change to
the agent's files, or another choice of `--file`, starts the search again.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from agenteval.commands.coverage_search import CoverageSearch
from agenteval.commands.drafts.drafting import Drafter, DraftRequest, cost_of_drafting
from agenteval.commands.guards.running import one_version_ran
from agenteval.commands.prompt_trials import PromptTrials
from agenteval.commands.run import selected
from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError
from agenteval.core.findings import Finding
from agenteval.core.results.reports import OnTrial, PlanResult
from agenteval.core.results.searches import CoverageResult
from agenteval.core.wording import plural, shorten
from agenteval.gateway.budget import RAISE_THE_CAP
from agenteval.runner.facts import facts_of
from agenteval.runner.preflight import preview, require_runnable
from agenteval.runner.resources import Resources
from agenteval.runner.runner import Runner
from agenteval.runner.trial import TrialRequest
from agenteval.stats.search.coverage import ERROR_RATE, Coverage
from agenteval.suite.options import Options
from agenteval.versions.project import Project, stamp
from agenteval.versions.store.runs import save_coverage
from agenteval.versions.version import Version

_USUAL_TRIALS = 16  # of each task, in the simulations of benchmarks/coverage.py


def measure_coverage(
    project: Project,
    ref: str | None,
    files: Sequence[Path],
    options: Options,
    progress: OnTrial | None = None,
    draft: DraftRequest | None = None,
) -> CoverageResult:
    version = project.version(project.revisions.resolve(ref))
    named = [_in_version(project, version, file) for file in files]
    entries = {entry.id: entry for entry in selected(project, version, options.selection)}
    if draft:
        draft.require_possible(version, options)
    with Resources([version], options.trial_settings(version.config)) as resources:
        runner = Runner(resources, progress)
        require_runnable(resources, list(entries.values()))
        trials = PromptTrials(project, version, entries, runner, options.model, named)
        search, numbers = CoverageSearch(trials), range(len(trials.prompt.lines))
        if not numbers and not search.stopped:
            raise _no_prompt(named)
        found = search.run(numbers)
        findings = _findings(found, len(entries), [] if named else trials.prompt.not_examined())
        guarding = {task for tasks in found.guards.values() for task in tasks}
        result = CoverageResult(
            version=stamp(version, project.library(version), options.model),
            error_rate=ERROR_RATE,
            tasks=len(entries),
            idle_tasks=[task for task in entries if task not in guarding and task not in found.stopped],
            lines=[search.describe(number, found) for number in numbers],
            findings=[*findings, *one_version_ran(facts_of(runner, trials.subject))],
        )
        if draft:
            result = _with_drafts(result, trials, draft, with_tools=bool(named))
        result = result.amended(*resources.findings, usage=resources.usage)
    save_coverage(project.root, result)
    return result


def preview_coverage(
    project: Project, ref: str | None, files: Sequence[Path], options: Options, draft: DraftRequest | None = None
) -> PlanResult:
    """Says what would be run, for --dry-run."""
    version = project.version(project.revisions.resolve(ref))
    for file in files:
        _in_version(project, version, file)
    entries = selected(project, version, options.selection)
    if draft:
        draft.require_possible(version, options)
    with Resources([version], options.trial_settings(version.config)) as resources:
        require_runnable(resources, entries)
        subject = resources.subject("head", version, options.model)
        side = preview(Runner(resources), subject, [TrialRequest(subject, entry, "0") for entry in entries])
    message = (
        "Those trials find the prompts. The search then runs each task many times without some lines: for a prompt of "
        f"20 lines, about {_USUAL_TRIALS * len(entries):,} trials in all, less any that are cached."
    )
    findings = [*resources.findings, catalogue.MORE_TRIALS_POSSIBLE(message), *([cost_of_drafting()] if draft else [])]
    return PlanResult(tasks=len(entries), sides=[side], findings=findings)


def _with_drafts(
    result: CoverageResult, trials: PromptTrials, draft: DraftRequest, *, with_tools: bool
) -> CoverageResult:
    """Tools' descriptions are many and seldom hold a rule, so they get drafts only where their file is named."""
    if result.exit_code:
        return result.amended(catalogue.NOT_DRAFTED("Nothing is drafted until the search for guards is complete."))
    unguarded = {number: line for number, line in enumerate(result.lines) if line.status == "unguarded"}
    wanted = {number: line for number, line in unguarded.items() if with_tools or not line.in_tool}
    drafter = Drafter(trials, draft)
    findings = drafter.draft(wanted)
    if left_out := len(unguarded) - len(wanted):
        message = f"--draft left out {plural(left_out, 'unguarded line')} of the tools' descriptions."
        findings.append(catalogue.NOT_DRAFTED(message, "To draft for those, name their file with --file."))
    if drafter.stopped:
        findings.append(_unfinished(f"--draft did not finish: {drafter.stopped}"))
    return result.amended(*findings, **dict(drafter.result))


def _unfinished(message: str) -> Finding:
    """A cap's own message already ends with the next step, which is then not given twice."""
    if message.endswith(RAISE_THE_CAP):
        return catalogue.COVERAGE_UNFINISHED(message.removesuffix(RAISE_THE_CAP).rstrip(), RAISE_THE_CAP)
    return catalogue.COVERAGE_UNFINISHED(message)


def _no_prompt(named: Sequence[str]) -> AgentevalError:
    if named:
        return AgentevalError(f"{named[0]} has no sentence that could be a prompt. Name another file.")
    fix = "Name the prompt's files with --file."
    return AgentevalError(f"No sentence that the model was sent was found in a file in git. {fix}")


def _in_version(project: Project, version: Version, file: Path) -> str:
    path = Path(os.path.relpath(file.resolve(), project.root)).as_posix()
    if path not in version.revision.tree.paths:
        raise AgentevalError(f"{file} is not a file of {version.revision.ref}. Check the path, and that git sees it.")
    return path


def _findings(found: Coverage, tasks: int, not_examined: Sequence[str]) -> Iterator[Finding]:
    if found.stopped:
        task, reason = next(iter(found.stopped.items()))
        message = f"The search did not finish for {plural(len(found.stopped), 'task')}, such as {task}: {reason}"
        yield _unfinished(message)
    if len(found.failing) == tasks:
        message = "Every task fails with the whole prompt, so no line could be tried."
        yield catalogue.COVERAGE_UNFINISHED(message, "See why with `agenteval run`.")
    elif found.failing:
        message = f"{plural(len(found.failing), 'task')} failed with the whole prompt, such as {found.failing[0]}."
        yield catalogue.COVERAGE_TASK_FAILS(message)
    if found.erratic:
        message = f"{plural(len(found.erratic), 'task')} failed at random, or only when many lines were deleted at once"
        fix = "They may guard more lines than is shown."
        yield catalogue.COVERAGE_TASK_ERRATIC(f"{message}, such as {found.erratic[0]}.", fix)
    if not_examined:
        example = shorten(not_examined[0], 80)
        message = f"{plural(len(not_examined), 'line')} that the model is sent went unexamined, such as `{example}`."
        yield catalogue.COVERAGE_LINES_MISSED(message)
