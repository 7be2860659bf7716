"""Coverage in Markdown, as in HTML, gives each prompt file line by line, with its mark and the tasks that guard it.

After `--draft` there is a section for each draft, with the line that it guards and its trials with and without that
line. It also has the lines that got no draft, and the rejected proposals. `agenteval report` draws the last coverage
until the next run or diff. To draw it later, keep `-o coverage.json` and give that to `report`.
"""

from agenteval.core.results.searches import CoverageResult, CoveredLine
from agenteval.core.wording import plural
from agenteval.ui.report import coverage_table, drafts_markdown, text
from agenteval.ui.report.markdown_parts import code, folded, sentences, table
from agenteval.ui.report.options import RenderOptions

_MARKS = {"guarded": "✅", "unguarded": "❌", "unknown": "❔"}
_LONGEST_LINE = 2000
_MOST_TASKS = 10  # under one line
_MOST_IDLE = 100


def render(report: CoverageResult, _: RenderOptions) -> str:
    title = "⚠️ agenteval · INCOMPLETE:" if report.exit_code else "agenteval ·"
    files = []
    for path, lines in coverage_table.by_file(report):
        files += [
            [f"#### {code(path, 200)}"],
            table(["status", "line", "text", "tasks, or a remark"], map(_row, lines)),
        ]
    idle = [text.some(report.idle_tasks, _MOST_IDLE, code)] if report.idle_tasks else []
    return text.paragraphs(
        [f"### {title} {coverage_table.summary(report)}"],
        [f"{code(text.version(report.version))} · {plural(report.tasks, 'task')}"],
        sentences(report.notices),
        *drafts_markdown.blocks(report),
        *files,
        coverage_table.advice(report),
        folded(f"Tasks that guard no line ({len(report.idle_tasks):,})", idle),
        [f"A line is guarded when some task does worse without it. {coverage_table.method(report)}"],
    )


def _row(line: CoveredLine) -> list[str]:
    if line.tasks:
        remark = text.some(line.tasks, _MOST_TASKS, code)
    else:
        remark = coverage_table.remark(line) and code(coverage_table.remark(line), 600)
    return [f"{_MARKS[line.status]}&nbsp;{line.status}", str(line.line), code(line.text, _LONGEST_LINE), remark]
