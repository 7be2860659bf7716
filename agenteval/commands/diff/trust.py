"""What people's marks add to a diff: how far its judge can be trusted, and each side's corrected pass rate."""

from collections.abc import Iterator
from dataclasses import replace

from agenteval.commands.corrected_rate import corrected_pass_rate
from agenteval.commands.diff.comparison import Comparison
from agenteval.commands.diff.plan import JUDGE
from agenteval.commands.judge_trust import JudgeTrust, known_marks
from agenteval.core.findings import Finding
from agenteval.core.results.reports import BASE_SUFFIX, DiffResult, DiffSide, TaskLabels
from agenteval.core.results.summary import task_result
from agenteval.runner.resources import Resources
from agenteval.stats.gate import SampleKey, Side
from agenteval.versions.project import Project


def trust_in_judge(project: Project, resources: Resources, comparison: Comparison) -> Iterator[Finding]:
    """Tests the judge on each kind of question that this diff put to it."""
    plan, preference = comparison.plan, comparison.preference.result
    library = project.library(plan.head)
    # The rubrics that count are those that were run, which --tasks-from may have taken from another version.
    as_run = {name: entry for name, entry in plan.entries.items() if not name.endswith(BASE_SUFFIX)}
    library = replace(library, entries=library.entries | as_run)
    judges = (entry.scoring.judge for entry in plan.entries.values())
    judge = plan.head.config.scoring.judge or next(filter(None, judges), None)
    trust = JudgeTrust(resources, library, judge, accepted=bool(plan.accepted & {"suite", JUDGE}))
    if any(trial.judge for trial in comparison.trials.values()):
        yield from trust.findings(of_pairs=False)
    if preference and preference.judged:
        yield from trust.findings(of_pairs=True)


def add_corrected_rates(project: Project, resources: Resources, comparison: Comparison, result: DiffResult) -> None:
    """Corrects each side that has the first trials of every task, from the marks on that side's own answers."""
    plan, marks = comparison.plan, known_marks(resources)
    sides: dict[Side, DiffSide] = {"base": result.base, "head": result.head}
    for name, side in sides.items() if marks else ():
        tasks = []
        for task in comparison.scores.tasks:
            keys = [SampleKey(task.id, name, index) for index in range(plan.rounds[task.id])]
            if all(key in comparison.trials for key in keys):
                labels = TaskLabels(**task.model_dump(include=set(TaskLabels.model_fields)))
                tasks.append(task_result(labels, [comparison.trials[key] for key in keys]))
        if len(tasks) == len(plan.rounds):
            library = project.library(plan.head)
            side.summary.corrected_pass_rate = corrected_pass_rate(project.root, library, side, tasks, marks)
