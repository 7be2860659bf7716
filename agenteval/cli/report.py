from pathlib import Path

import click

from agenteval.cli import options as shared
from agenteval.cli.output import Output


@click.command("report")
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@shared.reporting
def command(file: Path | None, output: Output) -> None:
    """Give the last result, or one saved as JSON, in another format. Runs nothing, and exits 0 whatever the verdict."""
    from agenteval.commands.recent import latest, read_result
    from agenteval.repo.git import Repo

    output.emit(read_result(file) if file else latest(Repo.discover().project))
