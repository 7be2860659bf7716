from typing import TYPE_CHECKING

import click

from agenteval.cli import options as shared
from agenteval.cli.output import Output

if TYPE_CHECKING:
    from agenteval.engine.options import Options


@click.command("run")
@click.argument("ref", required=False)
@shared.thresholds
@shared.running_by_model
@shared.dry_run
@shared.reporting
def command(
    ref: str | None,
    threshold: float | None,
    min_pass_rate: float | None,
    by_model: list["Options"],
    dry_run: bool,
    output: Output,
) -> int:
    """Score one version: REF, or the working tree. Repeat --model for several models side by side."""
    from agenteval.commands.models import plan_models, run_models
    from agenteval.commands.run import plan_run, run_version
    from agenteval.project import Project

    project, options = Project(), by_model[0]
    models = [one.model for one in by_model if one.model]
    several = len(models) > 1
    if dry_run:
        return output.emit(plan_models(project, ref, options, models) if several else plan_run(project, ref, options))
    with shared.with_progress(options) as options:
        result = (
            run_models(project, ref, options, models, threshold, min_pass_rate)
            if several
            else run_version(project, ref, options, threshold, min_pass_rate)
        )
    return output.emit(result)
