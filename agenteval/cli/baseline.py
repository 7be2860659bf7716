from typing import TYPE_CHECKING

import click

from agenteval.cli import options as shared
from agenteval.cli.output import Output, progress_bar, say, warn

if TYPE_CHECKING:
    from agenteval.engine.options import Options


@click.group("baseline")
def command() -> None:
    """Snapshots of scores, in baselines/NAME.json."""


@command.command()
@click.argument("name", default="default")
@click.option("--ref", metavar="REF", help="Score this version, not the working tree.")
@shared.running
@shared.dry_run
@shared.reporting
def save(name: str, ref: str | None, options: "Options", dry_run: bool, output: Output) -> int:
    """Score every task and save the result, unless something could not be evaluated."""
    from agenteval.commands.run import RunRequest, preview_run, run_for_baseline
    from agenteval.project import Project

    request = RunRequest(ref=ref, options=options)
    if dry_run:
        return output.emit(preview_run(Project(), request))
    with progress_bar() as progress:
        result, outcome = run_for_baseline(Project(), name, request, progress)
    code = output.emit(result)
    warn(outcome)
    return code


@command.command("list")
@shared.as_table_or_json
def list_baselines(format: str) -> None:
    """List the saved baselines."""
    from agenteval.project import Project
    from agenteval.report import text
    from agenteval.report.formats import as_json
    from agenteval.store.baselines import baseline_names, load_baseline

    project = Project()
    saved = {name: load_baseline(project.root, name) for name in baseline_names(project.root)}
    rows = [
        {
            "name": name,
            "commit": one.commit,
            "library_hash": one.library_hash,
            "tasks": len(one.tasks),
            "score": one.summary.avg_score,
        }
        for name, one in saved.items()
    ]
    if format == "json":
        say(as_json({"format": 1, "baselines": rows}))
    elif saved:
        cells = [
            [name, one.commit[:7], one.library_hash[:8], len(one.tasks), text.score(one.summary.avg_score)]
            for name, one in saved.items()
        ]
        safe_cells = [list(map(text.safe, row)) for row in cells]
        say("\n".join(text.table(safe_cells, ["name", "commit", "library", "tasks", "score"])))
    else:
        say("No baseline yet. Save one with `agenteval baseline save`.")


@command.command()
@click.argument("name", default="default")
@shared.reporting
def show(name: str, output: Output) -> int:
    """Print a baseline's scores."""
    from agenteval.project import Project
    from agenteval.store.baselines import load_baseline

    return output.emit(load_baseline(Project().root, name))
