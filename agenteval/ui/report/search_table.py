"""What bisect and blame found, for a terminal."""

import re
import shlex
from itertools import groupby
from typing import TYPE_CHECKING

import click

from agenteval.core.results.reports import BlamedHunk, Culprit, Stamp, Tally
from agenteval.core.results.searches import BisectResult, BlameResult, SearchResult, TaskBisection
from agenteval.core.wording import plural, shorten
from agenteval.ui.report import text
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.text import paint, safe
from agenteval.versions.repo.revisions import WORKING_TREE

if TYPE_CHECKING:
    from agenteval.commands.progress import SearchProgress

_MOST_LINES = 30
_LONGEST_LINE = 1000
_COLOURS = {"+": "green", "-": "red"}
_FOUND, _NO_ANSWER = paint("ok", "FOUND", bold=True), paint("incomplete", "NO ANSWER", bold=True)


def range_between(base: Stamp, head: Stamp) -> str:
    """A range that names commits and not refs, since base's branch may have moved on from the merge base."""
    return base.commit[:10] if head.ref == WORKING_TREE else f"{base.commit[:10]}..{head.commit[:10]}"


def blame_command(
    task: str,
    base: Stamp,
    head: Stamp,
    span: str | None = None,
    tasks_from: str | None = None,
    *,
    is_feature: bool = False,
) -> str:
    """The command line that blames `task`, which may also be a metric or a feature of behaviour."""
    words = [span or range_between(base, head)]
    if tasks_from:
        words += ["--tasks-from", tasks_from]
    if head.model:
        words += ["--model", head.model]
    return safe(f"agenteval blame {'--behaviour ' if is_feature else ''}{_quoted(task)} {shlex.join(words)}")


def _quoted(name: str) -> str:
    """The name as one word for a shell. A metric such as `recall[fraud]` gets double quotes, as in the manual."""
    return f'"{name}"' if re.fullmatch(r"\w+\[[\w .:/?-]+\]", name) else shlex.quote(name)


def progress(task: str, state: "SearchProgress") -> str:
    doing = f"{'proving' if state.proving else 'searching'} {state.stage}"
    return f"{safe(task)}: {doing} · {plural(state.trials, 'trial')} · best guess at {_chance(state.probability)}"


def render_blame(report: BlameResult, _: RenderOptions) -> str:
    if report.hunks:
        places = list(dict.fromkeys(map(_place, report.hunks)))
        found = text.some(places, 3)
        if change := report.behaviour:
            found += f" {'is' if len(places) == 1 else 'are'} why {safe(change.summary)} ({safe(change.figures)})"
        ending = f"{_FOUND}: {found}. {safe(report.next_step)}"
    else:
        ending = f"{_NO_ANSWER}: {_sentence(report.reason)}"
    heading = f"{text.versions(report.base, report.head)} · {safe(report.task)}"
    proof = _proof(report)
    if proof and report.behaviour:
        tasks = plural(len(report.behaviour.tasks), "task")
        proof.append(f"The search ran {len(report.tried_on)} of the {tasks} behind the change.")
    return text.paragraphs([heading], _hunks(report, report.head), proof, [_spent(report), ending])


def under_task(culprit: Culprit, head: Stamp) -> list[str]:
    """What blame found, as the lines under a task's row in the table of a diff."""
    return [*_hunks(culprit, head), *_proof(culprit)] or [f"no line is named: {_sentence(culprit.reason)}"]


def render_bisect(report: BisectResult, _: RenderOptions) -> str:
    answered = [task for task in report.tasks if task.candidates]
    if report.commit:
        commits = list(dict.fromkeys(str(task.commit)[:7] for task in report.tasks))
        ending = f"{_FOUND}: {text.some(commits)}."
    elif not report.tasks:
        ending = f"{_NO_ANSWER}: no task was shown to have regressed. To search one anyway, name it with --task."
    elif len(report.tasks) == 1:
        ending = f"{_NO_ANSWER}: {_sentence(report.tasks[0].reason)}"
    else:
        ending = f"{_NO_ANSWER} for {text.some([task.id for task in report.tasks if not task.commit])}."
    if answered:
        command = blame_command(answered[0].id, report.base, report.head, tasks_from=report.tasks_from)
        ending += f" Find the lines: {command}"
    heading = text.versions(report.base, report.head)
    return text.paragraphs([heading], *map(_bisection, report.tasks), [_spent(report), ending])


def _bisection(task: TaskBisection) -> list[str]:
    chance = f"(probability {_chance(task.probability)})"
    summary = {
        "found": f"broke at this commit {chance}",
        "uncommitted": f"broke after the last commit {chance}",
        "ambiguous": f"broke at one of these, too few of which start to say which {chance}",
        "unchanged": f"is no worse at head {chance}",
        "stopped": f"has no answer: {safe(task.reason)}",
    }
    lines = [f"{safe(task.id)} {summary[task.status]}"]
    lines += [f"  {_commit(suspect.commit, suspect.subject) or 'uncommitted changes'}" for suspect in task.candidates]
    if task.before and task.after:
        lines.append(f"  {_count(task.before)} {task.measure} before, {_count(task.after)} from there on")
    if task.skipped:
        lines.append(text.dim(f"  skipped, as they do not start: {text.some([id[:7] for id in task.skipped])}"))
    return lines


def _hunks(culprit: Culprit, head: Stamp) -> list[str]:
    causes = [list(hunks) for _, hunks in groupby(culprit.hunks, key=lambda hunk: hunk.cause)]
    lines = []
    for number, hunks in enumerate(causes, 1):
        if len(causes) > 1:
            lines.append(f"Cause {number} of {len(causes)}, which breaks the task on its own:")
        for hunk in hunks:
            title = click.style(_place(hunk), bold=True)
            if hunk.commit or head.dirty:
                title += f" · {_commit(hunk.commit, hunk.subject) or 'uncommitted'}"
            earlier = [f"  in part from {_commit(one.commit, one.subject)}" for one in hunk.earlier_commits]
            lines += [title, *earlier, *_patch(hunk.patch)]
            if hunk.without and len(hunks) > 1:
                lines.append(text.dim(f"  needed: base with only the rest, {_count(hunk.without)} {culprit.measure}"))
    return lines


def _patch(patch: str) -> list[str]:
    lines = [line for line in patch.removesuffix("\n").split("\n") if not line.startswith("@@")]
    shown = [
        "  " + click.style(safe(shorten(line.expandtabs(4), _LONGEST_LINE)), fg=_COLOURS.get(line[:1]))
        for line in lines[:_MOST_LINES]
    ]
    rest = len(lines) - len(shown)
    return [*shown, text.dim(f"  and {plural(rest, 'more line')}, which --format json has")] if rest else shown


def _proof(culprit: Culprit) -> list[str]:
    if not (culprit.base_with and culprit.head_without):
        return []
    these = "these" if len(culprit.hunks) > 1 else "this"
    proof = (
        f"On new trials, base with only {these}: {_count(culprit.base_with)} {culprit.measure}; "
        f"head without {these}: {_count(culprit.head_without)} {culprit.measure}."
    )
    return [proof, f"Not narrowed to lines: {_sentence(culprit.reason)}"] if culprit.reason else [proof]


def _spent(report: SearchResult) -> str:
    return f"{plural(report.usage.trials, 'trial')} · {text.usage(report.usage)}"


def _place(hunk: BlamedHunk) -> str:
    return f"{safe(hunk.path)}:{hunk.line}"


def _commit(commit: str | None, subject: str) -> str:
    return f"{commit[:7]} {safe(shorten(subject, 100))}" if commit else ""


def _count(tally: Tally) -> str:
    return f"{tally.passed}/{tally.trials}"


def _chance(probability: float) -> str:
    return text.percent(min(probability, 0.99))  # rounding must not claim certainty


def _sentence(reason: str) -> str:
    return f"{safe(reason).removesuffix('.')}."
