"""The command that writes checks from what the agent steadily does."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agenteval.ui.cli import options as shared
from agenteval.ui.cli.progress import progress_bar
from agenteval.ui.report.output import Output

if TYPE_CHECKING:
    from agenteval.suite.options import Options


@shared.command("pin")
@click.argument("tasks", nargs=-1, metavar="[TASK]...")
@shared.inputs
@shared.running
@shared.dry_run
@shared.as_table_or_json
def pin_command(tasks: tuple[str, ...], inputs: Path | None, options: "Options", dry_run: bool, output: Output) -> int:
    """Write checks for tasks that have none, from what the agent does every time.

    It pins the tools that are called or not, steady arguments, the shape of a JSON answer and the final state, once
    they have held in new trials. That takes over 20 trials a task, which --dry-run prices. Nothing is committed.

    Exits 4 if a task's trials failed or a file cannot be edited. Otherwise it exits 0, also where nothing was steady.
    """
    from agenteval.commands.pin.pin import pin_tasks, preview_pin

    project = shared.project(output, inputs)
    options = replace(options, selection=replace(options.selection, ids=[*options.selection.ids, *tasks]))
    if dry_run:
        return output.for_dry_run().emit(preview_pin(project, options))
    with progress_bar() as progress:
        result = pin_tasks(project, options, progress)
    return output.emit(result)


COMMANDS = (pin_command,)
