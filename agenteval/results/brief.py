"""Findings as text. Some come once for each task, and thousands of those must still be a few lines."""

from collections import defaultdict
from collections.abc import Iterable

from agenteval.errors import first_few_counted
from agenteval.findings import Finding

_TOLD_SINGLY = 3
_NAMED = 10
ABOUT_EACH_TASK = {
    "both-sides-crash": "Both sides crash or time out on {count} tasks, so they were not tested: {names}. "
    "See why with `agenteval show TASK`. If that is expected, label them `known_failure: REASON`.",
    "never-passes": "{count} tasks pass on neither side, so they guard little: {names}.",
    "task-flaky": "{count} tasks are flaky, so they guard little: {names}.",
    "known-failure": "{count} tasks are known failures, and still fail: {names}.",
    "known-failure-passes": "{count} known failures now pass: {names}. Remove their labels once they pass steadily.",
}


def in_brief(findings: Iterable[Finding]) -> list[str]:
    groups: dict[str | Finding, list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[finding.code if finding.code in ABOUT_EACH_TASK and finding.task else finding].append(finding)
    lines: list[str] = []
    for group in groups.values():
        tasks = list(dict.fromkeys(finding.task or "" for finding in group))
        if len(tasks) <= _TOLD_SINGLY:
            lines += map(str, group)
            continue
        names = first_few_counted(tasks, _NAMED)
        lines.append(ABOUT_EACH_TASK[group[0].code].format(count=f"{len(tasks):,}", names=names))
    return lines


def task_notes(findings: Iterable[Finding]) -> list[str]:
    """The notices that a table gives under its rows."""
    codes = {*ABOUT_EACH_TASK, "change-unreached"}
    return in_brief(finding for finding in findings if finding.effect == "note" and finding.code in codes)
