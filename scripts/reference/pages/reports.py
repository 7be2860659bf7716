"""The page of report formats, from the modules that write them."""

from collections.abc import Iterator

from agenteval.commands.diff import why
from agenteval.ui.report import coverage_markdown, junit, metrics, output, run_table, spreadsheet, story
from agenteval.ui.report.html import page
from agenteval.ui.report.renderers import RENDERERS
from scripts.reference.docstrings import details, docstring
from scripts.reference.markdown import table

_INTRO = """\
# Reports

```sh
agenteval diff main...HEAD -o report.html -o junit.xml
agenteval report --open    # the last result again, in a browser
```"""
_SAFETY = """\
In every format, text from a task or a model stays text. It cannot add markup, mention anyone, or give a command to a
terminal or a CI runner. Reports hold inputs, answers and the changed lines of prompts, so read
[Privacy](../explanation/privacy.md) before you publish one."""


def blocks() -> Iterator[str]:
    yield from (_INTRO, details(output.Output))
    yield table(["`--format`", "Extension", "For the results of"], map(_format_row, output.EXTENSIONS))
    yield _SAFETY
    yield from ("## A diff", docstring(story), "### What the model was sent", docstring(why))
    yield from ("## Metrics", docstring(metrics))
    yield from ("## HTML", "![The report of the demo, whose model is simulated](../report.png)", docstring(page))
    yield from ("## CSV", docstring(spreadsheet), "## JUnit", docstring(junit))
    yield from ("## Coverage", docstring(coverage_markdown), "## Several models", docstring(run_table.render_models))


def _format_row(name: str) -> list[str]:
    kinds = [f"`{kind}`" for kind, format in RENDERERS if format == name and kind != "models"]
    everywhere = len(kinds) == len({kind for kind, _ in RENDERERS} - {"models"})
    return [f"`{name}`", f"`{output.EXTENSIONS[name]}`", "Every command" if everywhere else ", ".join(kinds)]
