"""What a command found besides scores, and the one function that gives a verdict.

`ok` means that every difference between the two versions reached the trials, that the trials were independent, and
that every check could see what it checks. Whatever speaks against that is a finding. docs/findings.md lists them all.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["ok", "regressed", "refused", "incomplete"]
EXIT_CODES: dict[Verdict, int] = {"ok": 0, "regressed": 1, "refused": 3, "incomplete": 4}


@dataclass(frozen=True)
class Finding:
    code: str  # programs match on it, so it never changes
    effect: Literal["note", "incomplete", "blocks"]
    message: str
    fix: str = ""
    task: str | None = None

    def __str__(self) -> str:
        return f"{self.message} {self.fix}" if self.fix else self.message


def verdict(statuses: Iterable[str], findings: Iterable[Finding]) -> Verdict:
    """From each task's status, and the findings. A confirmed regression stands whatever else went untested."""
    statuses, findings = set(statuses), list(findings)
    effects = {finding.effect for finding in findings}
    if any(finding.code == "tasks-differ" for finding in findings):
        return "refused"
    if "regressed" in statuses or "blocks" in effects:
        return "regressed"
    if not statuses or "error" in statuses or "incomplete" in effects:
        return "incomplete"
    return "ok"
