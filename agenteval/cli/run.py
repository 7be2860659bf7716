from typing import TYPE_CHECKING, Any

import click

from agenteval.cli import options as shared
from agenteval.cli.output import Output, progress_bar

if TYPE_CHECKING:
    from agenteval.engine.options import Options


@click.command("run")
@click.argument("ref", required=False)
@shared.thresholds
@shared.running_by_model
@shared.dry_run
@shared.reporting
def command(by_model: list["Options"], dry_run: bool, output: Output, **given: Any) -> int:
    """Score one version: REF, or the working tree. Repeat --model for several models side by side."""
    from agenteval.commands.models import preview_models, run_models
    from agenteval.commands.run import RunRequest, preview_run, run_version
    from agenteval.project import Project

    project, request = Project(), RunRequest(options=by_model[0], **given)
    models = [one.model for one in by_model if one.model]
    several = len(models) > 1
    if dry_run:
        return output.emit(preview_models(project, request, models) if several else preview_run(project, request))
    with progress_bar() as progress:
        result = run_models(project, request, models, progress) if several else run_version(project, request, progress)
    return output.emit(result)
