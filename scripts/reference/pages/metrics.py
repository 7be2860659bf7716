"""The page of metrics, and of the figures that measure a judge."""

from collections.abc import Iterator

from agenteval.commands import corrected_rate, judge, judge_trust
from agenteval.core import metrics
from agenteval.stats import agreement
from agenteval.stats.metrics import judge as blocking
from agenteval.stats.metrics import lost_classes
from scripts.reference.docstrings import details, docstring
from scripts.reference.limits import limits
from scripts.reference.markdown import item

_INTRO = """\
# Metrics

A metric is a figure for the whole suite, from 0 to 1, with a 95% interval. Your [checks](checks.md) decide which ones
you get. The guides to [a classifier](../guides/classifier.md), [RAG](../guides/rag.md) and
[an LLM judge](../guides/judge.md) show them in use."""


def blocks() -> Iterator[str]:
    yield _INTRO
    yield "\n".join(item(docstring(family).partition("\n\n")[0]) for family in metrics.METRICS.values())
    yield "## Means"
    yield details(metrics.METRICS["mean"])
    yield "## How they are computed"
    yield details(metrics.measure)
    yield "## In a diff"
    yield details(blocking)
    yield "### A lost class"
    yield details(lost_classes)
    yield limits(lost_classes)
    yield "## The judge against people"
    yield details(judge)
    yield "### In a run or a diff"
    yield details(judge_trust)
    yield limits(agreement, judge_trust)
    yield "### The corrected pass rate"
    yield details(corrected_rate)
    yield limits(corrected_rate)
