import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agenteval.cli import options as shared
from agenteval.cli.output import say, tell_notices, watching

if TYPE_CHECKING:
    from agenteval.engine.options import Options


def _apply_command(patch: Path, top: Path) -> str:
    if Path.cwd() == top:
        return f"git apply {shlex.quote(str(patch))}"
    # From a subfolder, git would skip the files outside it without a word.
    return f"git -C {shlex.quote(str(top))} apply {shlex.quote(str(patch.resolve()))}"


@click.command("blame")
@click.argument("task")
@click.argument("range", required=False)
@click.option(
    "--patch",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the revert of the answer to this file, for git apply.",
)
@shared.tasks_from
@shared.running
@shared.as_table_or_json
def command(
    task: str, range: str | None, patch: Path | None, tasks_from: str | None, options: "Options", format: str
) -> int:
    """Find the lines that broke TASK, by running base with parts of the diff applied.

    RANGE is as for diff. Exits 0 with a proved answer, and 4 without. Run it again to resume.
    """
    from agenteval.commands.blame import blame_task
    from agenteval.diffing.plan import DiffRequest
    from agenteval.findings import Finding
    from agenteval.project import Project
    from agenteval.report.formats import as_json
    from agenteval.report.search_table import render_blame
    from agenteval.store.files import write_whole

    if options.selection or options.trials:
        raise click.UsageError("blame takes one TASK and decides how often to run it. Leave out filters and --trials.")
    project = Project()
    with watching() as watch:
        report, revert = blame_task(
            project, task, DiffRequest(range=range, tasks_from=tasks_from, options=options), watch
        )
    next_step = "For the revert, add --patch FILE."
    if patch and revert:
        write_whole(patch, revert)
        next_step = f"Revert it: {_apply_command(patch, project.repo.top)}"
    elif patch:
        report = report.amended(Finding("no-patch", "note", f"With no answer, {patch} was not written."))
    tell_notices(report.notices)
    say(as_json(report) if format == "json" else render_blame(report, next_step))
    return report.exit_code
