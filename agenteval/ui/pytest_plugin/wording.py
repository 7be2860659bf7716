"""What pytest prints for a task, for the verdict, and at the end of the session."""

from dataclasses import replace

import click

from agenteval.core.results.reports import DiffResult, RunResult, TaskResult
from agenteval.core.results.summary import worst_trial
from agenteval.core.wording import plural, shorten
from agenteval.ui.report import cases, diff_table, text
from agenteval.ui.report.cases import Case
from agenteval.ui.report.story import story_of
from agenteval.ui.report.story_tasks import task_story

_LONGEST_TEXT = 1000


def task_cases(result: RunResult | DiffResult) -> list[Case]:
    """JUnit's cases, where each failure also has the task's input and answers."""
    plain = cases.task_cases(result)
    if isinstance(result, RunResult):
        return [
            replace(case, details=[*_input_and_answer(task), *case.details]) if case.outcome == "failure" else case
            for case, task in zip(plain, result.tasks, strict=True)
        ]
    names, told = story_of(result).names, []
    for case, task in zip(plain, result.tasks, strict=True):
        if case.outcome == "failure":
            title, *details = map(click.unstyle, diff_table.task_lines(task_story(task), names))
            case = replace(case, message=title, details=details)
        elif task.status == "lower" and result.verdict != "ok":  # A diff that blocks stops confirming other drops.
            case = replace(case, outcome="skipped", message=f"{case.message}; the drop is not confirmed")
        told.append(case)
    return told


def _input_and_answer(task: TaskResult) -> list[str]:
    texts = {"input": task.input, "answer": worst_trial(task).answer}
    return [f"{label}: {shorten(words, _LONGEST_TEXT)}" for label, words in texts.items() if words]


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
        blocks = [[figures, "To read the answers: agenteval report --open"]]
    if len(result.tasks) < listed:
        blocks.append([f"This covers only {len(result.tasks):,} of {plural(listed, 'task')}."])
    return text.paragraphs(*blocks)
