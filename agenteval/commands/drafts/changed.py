"""`diff --draft`: drafts for the lines of the prompts that head adds or edits, and that no task guards.

For a line that head edits, "without the line" means with base's wording, so a clause that is added to a guarded line
gets its own draft. The exit code stays the diff's, and a refused diff drafts nothing.
"""

import time
from dataclasses import replace

from agenteval.commands.coverage_search import CoverageSearch
from agenteval.commands.diff.plan import DiffPlan, DiffRequest, plan_diff
from agenteval.commands.drafts.drafting import Drafter, DraftRequest, cost_of_drafting
from agenteval.commands.prompt_lines import PromptLines
from agenteval.commands.prompt_trials import PromptTrials
from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError
from agenteval.core.results.reports import DiffResult, OnTrial, PlanResult
from agenteval.core.wording import first_few, plural
from agenteval.runner.resources import Resources
from agenteval.runner.runner import Runner
from agenteval.versions.project import Project
from agenteval.versions.prompts.earlier_wording import Wording, earlier_wordings, words_of
from agenteval.versions.prompts.lines import PromptLine, lines_of
from agenteval.versions.repo.tree import Tree


def require_draftable(project: Project, request: DiffRequest, draft: DraftRequest) -> None:
    """Raises if nothing could be drafted, before the diff is paid for."""
    draft.require_possible(plan_diff(project, request).head, request.options)


def with_cost_of_drafting(preview: PlanResult | DiffResult) -> PlanResult | DiffResult:
    if isinstance(preview, DiffResult):
        return preview
    message = "--draft then runs each task a few times without the changed lines, to see which are guarded."
    return preview.amended(catalogue.MORE_TRIALS_POSSIBLE(message, ""), cost_of_drafting())


def with_drafts(
    project: Project, request: DiffRequest, result: DiffResult, draft: DraftRequest, progress: OnTrial | None = None
) -> DiffResult:
    """A finished diff, with drafts for its changed lines. It is saved again as the last result.

    What the diff spent counts against its caps, and its verdict stands whatever happens here.
    """
    if result.verdict == "refused":
        return result.amended(catalogue.NOT_DRAFTED("Nothing is drafted, since the diff was refused."))
    drafted = result
    try:
        plan = plan_diff(project, request)
        if plan.head.fingerprint != result.head.fingerprint:
            raise AgentevalError(f"{result.head.ref} changed during the diff.")
        settings = plan.settings
        if settings.max_seconds is not None:
            settings = replace(settings, max_seconds=max(0, settings.max_seconds - (time.monotonic() - draft.began)))
        with Resources(plan.versions, settings, spent=result.usage) as resources:
            try:
                drafted = _draft(project, plan, result, draft, Runner(resources, progress), request.options.model)
            except AgentevalError as error:
                drafted = result.amended(
                    catalogue.NOT_DRAFTED(f"--draft stopped: {resources.redaction.text(str(error))}")
                )
            drafted = drafted.amended(usage=resources.usage)
            resources.folder.save(drafted)
    except AgentevalError as error:
        drafted = drafted.amended(catalogue.NOT_DRAFTED(f"--draft stopped: {error}"))
    return drafted


def _draft(
    project: Project, plan: DiffPlan, result: DiffResult, draft: DraftRequest, runner: Runner, model: str | None
) -> DiffResult:
    if plan.base.version is None:
        raise AgentevalError(f"it needs the code behind {result.base.ref}. Fetch the commit behind the baseline.")
    own = project.library(plan.head).entries | project.input_tasks(plan.head)
    entries = {task: entry for task, entry in own.items() if task in plan.entries}
    if not entries:
        raise AgentevalError(f"{result.head.ref} has none of the tasks that were compared.")
    trials = PromptTrials(project, plan.head, entries, runner, model)
    changed = _changed_lines(trials.prompt, plan.base.version.revision.tree, plan.head.revision.tree)
    trials.earlier = _earlier_wordings(trials.prompt, changed, plan.base.version.revision.tree)
    search = CoverageSearch(trials)
    found = search.run(changed)
    if found.stopped:
        raise AgentevalError(next(iter(found.stopped.values())))
    if unsent := sum(change.kind == "line" for change in result.unreached):
        message = f"No trial sent the model {plural(unsent, 'changed line')}, and --draft works only on what is sent."
        result = result.amended(catalogue.NOT_DRAFTED(message, "Add a task or an input that reaches each."))
    elif not changed:
        message = f"Nothing is drafted: {result.head.ref} adds or edits no line that the model is sent."
        result = result.amended(catalogue.NOT_DRAFTED(message))
    if not changed:
        return result

    lines = {number: search.describe(number, found) for number in changed}
    drafter = Drafter(trials, draft)
    findings = drafter.draft({number: line for number, line in lines.items() if line.status != "guarded"})
    if guarded := [line for line in lines.values() if line.status == "guarded"]:
        places = first_few([f"{line.path}:{line.line} by {line.tasks[0]}" for line in guarded], 5)
        message = f"Tasks already guard {plural(len(guarded), 'changed line')}: {places}."
        findings.append(catalogue.NOT_DRAFTED(f"{message} They fail when the change is undone."))
    if drafter.stopped:
        findings.append(catalogue.NOT_DRAFTED(f"--draft stopped: {drafter.stopped}"))
    return result.amended(*findings, **dict(drafter.result))


def _changed_lines(prompt: PromptLines, base: Tree, head: Tree) -> list[int]:
    """Head's lines whose words base has on no line of a changed file. A line that only moved is not among them."""
    paths = base.changed_paths(head)
    in_base = set()
    # A file that head deletes may be where a line came from.
    read = [path for path in sorted(paths) if base.is_file(path) and (path in prompt.sources or path not in head.paths)]
    for path, content in base.read(read).items():
        in_base |= {words_of(line.text) for line in lines_of(path, content.decode(errors="surrogateescape"))}
    return [at for at, line in enumerate(prompt.lines) if line.path in paths and words_of(line.text) not in in_base]


def _earlier_wordings(prompt: PromptLines, changed: list[int], base: Tree) -> dict[int, Wording]:
    """Base's wording of those changed lines that head edits, and does not add."""
    paths = sorted({prompt.lines[at].path for at in changed})
    wordings: dict[PromptLine, Wording] = {}
    for path, content in base.read([path for path in paths if base.is_file(path)]).items():
        wordings |= earlier_wordings(path, content.decode(errors="surrogateescape"), prompt.sources[path])
    return {at: wordings[prompt.lines[at]] for at in changed if prompt.lines[at] in wordings}
