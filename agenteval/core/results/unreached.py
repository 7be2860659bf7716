"""The changes that no trial reached, as text."""

from collections.abc import Sequence
from typing import NamedTuple

from agenteval.core.results.reports import Unreached

_WHAT = {
    "file": "was never read",
    "line": "was never sent to the model",
    "function": "was never called",
    "chunking": "was not used to build the index",
    "removal": "is removed, and no task used it on base",
}


class UnreachedPlace(NamedTuple):
    """One row in a report's list of untested changes."""

    where: str  # a path, with a line or a range of lines
    name: str | None
    what: str

    def __str__(self) -> str:
        return f"{self.where} ({self.name}) {self.what}" if self.name else f"{self.where} {self.what}"


def places(changes: Sequence[Unreached]) -> list[UnreachedPlace]:
    """One place for each change, except that consecutive lines share one."""
    runs: list[list[Unreached]] = []
    for change in changes:
        if runs and _follows(change, runs[-1][-1]):
            runs[-1].append(change)
        else:
            runs.append([change])
    return [UnreachedPlace(_where(run[0], run[-1]), run[0].name, _WHAT[run[0].kind]) for run in runs]


def _follows(change: Unreached, last: Unreached) -> bool:
    return change.kind == "line" and change == last.model_copy(update={"line": (last.line or 0) + 1})


def _where(first: Unreached, last: Unreached) -> str:
    if first.line is None:
        return first.path
    return f"{first.path}:{first.line}" if first is last else f"{first.path}:{first.line}-{last.line}"


def in_one_sentence(changes: Sequence[Unreached]) -> str:
    """A single change is named in full. Several are only counted, since reports list them."""
    found, paths = places(changes), list(dict.fromkeys(change.path for change in changes))
    if len(found) == 1:
        return f"A change is untested: {found[0]}."
    where = paths[0] if len(paths) == 1 else f"{len(paths):,} files"
    return f"{len(found):,} changes in {where} are untested: no trial read, sent or ran them."
