"""Summaries side by side: the figures to compare them by, and the table of several models."""

from collections.abc import Callable, Sequence

from agenteval.commands.models import ModelsResult
from agenteval.report import markdown, run_table, text
from agenteval.report.text import plural, safe, score
from agenteval.results.reports import Summary

UNTESTED = "Differences here may be noise. For a verdict on a swap: agenteval diff HEAD --base-model A --model B"


def figures(summaries: Sequence[Summary]) -> dict[str, list[str]]:
    return {
        "score": [score(side.avg_score) for side in summaries],
        "pass rate": [text.percent(side.pass_rate) for side in summaries],
        "result": [score(side.avg_result_score) for side in summaries],
        "process": [score(side.avg_process_score) for side in summaries],
        "tool calls per trial": [text.amount(side.avg_steps, ".1f") for side in summaries],
        "tokens per trial": [text.amount(side.avg_tokens, ",.0f") for side in summaries],
        "ms per trial": [text.amount(side.avg_latency_ms, ",.0f") for side in summaries],
        "cost per trial": [text.money(side.avg_cost) for side in summaries],
    }


def label_counts(summaries: Sequence[Summary]) -> dict[str, list[int]]:
    """How many tasks have each failure label, the commonest first."""
    names = sorted({name for summary in summaries for name in summary.labels})
    counts = {name: [summary.labels.get(name, 0) for summary in summaries] for name in names}
    return dict(sorted(counts.items(), key=lambda item: -sum(item[1])))


def heading(result: ModelsResult) -> str:
    return run_table.heading(result.runs[0].model_copy(update={"model": None}))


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
