"""The page on what `import` and `record` read, and what they make of it."""

from collections.abc import Iterator

from agenteval.commands import importing
from agenteval.commands.importers import adk_evalsets, chat_logs, conventions, drafts, registry, side_calls, spans
from agenteval.commands.importers.promptfoo import assertions, providers, suite
from agenteval.suite.checks.promptfoo import KINDS
from agenteval.suite.documents import nunjucks
from scripts.reference.docstrings import details, docstring
from scripts.reference.limits import limits
from scripts.reference.markdown import item, table

_INTRO = """\
# Importers

`agenteval import FILE…` makes tasks from logs, traces or a promptfoo suite. [The guide](../guides/promptfoo.md) has an
example."""


def blocks() -> Iterator[str]:
    yield _INTRO
    yield details(importing.import_files)
    yield limits(registry, suite)
    yield "## Logs and traces"
    yield "\n".join(item(docstring(one)) for one in (chat_logs, *registry.TRACE_FORMATS, adk_evalsets, conventions))
    yield from map(details, (drafts, spans, side_calls))
    yield "## Recording"
    yield details(importing)
    yield "## promptfoo"
    yield from map(details, (suite, providers))
    yield "### Assertions"
    yield table(["In the suite", "In the task"], _assertions())
    yield details(assertions)
    yield "### Templates"
    yield details(nunjucks.rendered)


def _assertions() -> Iterator[list[str]]:
    yield [", ".join(f"`{kind}`" for kind in KINDS) + ", and each with `not-`", "The same, under `promptfoo`"]
    for kind, threshold in assertions.RUBRICS.items():
        yield [f"`{kind}`", f"`llm_rubric`, with its `threshold` ({threshold} by default) on the scale of 1 to 5"]
    yield [", ".join(f"`{kind}`" for kind in assertions.REFERENCES), "`reference`"]
    for kind, (key, _) in assertions.LIMITS.items():
        yield [f"`{kind}`", f"`trajectory.{key}`"]
