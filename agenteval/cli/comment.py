from pathlib import Path
from typing import TYPE_CHECKING

import click

from agenteval.cli import options as shared
from agenteval.cli.output import Output, progress_bar, say, warn
from agenteval.errors import AgentevalError

if TYPE_CHECKING:
    from agenteval.engine.options import Options


@click.command("comment")
@click.option("--from", "saved", type=click.Path(path_type=Path), help="Post this JSON result, and run nothing.")
@click.option("--dry-run", is_flag=True, help="Print the comment, and post nothing. The diff still runs.")
@click.option("--name", default="default", help="Keep a comment apart from other jobs' on the same request.")
@shared.blame
@shared.running
@shared.reporting
def command(saved: Path | None, dry_run: bool, name: str, blame: bool, options: "Options", output: Output) -> int:
    """In CI: diff the pull or merge request, comment on it, and exit with the diff's code."""
    import io
    import os
    from contextlib import redirect_stdout

    from agenteval.engine.options import Options
    from agenteval.forges.changes import diff_change, find_forge
    from agenteval.forges.comment import Commenter
    from agenteval.project import Project
    from agenteval.store.runs import parse_result

    if saved and (
        blame or options.selection or options != Options(selection=options.selection, scheduler=options.scheduler)
    ):
        raise AgentevalError("--from runs nothing, so options for running do not apply. Leave them out.")
    if (forge := find_forge(os.environ)) is None and not dry_run:
        raise AgentevalError("This is neither GitHub Actions nor GitLab CI. To see the comment here, add --dry-run.")
    commenter = Commenter(forge, name, os.environ)
    change = forge.change() if forge and not saved else None
    try:
        with progress_bar() as progress:
            if saved:
                result = parse_result(saved.read_bytes(), str(saved))
            else:
                result = diff_change(Project(), change, options, blame, progress)
    except Exception as error:
        if not dry_run:
            warn(commenter.publish(commenter.failure_body(error)))
        raise
    if dry_run:
        say(commenter.body(result))
        with redirect_stdout(io.StringIO()):  # the files are still wanted
            return output.emit(result)
    try:
        return output.emit(result)
    finally:
        warn(commenter.publish(commenter.body(result)))
