"""Commands that score a version, or compare two."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agenteval.core.errors import AgentevalError
from agenteval.ui.cli import options as shared
from agenteval.ui.cli.help import Group
from agenteval.ui.cli.progress import progress_bar, search_progress
from agenteval.ui.report.console import warn
from agenteval.ui.report.output import Output

if TYPE_CHECKING:
    from agenteval.commands.drafts.drafting import DraftRequest
    from agenteval.suite.library.selection import Selection
    from agenteval.suite.options import Options


@shared.command("run")
@click.argument("ref", required=False)
@click.option("--failed", is_flag=True, help="Only the tasks that did not pass the last time that they ran.")
@click.option("--message", metavar="TEXT", help="Run only this input, and print the tool calls and the answer.")
@shared.inputs
@shared.thresholds
@shared.running_by_model
@shared.dry_run
@shared.reporting
def run_command(by_model: list["Options"], inputs: Path | None, dry_run: bool, output: Output, **given: Any) -> int:
    """Score one version: REF, or the working tree.

    A failing task is listed with its answer and the reason. The command still exits 0, unless the scores miss a
    threshold. Repeat --model for several models side by side.

    With --failed, each task goes by the latest saved run or diff that has it, on the same model if there is one.
    A task that failed only some trials gets as many again, unless --trials is given. Known failures are left out.
    If no task is left, nothing is run and the command exits 2.

    With --message, the agent has its own tools and those of tasks/_defaults.yaml.
    """
    from agenteval.commands.run import RunRequest, preview_models, preview_run, run_models, run_version

    project, request = shared.project(output, inputs), RunRequest(options=by_model[0], **given)
    models = [one.model for one in by_model if one.model]
    several = len(models) > 1
    if dry_run:
        plan = preview_models(project, request, models) if several else preview_run(project, request)
        return output.for_dry_run().emit(plan)
    with progress_bar() as progress:
        result = run_models(project, request, models, progress) if several else run_version(project, request, progress)
    picked = request.failed or bool(request.options.selection.ids)
    return replace(output, picked=picked).emit(result, project.root)


@shared.command("diff")
@click.argument("range", required=False)
@click.argument("tip", metavar="[HEAD]", required=False)
@shared.inputs
@click.option("--baseline", metavar="NAME", help="Compare with baselines/NAME.json, as committed on the base side.")
@click.option("--tasks-from", metavar="head|base|both|REF", help="Where the versions' tasks differ, run these on both.")
@shared.common
@click.option("--strict", is_flag=True, help="Also block on drops that were seen but not confirmed.")
@click.option("--quick", is_flag=True, help="Run head once, skip tasks that never pass, and run base only to confirm.")
@click.option("--confirm-all", is_flag=True, help="Go on confirming tasks after the diff is known to block.")
@click.option("--confirm-gains", is_flag=True, help="Spend trials on confirming gains too.")
@click.option("--require", type=click.Choice(["better", "no-worse"]), help="Exit 0 only if head is shown to be this.")
@click.option("--margin", type=float, help="The fall in mean score that counts as no worse, such as 0.02.")
@click.option("--prefer", metavar="TEXT", help='Have the judge pick a side of each task, by "the more helpful answer".')
@click.option("--base-model", metavar="NAME", help="Base's model, where --model should apply to head alone.")
@shared.blame
@shared.drafting("the prompt lines that head adds or edits")
@shared.thresholds
@shared.running
@shared.dry_run
@shared.reporting
def diff_command(
    inputs: Path | None, blame: bool, draft: "DraftRequest | None", dry_run: bool, output: Output, **given: Any
) -> int:
    """Compare two versions of the agent, and say whether it got worse.

    \b
    What is compared (base against head):
      A..B     A against B
      A        A against the working tree
      A...B    where B left A, against B
      A B      exactly the two tips
      (none)   where this branch left the default branch, against the working tree

    In the first two, if A is the default branch and has moved on, the diff starts where the other side left it.
    """
    from agenteval.commands.diff.diff import diff_versions, preview_diff
    from agenteval.commands.diff.plan import DiffRequest

    project, request = shared.project(output, inputs), DiffRequest(blame=blame, **given)
    if draft:
        from agenteval.commands.drafts.changed import require_draftable, with_cost_of_drafting, with_drafts

        require_draftable(project, request, draft)
    if dry_run:
        preview = preview_diff(project, request)
        return output.for_dry_run().emit(with_cost_of_drafting(preview) if draft else preview)
    with progress_bar() as progress:
        result = diff_versions(project, request, progress)
    if blame:
        from agenteval.commands.blame import with_culprits

        with search_progress() as watch:
            result = with_culprits(project, request, result, watch)
    if draft:
        with progress_bar() as progress:
            result = with_drafts(project, request, result, draft, progress)
    return output.emit(result)


@shared.command("drift")
@click.option("--baseline", default="default", metavar="NAME", help="Test baselines/NAME.json. Default: default.")
@shared.running_live
@shared.reporting
def drift_command(baseline: str, options: "Options", output: Output) -> int:
    """Run a baseline's own code live, to see whether a model or service got worse.

    Nothing is replayed. Exits 1 if it is confirmed worse than the stored scores, and 4 if that could not be told.
    """
    from agenteval.commands.drift import check_drift

    with progress_bar() as progress:
        result = check_drift(shared.project(output), baseline, options, progress)
    return output.emit(result)


@shared.command("compare")
@click.argument("base", type=shared.EXISTING_FILE)
@click.argument("head", type=shared.EXISTING_FILE)
@shared.common
@shared.selecting
@shared.reporting
def compare_command(base: Path, head: Path, common: bool, selection: "Selection", output: Output) -> int:
    """Compare two saved run reports or baselines.

    It runs nothing, so it takes each drop at face value, as `gate.method: delta` does.
    """
    from agenteval.commands.compare import compare, read_scores
    from agenteval.suite.config.gate import Gate

    try:
        project = shared.project(output)
    except AgentevalError:
        project = None  # two files need no repository
    config = project.config_on_disk() if project else None
    gate = config.gate if config else Gate()
    return output.emit(compare(read_scores(base), read_scores(head), gate, selection, common))


@shared.command("check")
@click.argument("ref", required=False)
@shared.inputs
@shared.running
@shared.as_table_or_json
def check_command(ref: str | None, inputs: Path | None, options: "Options", output: Output) -> int:
    """Test the set-up: the agent, the model and every task.

    It pays for one live trial, replays it, and sees that the message reaches a model. It plays each task's `solution`,
    and sees that doing nothing fails the task.

    Exits 1 if a task cannot pass or cannot fail, and otherwise 4 if the agent, the model, a tool or a hook fails.
    """
    from agenteval.commands.check import check
    from agenteval.commands.run import RunRequest
    from agenteval.ui.hook.script import pushes_are_checked

    project = shared.project(inputs=inputs)
    result = check(project, RunRequest(ref=ref, options=options))
    result.items.append(pushes_are_checked(project))
    return output.emit(result)


@click.group("baseline", cls=Group)
def baseline_group() -> None:
    """Keep scores in baselines/NAME.json, for `diff --baseline` and `drift`."""


@baseline_group.command()
@click.argument("name", default="default")
@click.option("--ref", metavar="REF", help="Score this version, not the working tree.")
@shared.running
@shared.dry_run
@shared.reporting
def save(name: str, ref: str | None, options: "Options", dry_run: bool, output: Output) -> int:
    """Score every task and save the result, unless something could not be evaluated.

    It follows `run.sets` and refuses filters. Saving the same scores for the same code leaves the file alone.
    """
    from agenteval.commands.run import RunRequest, preview_run, run_for_baseline

    request = RunRequest(ref=ref, options=options)
    if dry_run:
        return output.for_dry_run().emit(preview_run(shared.project(output), request))
    with progress_bar() as progress:
        result, outcome = run_for_baseline(shared.project(output), name, request, progress)
    code = output.emit(result)
    warn(outcome)
    return code


@baseline_group.command("list")
@shared.as_table_or_json
def list_command(output: Output) -> int:
    """List the saved baselines."""
    from agenteval.commands.listing import list_baselines

    return output.emit(list_baselines(shared.project()))


@baseline_group.command()
@click.argument("name", default="default")
@shared.reporting
def show(name: str, output: Output) -> int:
    """Print a baseline's scores."""
    from agenteval.versions.store.baselines import load_baseline

    return output.emit(load_baseline(shared.project(output).root, name))


COMMANDS = (run_command, diff_command, drift_command, compare_command, check_command, baseline_group)
