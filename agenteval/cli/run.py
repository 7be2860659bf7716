from typing import TYPE_CHECKING

import click

from agenteval.cli import options as shared
from agenteval.cli.output import Output

if TYPE_CHECKING:
    from agenteval.trials.options import Options


@click.command("run")
@click.argument("ref", required=False)
@shared.thresholds
@shared.running
@shared.dry_run
@shared.reporting
def command(
    ref: str | None,
    threshold: float | None,
    min_pass_rate: float | None,
    options: "Options",
    dry_run: bool,
    output: Output,
) -> int:
    """Score one version: REF, or the working tree."""
    from agenteval.workflows.project import Project
    from agenteval.workflows.run import plan_run, run_version

    if dry_run:
        return output.emit(plan_run(Project(), ref, options))
    with shared.with_progress(options) as options:
        result = run_version(Project(), ref, options, threshold, min_pass_rate)
    return output.emit(result)
