"""What a command found besides scores, and the one function that gives a verdict.

`ok` means that every difference between the two versions reached the trials, that the trials were independent, and
that every check could see what it checks. Whatever speaks against that is a finding. catalogue.py lists every kind.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

Verdict = Literal[
    "ok",  # No regression was found, and nothing speaks against the test.
    "regressed",  # A task is confirmed worse, or a finding blocks.
    "refused",  # The two sides have different tasks. Say whose to use, with `--tasks-from`.
    "incomplete",  # It could not tell: a task has an error, or a finding says that something was not tested.
]
Effect = Literal["note", "incomplete", "blocks"]
EXIT_CODES: dict[Verdict, int] = {"ok": 0, "regressed": 1, "refused": 3, "incomplete": 4}
EXIT_BAD_INPUT = 2


@dataclass(frozen=True)
class Finding:
    """One thing that a command found besides scores.

    Make it by calling its kind in the catalogue.
    """

    code: str  # programs match on it, so it never changes
    effect: Effect
    message: str
    fix: str = ""
    task: str | None = None

    def __str__(self) -> str:
        return f"{self.message} {self.fix}" if self.fix else self.message


@dataclass(frozen=True)
class FindingKind:
    """A kind of finding: what it means, what it does to the verdict, and what to do about it."""

    code: str
    effect: Effect
    summary: str
    fix: str = ""  # empty where nothing needs to be done
    for_many_tasks: str = ""  # replaces many findings of this kind in a report; it has {count} and {names} of tasks

    def __call__(self, message: str, fix: str | None = None, *, task: str | None = None) -> Finding:
        """A finding of this kind. Give a `fix` only where the case allows a more exact one than the kind's."""
        return Finding(self.code, self.effect, message, self.fix if fix is None else fix, task)


@dataclass(frozen=True)
class Topic:
    """A section of the catalogue, and of the reference page."""

    title: str
    kinds: list[FindingKind] = field(default_factory=list)

    def add(self, code: str, effect: Effect, summary: str, fix: str = "", *, for_many_tasks: str = "") -> FindingKind:
        self.kinds.append(FindingKind(code, effect, summary, fix, for_many_tasks))
        return self.kinds[-1]


def verdict(statuses: Iterable[str], findings: Iterable[Finding]) -> Verdict:
    """The verdict for these task statuses and findings. A confirmed regression stands whatever else went untested."""
    statuses, findings = set(statuses), list(findings)
    effects = {finding.effect for finding in findings}
    if any(finding.code == "tasks-differ" for finding in findings):
        return "refused"
    if "regressed" in statuses or "blocks" in effects:
        return "regressed"
    if not statuses or "error" in statuses or "incomplete" in effects:
        return "incomplete"
    return "ok"
