import click

from agenteval.cli import options as shared
from agenteval.cli.output import say


@click.command("show")
@click.argument("task")
@click.option("--trial", type=int, help="This trial, from 1, rather than the worst.")
@click.option("--full", is_flag=True, help="Shorten nothing, and show every model call.")
@shared.as_table_or_json
def command(task: str, trial: int | None, full: bool, format: str) -> None:
    """Show a task's trace from the last run, or side by side from the last diff."""
    import shutil

    from agenteval.commands.recent import traces_of
    from agenteval.repo.git import Repo
    from agenteval.report import traces
    from agenteval.report.formats import as_json

    sides = traces_of(Repo.discover().project, task, trial)
    if format == "json":
        shown = [{"ref": side.ref, "trial": side.trial.model_dump(), "steps": side.trace.steps} for side in sides]
        say(as_json({"format": 1, "id": task, "sides": shown}))
    else:
        say(traces.render(task, sides, max(40, shutil.get_terminal_size((120, 24)).columns), full))
