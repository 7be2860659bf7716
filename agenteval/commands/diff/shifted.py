"""Adds to a diff the falls that came before its base. They are not head's doing, so they change no verdict.

A task that would be `flaky` is `shifted` if it used to be steadier, and fell at a past commit. It does not block.
"""

from collections.abc import Sequence
from dataclasses import replace

from agenteval.commands.diff.base import BaseMode
from agenteval.commands.diff.plan import DiffPlan
from agenteval.commands.diff.result import Scoreboard
from agenteval.commands.shifts import finding_of, past_shifts
from agenteval.core import catalogue
from agenteval.core.cache import Cache
from agenteval.core.findings import Finding
from agenteval.core.results.reports import BASE_SUFFIX, LevelShift
from agenteval.suite.options import CacheMode
from agenteval.versions.project import Project


def shifts_up_to_base(project: Project, plan: DiffPlan, cache: Cache) -> list[LevelShift]:
    """A baseline's commit may be long past, so what had fallen by then says little about today."""
    base = plan.base.version
    if not base or plan.base.mode is not BaseMode.COMMIT or plan.settings.cache_mode is CacheMode.FRESH:
        return []
    if not (library := project.readable_library(base)):
        return []
    compared = [library.entries.get(entry.task.id) for entry in plan.entries.values()]
    return past_shifts(project, cache, base, filter(None, compared), plan.heading.base.model)


def with_shifts(
    scores: Scoreboard, findings: list[Finding], shifts: Sequence[LevelShift]
) -> tuple[Scoreboard, list[Finding]]:
    """Reports the shifts. A task that fell varies for that reason, so it is not called flaky."""
    if not shifts:
        return scores, findings
    fallen = {shift.task + suffix for shift in shifts if shift.task for suffix in ("", BASE_SUFFIX)}
    tasks = [
        task.model_copy(update={"status": "shifted"}) if task.status == "flaky" and task.id in fallen else task
        for task in scores.tasks
    ]
    others = [one for one in findings if not (one.code == catalogue.TASK_FLAKY.code and one.task in fallen)]
    return replace(scores, tasks=tasks), [*map(finding_of, shifts), *others]
