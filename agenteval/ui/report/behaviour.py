"""The words for what changed in a diff: its behaviour, a judge's preference and the prompt. All formats share them."""

import re
from collections.abc import Iterator, Sequence

from agenteval.core.results.behaviour import BehaviourChange, Preference
from agenteval.core.results.reports import BASE_SUFFIX, DiffResult, SentChange, TaskLabels
from agenteval.core.wording import plural, shorten
from agenteval.ui.report.text import dim, labelled, paint, safe, some
from agenteval.versions.prompts.request_diff import changed_lines

HEADING = "What changed, beyond the agent's usual variation:"
OLD_VERSION = " (old version)"  # follows the name of base's version of a task that head edits or removes
_DIGEST_ID = re.compile(r".*_[0-9a-f]{12}")
_LONGEST_NAME, _LONGEST_EXAMPLE, _LONGEST_LINE = 48, 160, 240
_SHARED_KEPT = 30  # how many characters an example keeps before the place where the two answers part
_CHANGES_IN_VIEW, _LINES_IN_VIEW = 3, 8
_FEWEST_WINS, _LONGER_SHARE = 5, 0.8  # from this many wins on, this share of longer answers is worth a warning


def task_name(task: TaskLabels, longest: int = _LONGEST_NAME) -> str:
    """The task's id or, where that is only a digest, its input in quotes."""
    name = task.id.removesuffix(BASE_SUFFIX)
    if _DIGEST_ID.fullmatch(name) and task.input:
        name = f'"{shorten(" ".join(task.input.split()), longest)}"'
    return name + OLD_VERSION if task.id.endswith(BASE_SUFFIX) else name


def status_name(task: TaskLabels, status: str) -> str:
    """A status as a reader sees it. `unchanged` is about the score alone, and must not read as the same behaviour."""
    if status == "unscored" and not task.checked:
        return "no check"
    return "same score" if status == "unchanged" else status


def counted(count: int, name: str, *, more: bool = False) -> str:
    """Such as `3 flaky` or `5 more with the same score`, for a name from `status_name`."""
    words = {"same score": "with the same score", "no check": "with no check"}.get(name, name)
    return f"{count:,} more {words}" if more else f"{count:,} {words}"


def where_they_part(base: str, head: str, longest: int = _LONGEST_EXAMPLE) -> list[str]:
    """Both answers, shortened. A long start that they share is left out, or it might be all that shows."""
    shared = next((n for n, (a, b) in enumerate(zip(base, head, strict=False)) if a != b), min(len(base), len(head)))
    start = shared - _SHARED_KEPT if shared > longest // 2 and base != head else 0
    return [shorten(("…" if start else "") + answer[start:], longest) or "(no answer)" for answer in (base, head)]


def change_line(change: BehaviourChange) -> str:
    return f"{change.summary} ({change.figures})" if change.figures else change.summary


def preference_sentences(preference: Preference | None) -> list[str]:
    """They hold only figures, so they are safe in any format."""
    if preference is None:
        return []
    head, base, longer = preference.head, preference.base, preference.longer_won
    meaning = {"better": " Head is better, beyond chance.", "worse": " Head is worse, beyond chance."}
    sentences = [
        f"The judge prefers head on {plural(head, 'task')} and base on {base:,}, with {plural(preference.ties, 'tie')}."
        + meaning.get(preference.claim or "", "")
    ]
    if preference.judged:
        pairs = plural(preference.judged, "pair")
        sentences.append(f"Its verdict flipped with the order on {preference.flipped:,} of {pairs}. A flip is a tie.")
    if decided := head + base:
        if decided < _FEWEST_WINS:
            bias = "too few to tell whether it just prefers the longer answer"
        elif longer >= _LONGER_SHARE * decided:
            bias = "so it may just prefer the longer answer"
        else:
            bias = "so length alone does not explain its choices"
        sentences.append(f"The longer answer won {longer:,} of {decided:,}, {bias}.")
    return sentences


def plain_lines(result: DiffResult, full: bool = False, names: tuple[str, str] = ("base", "head")) -> list[str]:
    """The changes in behaviour, each with its example, for a terminal or a log."""
    lines = []
    for change in result.behaviour:
        lines.append(f"  {safe(change_line(change))}")
        if example := change.example:
            others = len(set(change.tasks) - {example.task})
            asked = safe(shorten(example.input or example.task, _LONGEST_EXAMPLE))
            lines.append(f'    "{asked}"' + (f" and {others:,} more" if others else ""))
            answers = [example.base, example.head] if full else where_they_part(example.base, example.head)
            lines += [f"      {line}" for line in labelled(list(zip(names, answers, strict=True)))]
    return [HEADING, *lines] if lines else []


def sent_in(change: SentChange, changes: Sequence[SentChange], tasks: Sequence[TaskLabels]) -> list[str]:
    """The names of a change's tasks, if the same part changed in another way for other tasks."""
    if sum(other.part == change.part for other in changes) == 1:
        return []
    names = {task.id: task_name(task) for task in tasks if task.id in change.tasks}
    return [names.get(task, task) for task in change.tasks]


def sent_lines(changes: Sequence[SentChange], full: bool, tasks: Sequence[TaskLabels] = ()) -> Iterator[str]:
    """The changes in what the model was sent, for a terminal."""
    for change in changes if full else changes[:_CHANGES_IN_VIEW]:
        names = sent_in(change, changes, tasks)
        yield from patch_lines(f"{change.part} of {some(names, 1)}" if names else change.part, change.patch, full)
    if not full and len(changes) > _CHANGES_IN_VIEW:
        yield dim(f"and {plural(len(changes) - _CHANGES_IN_VIEW, 'more change')} in what the model was sent")


def patch_lines(part: str, patch: str, full: bool) -> Iterator[str]:
    yield f"changed in the {safe(part)}:"
    yield from coloured_patch(patch, full)


def coloured_patch(patch: str, full: bool) -> Iterator[str]:
    for line in patch.splitlines() if full else changed_lines(patch, _LINES_IN_VIEW):
        tone = {"+": "ok", "-": "failed"}.get(line[:1], "")
        yield f"  {paint(tone, safe(line if full else shorten(line, _LONGEST_LINE)))}"
