"""The renderer for each kind of result and format.

To add a kind of result, subclass `Result` and give it a line here for each of its formats. To add a format, give it
an extension in `output.EXTENSIONS`, and a line here for each kind that can be written in it.
"""

from typing import Any, Protocol

from agenteval.core.results.reports import Result
from agenteval.core.trace.sensitive import hide_sensitive
from agenteval.ui.report import (
    coverage_markdown,
    coverage_table,
    diff_table,
    judge,
    junit,
    listing_table,
    log_table,
    markdown,
    markdown_diff,
    pin_table,
    run_table,
    search_table,
    spreadsheet,
    traces,
)
from agenteval.ui.report.console import as_json
from agenteval.ui.report.html import coverage, history, page
from agenteval.ui.report.options import RenderOptions


class Renderer(Protocol):
    """Turns one kind of result into the text of one format, with no final newline."""

    def __call__(self, result: Any, options: RenderOptions, /) -> str: ...


def _json(result: Result, _: RenderOptions) -> str:
    return as_json(result.model_dump())


RENDERERS: dict[tuple[str, str], Renderer] = {
    ("run", "table"): run_table.render_run,
    ("run", "json"): _json,
    ("run", "markdown"): markdown.render_run,
    ("run", "html"): page.render_run,
    ("run", "junit"): junit.render_run,
    ("run", "csv"): spreadsheet.render_run,
    ("models", "table"): run_table.render_models,
    ("models", "json"): _json,
    ("models", "markdown"): markdown.render_models,
    ("models", "html"): page.render_models,
    ("models", "junit"): junit.render_models,
    ("models", "csv"): spreadsheet.render_models,
    ("diff", "table"): diff_table.render,
    ("diff", "json"): _json,
    ("diff", "markdown"): markdown_diff.render,
    ("diff", "html"): page.render_diff,
    ("diff", "junit"): junit.render_diff,
    ("diff", "csv"): spreadsheet.render_diff,
    ("judge", "table"): judge.render,
    ("judge", "json"): _json,
    ("judge", "markdown"): markdown.render_judge,
    ("pin", "table"): pin_table.render,
    ("pin", "json"): _json,
    ("plan", "table"): run_table.render_plan,
    ("plan", "json"): _json,
    ("check", "table"): run_table.render_check,
    ("check", "json"): _json,
    ("bisect", "table"): search_table.render_bisect,
    ("bisect", "json"): _json,
    ("blame", "table"): search_table.render_blame,
    ("blame", "json"): _json,
    ("coverage", "table"): coverage_table.render,
    ("coverage", "json"): _json,
    ("coverage", "markdown"): coverage_markdown.render,
    ("coverage", "html"): coverage.render,
    ("log", "table"): log_table.render,
    ("log", "json"): _json,
    ("log", "html"): history.render,
    ("show", "table"): traces.render,
    ("show", "json"): lambda result, _: as_json(traces.as_data(result)),
    ("changed", "table"): traces.render_changed,
    ("changed", "json"): lambda result, _: as_json(traces.changes_as_data(result)),
    ("tasks", "table"): listing_table.render_tasks,
    ("tasks", "json"): _json,
    ("baselines", "table"): listing_table.render_baselines,
    ("baselines", "json"): _json,
    ("cache", "table"): listing_table.render_cache,
    ("cache", "json"): _json,
    ("import", "table"): listing_table.render_import,
    ("import", "json"): _json,
}


def formats_for(kind: str) -> list[str]:
    return [format for own_kind, format in RENDERERS if own_kind == kind]


def render(result: Result, format: str, options: RenderOptions | None = None) -> str:
    text = RENDERERS[result.kind, format](result, options or RenderOptions())
    # What the trials said is hidden already. This covers what a page quotes from tasks and prompts.
    return hide_sensitive(text) if format in ("markdown", "html", "junit") else text
