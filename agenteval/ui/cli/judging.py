"""The command that checks the judge against people."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from agenteval.ui.cli import options as shared
from agenteval.ui.cli.progress import progress_bar
from agenteval.ui.report.output import Output

if TYPE_CHECKING:
    from agenteval.suite.options import Options


@shared.command("judge")
@click.argument("marks", required=False)
@click.argument("range", required=False)
@click.option("--min-agreement", type=float, help="Exit 1 if agreement is under this, such as 0.8.")
@shared.judging
@shared.as_table_json_or_markdown
def judge_command(
    marks: str | None, range: str | None, min_agreement: float | None, options: "Options", output: Output
) -> int:
    """Measure how well the LLM judge agrees with people. Runs no agent.

    MARKS is a sheet with the columns task, answer and mark; by default, the marks of `agenteval review`.
    With a RANGE, such as main..HEAD, the rubrics and judges of both versions are compared on the same marks.

    Exits 1 under --min-agreement, or if head agrees less than base, beyond noise. Exits 4 if no mark can be used, the
    judge gave no verdict on some, all marks are the same, or the judge is no better than chance.
    """
    from agenteval.commands.judge import JudgeRequest, check_judge
    from agenteval.suite.documents.sheets import SHEET_EXTENSIONS

    if marks and range is None and not marks.lower().endswith(SHEET_EXTENSIONS) and not Path(marks).is_file():
        marks, range = None, marks
    output.require_files_for("judge")
    sheet = Path(marks) if marks else None
    request = JudgeRequest(sheet=sheet, range=range, min_agreement=min_agreement, options=options)
    with progress_bar("marks") as progress:
        result = check_judge(shared.project(output), request, progress)
    return output.emit(result)


COMMANDS = (judge_command,)
