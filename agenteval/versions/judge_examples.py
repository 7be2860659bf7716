"""Reads the sheet that `scoring.judge.examples` names, as one version has it."""

import posixpath
from pathlib import Path
from typing import Any

from agenteval.core.errors import InputError, Problem, suggest
from agenteval.suite.config.file import CONFIG_PATH
from agenteval.suite.library.examples import JudgeExample
from agenteval.suite.library.loading import Library
from agenteval.suite.library.task import Task
from agenteval.versions.repo.tree import Tree
from agenteval.versions.store.mark_sheets import marks_from_sheet
from agenteval.versions.store.marks import Mark, MarkedAnswer

MOST_EXAMPLES = 50  # each is sent with every question to the judge
_SIDES = {"A": "first", "B": "second", "tie": "tie"}


def read_examples(tree: Tree, name: str, library: Library) -> tuple[JudgeExample, ...]:
    """Raises InputError. A plain row takes its question from its task in `library`."""
    path = posixpath.normpath(name)
    data = tree.read_if_present(path)
    if data is None:
        fix = "Give its path from the project's folder, such as tasks/_support/examples.csv."
        text = f"`scoring.judge.examples`: there is no file {name}, or git ignores it. {fix}"
        raise InputError([Problem(CONFIG_PATH, 1, text)])
    marks = marks_from_sheet(Path(path), data)
    if not 0 < len(marks) <= MOST_EXAMPLES:
        text = f"has {len(marks):,} marked rows, and `scoring.judge.examples` takes from 1 to {MOST_EXAMPLES}."
        raise InputError([Problem(path, 1, f"{text} Keep a few that show where the line is.")])

    examples = []
    for mark in marks:
        entry = library.entries.get(mark.task_id)
        if entry is None and not mark.answers[0].turns[0].user:
            hint = suggest(mark.task_id, library.entries)
            raise InputError([Problem(path, 1, f"has an example for `{mark.task_id}`, which is no task. {hint}")])
        answers = tuple(answer.text for answer in mark.answers)
        examples.append(JudgeExample(mark.task_id, answers, _shown(mark, entry.task if entry else None)))
    return tuple(examples)


# This is in task hashes, so no release may change what it gives.
def _shown(mark: Mark, task: Task | None) -> dict[str, Any]:
    first, *second = [_turns(answer, task) for answer in mark.answers]
    shown: dict[str, Any] = {"context": task and task.input.context}
    if second:
        shown |= {"first": first, "second": second[0], "better": _SIDES[str(mark.mark)]}
    else:
        shown |= {"reference": task and task.evaluation.reference, "turns": first, "mark": mark.mark}
    shown["comment"] = mark.comment
    return {name: value for name, value in shown.items() if value}


def _turns(answer: MarkedAnswer, task: Task | None) -> list[dict[str, Any]]:
    turns = []
    for turn in answer.turns:
        calls = [{"tool": call.tool, "args": call.args, "result": call.result} for call in turn.tool_calls]
        user = turn.user or (task.messages[-1] if task else "")
        seen = {"user": user, "tool_calls": calls, "retrieved": turn.retrieved}
        turns.append({name: value for name, value in seen.items() if value} | {"answer": turn.answer})
    return turns
