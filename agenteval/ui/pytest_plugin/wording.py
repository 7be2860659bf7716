"""What pytest prints for a task, for the verdict, and at the end of the session."""

from dataclasses import replace

from agenteval.core.results.reports import DiffResult, RunResult
from agenteval.core.wording import plural
from agenteval.ui.report import cases, diff_table, text
from agenteval.ui.report.cases import Case
from agenteval.ui.report.story import story_of


def task_cases(result: RunResult | DiffResult) -> list[Case]:
    """JUnit's cases, but for the tasks that look lower in a diff that does not pass.

    Such a diff stops confirming drops once it blocks, so these may be broken too. They are skipped, and not passed.
    """
    in_doubt = {task.id for task in result.tasks if task.status == "lower" and result.verdict != "ok"}
    return [
        replace(case, outcome="skipped", message=f"{case.message}; not confirmed") if case.name in in_doubt else case
        for case in cases.task_cases(result)
    ]


def verdict_case(result: RunResult | DiffResult, shown: list[Case]) -> Case:
    if result.verdict == "ok":
        return Case("", cases.VERDICT, None, "")
    case = cases.verdict_case(result, shown) or Case("", cases.VERDICT, "skipped", "The failing tasks explain it.")
    if result.verdict == "refused":
        hint = 'To give pytest such a flag: --agenteval-args="--tasks-from both"'
        return replace(case, details=[*case.details, hint])
    return case


def summary(result: RunResult | DiffResult, listed: int) -> str:
    """What the items do not say. `listed` is the number of tasks before pytest selected among them."""
    if isinstance(result, DiffResult):
        blocks = [[diff_table.render_story(replace(story_of(result), broken=[]), result, full=False)]]
    else:
        figures = f"mean score {text.score(result.summary.avg_score)} · {text.usage(result.usage)}"
        verdict = [] if result.verdict == "ok" else text.verdict_lines(result, ".")
        blocks = [[*verdict, figures, "To read the answers: agenteval report --open"]]
    if len(result.tasks) < listed:
        blocks.append([f"This covers only {len(result.tasks):,} of {plural(listed, 'task')}."])
    return text.paragraphs(*blocks)
