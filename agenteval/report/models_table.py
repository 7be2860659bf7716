"""Several models in one table, for a terminal or as Markdown."""

from collections.abc import Callable

from agenteval.commands.models import ModelsResult
from agenteval.report import markdown, text
from agenteval.report.figures import figures, label_counts
from agenteval.report.text import plural, safe, score

UNTESTED = "Differences here may be noise. For a verdict on a swap: agenteval diff HEAD --base-model A --model B"


def heading(result: ModelsResult) -> str:
    run = result.runs[0]
    version = text.version(run.model_copy(update={"model": None}))
    return f"{version} · {plural(len(run.tasks), 'task')} · library {safe(run.library_hash[:8])}"


def _rows(result: ModelsResult, quote: Callable[[str], str], every_task: bool) -> list[list[str]]:
    summaries = result.common_summaries()
    rows = [["", *(quote(run.model or "") for run in result.runs)]]
    rows += [[name, *values] for name, values in figures(summaries).items()]
    for name in summaries[0].by_stratum:
        parts = (summary.by_stratum.get(name) for summary in summaries)
        rows.append([quote(name), *(score(part.avg_score if part else None) for part in parts)])
    rows += [[f"tasks with {quote(name)}", *map(str, counts)] for name, counts in label_counts(summaries).items()]
    if every_task:
        by_task = zip(*(run.tasks for run in result.runs), strict=False)
        rows += [[f"task {quote(same[0].id)}", *(score(task.score) for task in same)] for same in by_task]
    return rows


def render(result: ModelsResult, every_task: bool = False) -> str:
    header, *rows = _rows(result, safe, every_task)
    ending = [text.usage(result.usage), text.dim(UNTESTED)]
    if result.verdict != "ok":
        ending += text.closing(result, ".")
    return text.paragraphs([heading(result)], text.table(rows, header), ending)


def as_markdown(result: ModelsResult) -> str:
    header, *rows = _rows(result, markdown.code, every_task=False)
    return text.paragraphs(
        [markdown.title_line(result, f": {plural(len(result.runs), 'model')} side by side")],
        [markdown.code(heading(result), 300)],
        markdown.bullets("", result.reasons) + markdown.bullets("Note: ", result.notices),
        markdown.table_lines(header, rows),
        [UNTESTED],
    )
