from typing import Any

import click

from agenteval.cli import options as shared
from agenteval.cli.output import Output, progress_bar, watching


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
def command(blame: bool, dry_run: bool, output: Output, **given: Any) -> int:
    """Compare two versions, task by task, and give a verdict.

    \b
    RANGE is as for git diff:
      A..B     the two tips
      A...B    where B left A, against B
      A        A against the working tree
      (none)   where this branch left the default branch, against the working tree
    """
    from agenteval.commands.blame import with_culprits
    from agenteval.diffing.diff import diff_versions, preview_diff
    from agenteval.diffing.plan import DiffRequest
    from agenteval.project import Project

    project, request = Project(), DiffRequest(**given)
    if dry_run:
        return output.emit(preview_diff(project, request))
    with progress_bar() as progress:
        result = diff_versions(project, request, progress)
    if blame:
        with watching() as watch:
            result = with_culprits(project, request, result, watch)
    return output.emit(result)
