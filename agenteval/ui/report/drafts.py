"""What --draft wrote and what it could not, for a terminal."""

import posixpath
import shlex
from collections import Counter

import click

from agenteval.core.results.drafts import Drafting, ProvedLine, UndraftedLine
from agenteval.core.wording import plural, shorten
from agenteval.ui.report import text
from agenteval.ui.report.text import safe

_LONGEST = 120


def blocks(result: Drafting) -> list[list[str]]:
    """The paragraphs about drafts. There are none without --draft."""
    if result.writer is None:
        return []
    dead_weight = [line for line in result.undrafted if line.dead_weight]
    others = [line for line in result.undrafted if not line.dead_weight]
    return [_drafts(result), _dead_weight(dead_weight), _undrafted("No draft", others), _ending(result)]


def _drafts(result: Drafting) -> list[str]:
    rows = [click.style("Drafts", bold=True)] if result.drafts else []
    for draft in result.drafts:
        rows.append(f"  {click.style(safe(draft.path), fg='green')}")
        for line in (draft.guards, *draft.also_guards):
            subject = "the edit" if line.earlier_wording else "it"
            tallies = f"passed {line.passed_with}/{line.trials_with} with {subject}, "
            tallies += f"{line.passed_without}/{line.trials_without} without"
            rows += [f"    guards {_line(line)}", text.dim(f"      {tallies}")]
    return rows


def _dead_weight(lines: list[UndraftedLine]) -> list[str]:
    if not lines:
        return []
    tokens = plural(sum(line.tokens for line in lines), "token")
    cost = f"That is about {tokens} in each request. A better task may yet need such a line, so delete one at a time."
    return [*_undrafted("May be dead weight", lines), cost]


def _undrafted(title: str, lines: list[UndraftedLine]) -> list[str]:
    rows = [click.style(title, bold=True)] if lines else []
    for line in lines:
        tokens = f" About {plural(line.tokens, 'token')}." if line.dead_weight else ""
        rows += [f"  {_line(line)}", text.dim(f"    {safe(line.reason)}{tokens}")]
    return rows


def _ending(result: Drafting) -> list[str]:
    if not (result.drafts or result.rejected):
        return [] if result.undrafted else ["No task was drafted."]
    reasons = Counter(one.reason for one in result.rejected).most_common()
    why = ", ".join(f"{count} {reason}" for reason, count in reasons)
    rejected = f", {len(result.rejected):,} rejected ({why})" if why else ""
    lines = [f"Proposals by {safe(result.writer)}: {len(result.drafts):,} kept{rejected}."]
    if result.drafts:
        folder = safe(shlex.quote(posixpath.dirname(result.drafts[0].path)))
        lines += [
            f"A model wrote the drafts, so read them. Then commit them: git add {folder} && git commit",
            "Until base has them too, add `--tasks-from both` to a diff, or it is refused. "
            "The hook and the pull request's comment do that themselves.",
        ]
    return lines


def _line(line: ProvedLine | UndraftedLine) -> str:
    return f"{safe(line.path)}:{line.line}  {safe(shorten(line.text, _LONGEST))}"
