from pathlib import Path
from typing import TYPE_CHECKING

import click

from agenteval.cli import options as shared
from agenteval.cli.output import Output
from agenteval.errors import AgentevalError

if TYPE_CHECKING:
    from agenteval.library.selection import Selection

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("compare")
@click.argument("base", type=_FILE)
@click.argument("head", type=_FILE)
@shared.common
@shared.selecting
@shared.reporting
def command(base: Path, head: Path, common: bool, selection: "Selection", output: Output) -> int:
    """Compare two saved run reports or baselines. Runs nothing."""
    from agenteval.commands.compare import compare, read_scores
    from agenteval.config import Gate
    from agenteval.project import Project

    try:
        project = Project()
    except AgentevalError:
        project = None  # two files need no repository
    config = project.config_on_disk() if project else None
    return output.emit(
        compare(read_scores(base), read_scores(head), config.gate if config else Gate(), selection, common)
    )
