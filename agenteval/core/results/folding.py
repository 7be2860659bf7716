"""Findings as short text. Some kinds come once for each task, and thousands of those must still be a few lines."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.wording import first_few_counted

_MOST_LISTED_SINGLY = 3
_MOST_NAMED = 10


def _for_many_tasks(finding: Finding) -> str:
    """The sentence that sums up findings of this kind, if there is one. A saved result may hold an unknown code."""
    kind = catalogue.KINDS.get(finding.code)
    return kind.for_many_tasks if kind else ""


def folded(findings: Iterable[Finding]) -> list[Finding]:
    """The findings, with those of one kind that concern more than a few tasks replaced by one that names the tasks."""
    groups: dict[str | Finding, list[Finding]] = defaultdict(list)
    for finding in findings:
        can_fold = finding.task and _for_many_tasks(finding)
        groups[finding.code if can_fold else finding].append(finding)

    kept: list[Finding] = []
    for group in groups.values():
        tasks = list(dict.fromkeys(finding.task or "" for finding in group))
        if len(tasks) <= _MOST_LISTED_SINGLY:
            kept += group
        else:
            names = first_few_counted(tasks, _MOST_NAMED)
            message = _for_many_tasks(group[0]).format(count=f"{len(tasks):,}", names=names)
            kept.append(replace(group[0], message=message, fix="", task=None))
    return kept


def in_brief(findings: Iterable[Finding]) -> list[str]:
    return [str(finding) for finding in folded(findings)]


def task_notes(findings: Iterable[Finding]) -> list[str]:
    """The notes about tasks, shifts, untested changes, model versions and the judge, which a table prints below."""
    notes = (finding for finding in findings if finding.effect == "note")
    kinds = (catalogue.CHANGE_UNREACHED, catalogue.MODEL_VERSIONS, catalogue.JUDGE_AGREEMENT, catalogue.SUITE_SHIFTED)
    others = [kind.code for kind in kinds]
    return in_brief(note for note in notes if _for_many_tasks(note) or note.code in others)
