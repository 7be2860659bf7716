from typing import TYPE_CHECKING, Any

import click

from agenteval.cli import options as shared
from agenteval.cli.output import Output, watching

if TYPE_CHECKING:
    from agenteval.engine.options import Options


@click.command("diff")
@click.argument("range", required=False)
@click.option("--baseline", metavar="NAME", help="Compare with baselines/NAME.json, as committed on the base side.")
@click.option("--tasks-from", metavar="head|base|both|REF", help="Run both versions on this library of tasks.")
@shared.common
@click.option("--strict", is_flag=True, help="Also block on drops that were seen but not confirmed.")
@click.option("--confirm-gains", is_flag=True, help="Spend trials on confirming gains too.")
@click.option("--base-model", metavar="NAME", help="Base's model, where --model should apply to head alone.")
@shared.blame
@shared.thresholds
@shared.running
@shared.dry_run
@shared.reporting
def command(options: "Options", blame: bool, dry_run: bool, output: Output, **given: Any) -> int:
    """Compare two versions, task by task, and give a verdict.

    \b
    RANGE is as for git diff:
      A..B     the two tips
      A...B    where B left A, against B
      A        A against the working tree
      (none)   where this branch left the default branch, against the working tree
    """
    from agenteval.commands.blame import add_culprits
    from agenteval.diffing.diff import diff_versions, plan_diff
    from agenteval.diffing.plan import DiffRequest
    from agenteval.project import Project
    from agenteval.results.reports import DiffResult

    project, request = Project(), DiffRequest(**given)
    with shared.with_progress(options) as shown:
        result = (plan_diff if dry_run else diff_versions)(project, request, shown)
    if blame and isinstance(result, DiffResult):
        with watching() as watch:
            add_culprits(project, request, options, result, watch)
    return output.emit(result)
