"""The page of verdicts and statuses, and of the rules that give them."""

from collections.abc import Iterator, Mapping

from agenteval.commands import shifts
from agenteval.commands.diff import shifted
from agenteval.commands.guards import reach, running
from agenteval.core import findings
from agenteval.core.results import drafts, metrics, searches
from agenteval.runner import execution
from agenteval.stats.gate import claim_rounds, interface, sheets, stored
from agenteval.ui.report.story_tasks import PLAIN_STATUSES
from agenteval.versions.prompts import passages, references, sent
from scripts.reference.choices import choices
from scripts.reference.docstrings import details, field_docstring
from scripts.reference.markdown import table

_INTRO = """\
# Verdicts and statuses

The words that commands answer with, and the rules behind them. [The verdict](../explanation/verdict.md) defines the
terms and works through an example. [Findings](findings.md) lists what else can block a diff or leave it incomplete."""


def _meanings(heading: str, meanings: Mapping[str, str]) -> str:
    return table([heading, "Meaning"], ([f"`{value}`", meaning] for value, meaning in meanings.items()))


def blocks() -> Iterator[str]:
    yield _INTRO
    verdicts = choices(findings, "Verdict")
    rows = ([f"`{name}`", str(code), verdicts[name]] for name, code in findings.EXIT_CODES.items())
    yield from ("## Verdicts", table(["Verdict", "Exit code", "Meaning"], rows))
    statuses = choices(interface, "Status") | {"shifted": details(shifted)}
    rows = ([f"`{name}`", PLAIN_STATUSES.get(name, ""), meaning] for name, meaning in statuses.items())
    yield from ("## A task's status", table(["In JSON", "In reports, if different", "Meaning"], rows))
    yield from ("## Claims", "A claim says what the suite's mean score shows. The margin is `gate.margin`.")
    yield from (_meanings("Claim", choices(metrics, "Claim")), details(claim_rounds))
    yield from ("## Rows of a dataset", "Most real changes fix some rows of a sheet and break others.", details(sheets))
    yield "## Quick diffs and history"
    yield from (field_docstring(interface.GateQuestion, "quick"), details(interface.TaskHistory))
    yield from ("## Crashes and errors", details(execution))
    yield from ("## Tasks that fail on both sides", details(running))
    yield from ("## Changes that no trial reached", "Every diff looks for these, with no extra model call.")
    yield from map(details, (reach, references, passages, sent))
    yield from ("## When base cannot be run", "This holds for `drift`, and for a baseline whose commit is gone.")
    yield details(stored)
    yield from ("## Falls at past commits", details(shifts))
    yield from ("## The answers of searches", "[Searches](searches.md) has their methods and limits.")
    yield _meanings("A task in `bisect`", choices(searches, "BisectStatus"))
    yield _meanings("A line in `coverage`", choices(searches, "LineStatus"))
    yield _meanings("A proposal that `--draft` rejects", choices(drafts, "RejectionReason"))
