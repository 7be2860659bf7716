"""A diff's story, for a terminal."""

from collections.abc import Sequence
from dataclasses import replace

import click

from agenteval.core.results.reports import DiffResult, Stamp
from agenteval.core.wording import plural, shorten
from agenteval.ui.report import behaviour, drafts, metrics, search_table, story_tasks, text
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.scores import base_score
from agenteval.ui.report.story import Story, story_of
from agenteval.ui.report.story_tasks import TaskStory
from agenteval.ui.report.text import dim, paint, safe, score, signed_points

MOST_ROWS = 30
_MOST_IN_FULL, _MOST_LISTED, _MOST_EDITS, _MOST_UNTESTED = 3, 10, 3, 10
_LONGEST_TEXT, _LONGEST_REASON = 200, 300


def render(result: DiffResult, options: RenderOptions) -> str:
    story = story_of(result)
    if options.for_push and story.verdict != "ok":
        in_the_hook = ("agenteval show", "git commit")
        story = replace(story, steps=[step for step in story.steps if not step.command.startswith(in_the_hook)])
    return render_story(story, result, options.full)


def render_story(story: Story, result: DiffResult, full: bool) -> str:
    verdict = f"{paint(story.verdict, story.verdict.upper(), bold=True)}: {story.headline}"
    if story.verdict == "refused":
        ways = text.table([f"  {safe(step.command)}", dim(f"# {safe(step.label)}")] for step in story.steps)
        return text.paragraphs([verdict, story.versions], _edits(story, full), ["Choose how to go on:", *ways])

    overview = f"{story.versions} · {plural(len(result.tasks), 'task')}"
    notes = _notes(story, result, full)
    if story.is_quiet and not full:
        parts = list(dict.fromkeys(change.part for change in story.prompt_changes))
        changed = f"changed: {text.some(parts, 3)}" if parts else ""
        facts = [f"{overview}: {safe(story.counted)}", changed, story.cost.spent]
        lines = [verdict, _joined(" ", story.claim, story.score), _joined(" · ", *facts), *_edits(story, full)]
        lines += [*story.metric_notes, *notes, *_steps(story)]
        return text.paragraphs(list(filter(None, lines)), *drafts.blocks(result))
    return text.paragraphs(
        list(filter(None, [verdict, story.claim, story.score, dim(overview)])),
        list(map(safe, story.reasons)),
        *_broken(story, result.head, full),
        list(behaviour.sent_lines(story.prompt_changes, full, result.tasks)),
        _edits(story, full),
        behaviour.plain_lines(result, full, story.names),
        story.preference,
        _metrics(story, result, full),
        _cost(story),
        _every_task(story, result) if full else _other_tasks(story),
        notes,
        *drafts.blocks(result),
        _steps(story),
    )


def _joined(separator: str, *parts: str) -> str:
    return separator.join(filter(None, parts))


def task_lines(told: TaskStory, names: tuple[str, str]) -> list[str]:
    """A task with its input, both answers and the reason."""
    task, rows = told.task, []
    if task.input:
        rows.append(("input", shorten(task.input, _LONGEST_TEXT)))
    rows += [row for row in zip(names, story_tasks.answers(told, _LONGEST_TEXT), strict=True) if row[1]]
    if told.reason:
        rows.append(("why", _reason(told)))
    title = [click.style(safe(told.name), bold=True), paint(task.status, safe(told.status)), told.tally]
    return [_joined("  ", *title), *(f"  {line}" for line in text.labelled(rows))]


def _reason(told: TaskStory) -> str:
    reason = shorten(told.reason, _LONGEST_REASON)
    return f"{reason} ({told.how_often})" if told.how_often else reason


def _broken(story: Story, head: Stamp, full: bool) -> list[list[str]]:
    """The first few in full, as is each that has a culprit. The others get a line."""
    blocks, rest = [], []
    for number, told in enumerate(story.broken):
        if told.task.culprit:
            cause = (f"  {line}" for line in search_table.under_task(told.task.culprit, head))
            blocks.append([*task_lines(told, story.names), *cause])
        elif full or number < _MOST_IN_FULL:
            blocks.append(task_lines(told, story.names))
        else:
            rest.append(told)
    return [*blocks, _rows(rest)]


def _rows(tasks: Sequence[TaskStory]) -> list[str]:
    shown = tasks[:_MOST_LISTED]
    rows = text.table([safe(told.name), _status(told), told.tally] for told in shown) if shown else []
    lines, last_reason = [], ""
    for row, told in zip(rows, shown, strict=True):
        lines.append(row)
        if told.reason not in ("", last_reason):  # An outage gives every task the same one.
            lines.append(f"  {safe(_reason(told))}")
        last_reason = told.reason
    return lines + _more(len(tasks) - len(shown))


def _status(told: TaskStory) -> str:
    status = paint(told.task.status if told.task.checked else "", safe(told.status))
    return f"{status}, {paint('drift')}" if told.task.drift else status


def _more(count: int, indent: str = "") -> list[str]:
    return [f"{indent}and {count:,} more (--all lists them)"] if count > 0 else []


def _other_tasks(story: Story) -> list[str]:
    label = "Other tasks" if story.broken or story.listed else "Tasks"
    return [*_rows(story.listed), *([f"{label}: {safe(story.counted)}"] if story.counted else [])]


def _every_task(story: Story, result: DiffResult) -> list[str]:
    rows = []
    for told in map(story_tasks.task_story, story_tasks.worst_first(result.tasks)):
        scores = [base_score(told.task), score(told.task.head.score), signed_points(told.task.delta)]
        rows.append(([safe(told.name), *scores, _status(told), told.tally], told.reason))
    header = ["task", *map(safe, story.names), "points", "", ""]
    reasons = ([f"  {safe(shorten(reason, _LONGEST_REASON))}"] if reason else [] for _, reason in rows)
    lines = text.annotated_table([row for row, _ in rows], header, reasons)
    if len({task.head.trials for task in result.tasks}) > 1 and story.score:
        lines.append(dim("The rows count every trial and the mean only first trials, so it is not their average."))
    return lines


def _edits(story: Story, full: bool) -> list[str]:
    explained = [edit for edit in story.edits if edit.patch or edit.outcome][: MOST_ROWS if full else _MOST_EDITS]
    lines = []
    for edit in explained:
        lines.append(f"task {edit.kind}: {safe(edit.name)}")
        lines += behaviour.coloured_patch(edit.patch, full)
        lines += [f"  {edit.outcome}"] if edit.outcome else []
    named = story_tasks.ids_by_kind([edit for edit in story.edits if edit not in explained], story.added)
    lines += [f"tasks {kind}: {text.some(ids, 20)}" for kind, ids in named.items()]
    return lines + [f"config changed: {safe(change)}" for change in story.config_changes]


def _metrics(story: Story, result: DiffResult, full: bool) -> list[str]:
    shown = metrics.worst_first(result.metrics) if full else story.metrics
    rows = []
    for one in shown:
        status = paint(one.status, metrics.status_name(one))
        rows.append([safe(one.name), score(one.base), score(one.head), metrics.change(one), status])
    mistakes = (metrics.now_taken_for(one, safe) for one in shown)
    header = ["metric", *map(safe, story.names), "change (95% interval)", ""]
    lines = text.annotated_table(rows, header, ([f"  {line}"] if line else [] for line in mistakes))
    rest = metrics.the_rest(result.metrics, story.metrics)
    if rest in story.metric_notes and not full:
        lines.append(f"{rest} (--all lists them)")
    return lines + [note for note in story.metric_notes if note != rest]


def _cost(story: Story) -> list[str]:
    cost = story.cost
    figures = [cost.per_trial and f"Per trial: {cost.per_trial}", cost.spent and f"This diff: {cost.spent}"]
    return list(filter(None, [cost.change, *(dim(line) for line in figures if line)]))


def _notes(story: Story, result: DiffResult, full: bool) -> list[str]:
    """The notes that the command does not print on stderr, and the untested changes."""
    on_stderr = set(result.notices) - set(result.table_notes)
    notes = [note for note in story.notes if note not in on_stderr]
    lines = list(map(safe, dict.fromkeys([*notes, *(result.table_notes if full else [])])))
    lines += text.awaiting_review(sum(task.awaits_review for task in result.tasks))
    if len(story.untested) > 1:  # A single change is named by its finding.
        shown = story.untested[: None if full else _MOST_UNTESTED]
        lines += ["Untested changes:", *(f"  {safe(place)}" for place in shown)]
        lines += _more(len(story.untested) - len(shown), "  ")
    return lines


def _steps(story: Story) -> list[str]:
    return [f"{step.label}: {safe(step.command)}" for step in story.steps]
