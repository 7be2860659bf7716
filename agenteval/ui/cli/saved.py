"""Commands that work on saved results, and run nothing."""

import tempfile
from dataclasses import replace
from pathlib import Path

import click

from agenteval.core.wording import plural
from agenteval.ui.cli import options as shared
from agenteval.ui.cli.help import Group
from agenteval.ui.cli.review import review_command
from agenteval.ui.report.console import say, warn
from agenteval.ui.report.output import Output


@shared.command("report")
@click.argument("file", required=False, type=shared.EXISTING_FILE)
@click.option("--open", "opens", is_flag=True, help="Also open it as a page in the browser.")
@shared.reporting
def report_command(file: Path | None, opens: bool, output: Output) -> None:
    """Give the last result as a web page, or in another format.

    FILE is a result that was saved as JSON. It runs nothing, and exits 0 whatever the verdict.
    """
    import webbrowser

    from agenteval.commands.saved import latest, read_result
    from agenteval.versions.store.runs import PAGE

    result = read_result(file) if file else latest(shared.repo().project)
    output.require_formats_of(result.kind)
    page = next((one for one in output.files if one.suffix.lower() == ".html"), None)
    if opens and page is None:
        page = Path(tempfile.mkdtemp(prefix="agenteval-"), "report.html") if file else shared.repo().project / PAGE
        output = replace(output, files=(*output.files, page))
    output.emit(result)
    if opens and page and not webbrowser.open(page.resolve().as_uri()):
        warn(f"No browser could be started. The page is {page}", "note")


@shared.command("show")
@click.argument("task", required=False)
@click.option("--changed", is_flag=True, help="Show the tasks behind each change that the last diff found.")
@click.option("--trial", type=int, metavar="N", help="This trial, from 1, rather than the worst.")
@click.option("--full", is_flag=True, help="Shorten nothing, and show every model call.")
@shared.as_table_or_json
def show_command(task: str | None, changed: bool, trial: int | None, full: bool, output: Output) -> int:
    """Show what the agent did in a task, step by step.

    TASK is an id, or a part of the task's input. This is its worst trial in the latest result that has it. After a
    diff, base's best trial stands beside it, and the first tool call that differs is marked.
    """
    from agenteval.commands.saved import changes_of_last_diff, traces_of

    if changed and not task and trial is None:
        return replace(output, full=full).emit(changes_of_last_diff(shared.repo().project, full))
    if changed or not task:
        raise click.UsageError("Give a TASK, or --changed with no TASK and no --trial.")
    return replace(output, full=full).emit(traces_of(shared.repo().project, task, trial))


@shared.command("log")
@click.argument("range", default="HEAD")
@click.option("--task", metavar="ID", help="This task's scores, rather than the suite's.")
@click.option("--model", metavar="NAME", help="Scores on this model, rather than on each commit's default.")
@click.option(
    "-n", "--max-count", type=click.IntRange(1), metavar="N", default=30, show_default=True, help="Commits to list."
)
@shared.as_table_json_or_html
def log_command(range: str, task: str | None, model: str | None, max_count: int, output: Output) -> int:
    """List the recorded scores along the history of a ref, or of A..B. Runs nothing."""
    from agenteval.commands.log import read_log

    output.require_files_for("log")
    return output.emit(read_log(shared.project(output), range, task, model, max_count))


@click.group("notes", cls=Group)
def notes_group() -> None:
    """Share the scores of commits with a remote. They are git notes, in refs/notes/agenteval."""


@notes_group.command()
@click.argument("remote", default="origin")
def push(remote: str) -> None:
    """Merge REMOTE's scores with these, and send the result. REMOTE defaults to origin."""
    from agenteval.versions.repo.notes import Notes

    notes = Notes(shared.repo())
    if notes.push(remote):
        say("Pushed the scores.")
    elif notes.tip():
        say("The remote already has every score.")
    else:
        say("No scores to push yet. `agenteval run` records them for a clean commit.")


@notes_group.command()
@click.argument("remote", default="origin")
def fetch(remote: str) -> None:
    """Merge REMOTE's scores into these. REMOTE defaults to origin."""
    from agenteval.versions.repo.notes import Notes

    gained = Notes(shared.repo()).fetch(remote)
    if gained is None:
        say("The remote has no scores yet. `agenteval notes push` sends them.")
    else:
        say(f"Fetched new scores for {plural(gained, 'commit')}." if gained else "No new scores.")


COMMANDS = (report_command, show_command, review_command, log_command, notes_group)
