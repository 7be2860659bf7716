"""The page of the searches' methods and limits."""

from collections.abc import Iterator

from agenteval.commands import bisect, blame, coverage, prompt_lines, searching
from agenteval.commands.drafts import changed, drafting, proposals
from agenteval.core.jsondata import Json
from agenteval.stats.search import bisect as bisection
from agenteval.stats.search import blame as blaming
from agenteval.stats.search import causes
from agenteval.stats.search import coverage as group_testing
from agenteval.stats.search import drafts as proof
from agenteval.ui.report.draft_advice import draft_advice
from scripts.reference.docstrings import details
from scripts.reference.markdown import table

_INTRO = """\
# Searches: bisect, blame, coverage and drafts

How each search works, and its limits. Start with the guides to [finding the cause](../guides/find-the-cause.md) and
[coverage](../guides/coverage.md). An e-value is [a measure of evidence](../explanation/verdict.md): luck takes it to E
at most once in E times."""
_LIMITS = [
    ["Probability at which `bisect` names a commit", f"{bisection.CONFIDENCE:.0%}"],
    ["Probability at which it says that nothing changed", f"{bisection.UNCHANGED_AT:.0%}"],
    ["Probability that an answer of `blame` needs", f"{blaming.ANSWER_AT:.0%}"],
    ["E-value that head without the lines beats base with only them", f"{causes.EVIDENCE_REVERT:g}"],
    ["E-value that each cause, and each part of one, matters", f"{causes.EVIDENCE_NEEDED:g}"],
    ["`ERROR_RATE` of `coverage` and of drafts", f"{group_testing.ERROR_RATE:.0%}"],
    ["Most lines in one `coverage`", f"{prompt_lines.MOST_LINES:,}"],
    ["The writer's attempts for one line", str(drafting.ATTEMPTS)],
]


def _dotted(keys: Json) -> Iterator[str]:
    for key, nested in keys.items():
        yield from (f"{key}.{name}" for name in _dotted(nested)) if nested else [key]


def blocks() -> Iterator[str]:
    yield from (_INTRO, table(["Threshold or limit", "Value"], _LIMITS))
    yield from ("## bisect and blame", details(searching))
    yield from ("### bisect", details(bisection), details(bisect))
    yield from ("### blame", details(blaming), details(blame))
    yield from ("## Coverage", details(group_testing), details(coverage), "### Which lines", details(prompt_lines))
    yield from ("## Drafts", details(drafting), details(changed), "### The proof", details(proof))
    yield from ("### What a proposal may hold", ", ".join(f"`{key}`" for key in _dotted(proposals.ALLOWED)) + ".")
    yield details(proposals)
    yield from ('### When a diff says "No task was shown to guard"', details(draft_advice))
