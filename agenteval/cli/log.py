import click

from agenteval.cli import options as shared
from agenteval.cli.output import Output, tell_notices


@click.command("log")
@click.argument("range", default="HEAD")
@click.option("--task", metavar="ID", help="This task's scores, rather than the suite's.")
@click.option("--model", metavar="NAME", help="Scores on this model, rather than on each commit's default.")
@click.option("-n", "--max-count", type=click.IntRange(1), default=30, show_default=True, help="Commits to list.")
@shared.charting
def command(range: str, task: str | None, model: str | None, max_count: int, output: Output) -> None:
    """Recorded scores along the history of a ref, or of A..B. Runs nothing."""
    from agenteval.commands.log import read_log
    from agenteval.project import Project
    from agenteval.report.formats import format_of, render_log

    if unfit := [file for file in output.files if format_of(file) in ("markdown", "junit")]:
        raise click.UsageError(f"`log` cannot write {unfit[0].name}. End it in .html, .json or .txt.")
    log = read_log(Project(), range, task, model, max_count)
    tell_notices(log.notices)
    output.send(lambda name, _: render_log(log, name))
