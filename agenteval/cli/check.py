from typing import TYPE_CHECKING

import click

from agenteval.cli import options as shared
from agenteval.cli.output import say, tell_notices

if TYPE_CHECKING:
    from agenteval.engine.options import Options


@click.command("check")
@click.argument("ref", required=False)
@shared.running
@shared.as_table_or_json
def command(ref: str | None, options: "Options", format: str) -> int:
    """Smoke-test the agent, the model and every task. Pays for one trial.

    Exits 1 if a task cannot pass or cannot fail, and otherwise 4 if the agent or the model does not work.
    """
    from agenteval.commands.check import check
    from agenteval.commands.run import RunRequest
    from agenteval.project import Project
    from agenteval.report import check_table
    from agenteval.report.formats import as_json

    result = check(Project(), RunRequest(ref=ref, options=options))
    tell_notices(result.notices)
    say(as_json(result) if format == "json" else check_table.render(result))
    return result.exit_code
