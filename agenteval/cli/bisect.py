from typing import TYPE_CHECKING

import click

from agenteval.cli import options as shared
from agenteval.cli.output import progress_bar, say, tell_notices, watching

if TYPE_CHECKING:
    from agenteval.engine.options import Options


@click.command("bisect")
@click.argument("range", required=False)
@shared.tasks_from
@shared.running
@shared.as_table_or_json
def command(range: str | None, tasks_from: str | None, options: "Options", format: str) -> int:
    """Find the commit that broke a task, though any one trial may mislead.

    RANGE is as for diff. Without --task, it runs that diff and takes each regressed task.
    Exits 0 with a commit for every task, and 4 without. Run it again to resume.
    """
    from agenteval.commands.bisect import bisect_tasks, regressions
    from agenteval.diffing.plan import DiffRequest
    from agenteval.project import Project
    from agenteval.report.formats import as_json
    from agenteval.report.search_table import render_bisect

    project, request, diff = Project(), DiffRequest(range=range, tasks_from=tasks_from, options=options), None
    if not options.selection.ids:
        with progress_bar() as progress:
            diff = regressions(project, request, progress)
    with watching() as watch:
        report = bisect_tasks(project, request, diff, watch)
    tell_notices(report.notices)
    say(as_json(report) if format == "json" else render_bisect(report, tasks_from))
    return report.exit_code
