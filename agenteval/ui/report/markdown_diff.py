"""A diff's story as Markdown. What is in view fits one screen, and the rest is folded."""

from agenteval.core.results.changed import changed_tasks
from agenteval.core.results.reports import Culprit, DiffResult, SentChange
from agenteval.core.wording import plural
from agenteval.ui.report import behaviour, claims, drafts_markdown, markdown, metrics, story_tasks, text
from agenteval.ui.report.markdown_parts import code, diff_block, figures, folded, prose, sentences, table
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.story import Story, story_of
from agenteval.ui.report.story_tasks import EditStory, TaskStory
from agenteval.ui.report.text import score

Blocks = list[list[str]]

_IN_VIEW = 2  # of broken tasks, and of edited ones
_LINES_IN_VIEW = 6  # of a patch
_ROWS_IN_VIEW = 5  # of a table or a list
_MOST_FOLDED = 10  # tasks with both answers, edits, or changes in behaviour
_MOST_NAMED = 20
_PAIRS_SHOWN = 3  # of each change in behaviour
_LONGEST_TEXT = 200
_TASK_HEADER = ["task", "status", "trials", "why"]


def render(result: DiffResult, options: RenderOptions) -> str:
    story = story_of(result)
    others = [*story.broken[_MOST_FOLDED:], *story.listed[_ROWS_IN_VIEW:]]
    if options.full:
        named = {told.task.id for told in (*story.broken, *story.listed)}
        rest = (task for task in story_tasks.worst_first(result.tasks) if task.id not in named)
        others += map(story_tasks.task_story, rest)
    rows, told = list(map(_row, others)), _story(story, result)

    def blocks_with(count: int) -> Blocks:
        more = folded(plural(len(rows), "more task"), table(_TASK_HEADER, rows[:count]))
        return [*told, more, markdown.left_out(len(rows) - count)]

    return markdown.fitted(result, blocks_with, len(rows), options.max_bytes)


def _story(story: Story, result: DiffResult) -> Blocks:
    title = [markdown.title(result, f": {story.headline}")]
    versions = text.versions(result.base, result.head, code)
    if story.verdict == "refused":
        return [title, [versions], *_edits(story), ["Choose how to go on:"], _steps(story)]

    tally = f"{'Other tasks' if story.broken or story.listed else 'Tasks'}: " if story.counted else ""
    overview = " · ".join(filter(None, [versions, tally and prose(tally + story.counted)]))
    prompts = [_prompt_change(change, result) for change in story.prompt_changes]
    has_cause = any(told.task.culprit and told.task.culprit.hunks for told in story.broken[:1])
    prompts_in_view = 0 if story.is_quiet or has_cause else 1
    notes_in_view = 0 if story.broken else _ROWS_IN_VIEW
    changed = _behaviour(story, result)
    summaries = result.base.summary, result.head.summary
    return [
        title,
        [_claim(story, result)] if story.claim or story.score else [],
        sentences(story.reasons, _ROWS_IN_VIEW),
        *_broken(story, result),
        *prompts[:prompts_in_view],
        *_edits(story),
        *([folded("What else changed in the agent's behaviour", *changed)] if story.broken else changed),
        *_metrics(story, result),
        [figures(story.cost.change)] if story.cost.change else [],
        table(_TASK_HEADER, map(_row, story.listed[:_ROWS_IN_VIEW])),
        [overview],
        sentences(story.notes[:notes_in_view]),
        [] if story.broken else _untested(story),
        *drafts_markdown.blocks(result),
        _steps(story),
        folded(
            "Details",
            sentences(story.reasons[_ROWS_IN_VIEW:]),
            *prompts[prompts_in_view:],
            sentences(story.notes[notes_in_view:]),
            _untested(story) if story.broken else [],
            *markdown.means_per_trial(result, dict(zip(_names(result), summaries, strict=True))),
        ),
    ]


def _names(result: DiffResult) -> list[str]:
    """What to call the sides. A request's branches have long names, which its page already shows."""
    return list(map(code, claims.swapped_models(result))) or ["Before", "After"]


def _claim(story: Story, result: DiffResult) -> str:
    line = figures(" ".join(filter(None, [story.claim, story.score])))
    if story.claim and story.verdict == "ok":
        line = line.replace(claims.word(result), f"**{claims.word(result)}**", 1)
    return line


def _name(told: TaskStory) -> str:
    name = code(told.name.removesuffix(behaviour.OLD_VERSION))
    return name + behaviour.OLD_VERSION if told.name.endswith(behaviour.OLD_VERSION) else name


def _why(told: TaskStory) -> str:
    return " ".join(filter(None, [told.reason and prose(told.reason, 300), told.how_often and f"({told.how_often})"]))


def _row(told: TaskStory) -> list[str]:
    files = [file for file in told.task.files if file not in told.name]
    name = f"{_name(told)} with {text.some(files, 3, code)}" if files else _name(told)
    return [name, prose(told.status) + (", drift" if told.task.drift else ""), told.tally, _why(told)]


def _broken(story: Story, result: DiffResult) -> Blocks:
    causes_shown: list[Culprit] = []
    cards = []
    for told in story.broken[:_MOST_FOLDED]:
        lines = [f"- **Input:** {code(told.task.input, _LONGEST_TEXT)}"] if told.task.input else []
        for name, answer in zip(_names(result), story_tasks.answers(told, _LONGEST_TEXT), strict=True):
            lines += [f"- **{name}:** {code(answer, _LONGEST_TEXT)}"] if answer else []
        lines += [f"- **Why:** {_why(told)}"] if told.reason else []
        card = [f"**{_name(told)}** {prose(told.status)}" + (f", {told.tally}" if told.tally else ""), "", *lines]
        if culprit := told.task.culprit:
            is_new = all(culprit.hunks != other.hunks for other in causes_shown)
            card += ["", *_cause(culprit, with_patch=is_new)]
            causes_shown.append(culprit)
        cards.append(card)
    in_view = _IN_VIEW if len(cards) <= _IN_VIEW else 1
    rest = story.broken[in_view:]
    names = [f"Also: {text.some([told.name for told in rest], _ROWS_IN_VIEW, code)}"] if rest else []
    return [*cards[:in_view], names, folded("Their inputs and answers", *cards[in_view:])]


def _cause(culprit: Culprit, with_patch: bool) -> list[str]:
    """What --blame found."""
    if not culprit.hunks:
        return [f"**Cause:** no line is named: {prose(culprit.reason, 300)}"]
    blocks = []
    for hunk in culprit.hunks[:_ROWS_IN_VIEW]:
        line = f"**Cause:** {code(f'{hunk.path}:{hunk.line}', 200)}"
        line += f" from {code(hunk.commit[:7])} {code(hunk.subject)}" if hunk.commit else ""
        if earlier := [one.commit[:7] for one in hunk.earlier_commits]:
            line += f", in part from {text.some(earlier, _MOST_NAMED, code)}"
        blocks += [[line], diff_block(hunk.patch, _LINES_IN_VIEW) if with_patch else []]
    return [text.paragraphs(*blocks)]


def _prompt_change(change: SentChange, result: DiffResult) -> list[str]:
    names = behaviour.sent_in(change, result.sent_changes, result.tasks)
    whose = f" of {text.some(names, 1, code)}" if names else ""
    return [f"**Changed in the {prose(change.part)}{whose}:**", "", *diff_block(change.patch, _LINES_IN_VIEW)]


def _edit(edit: EditStory) -> list[str]:
    title = f"**Task {code(edit.name)} is {edit.kind}.** {edit.outcome}".rstrip()
    return [text.paragraphs([title], diff_block(edit.patch, _LINES_IN_VIEW))]


def _edits(story: Story) -> Blocks:
    explained = [edit for edit in story.edits if edit.patch or edit.outcome][:_MOST_FOLDED]
    named = story_tasks.ids_by_kind([edit for edit in story.edits if edit not in explained[:_IN_VIEW]], story.added)
    lines = [f"- **Tasks {kind}:** {text.some(ids, _MOST_NAMED, code)}" for kind, ids in named.items()]
    if story.config_changes:
        lines.append(f"- **Config changed:** {text.some(story.config_changes, _MOST_FOLDED, code)}")
    rest = folded("What changed in those tasks", *map(_edit, explained[_IN_VIEW:]))
    return [*map(_edit, explained[:_IN_VIEW]), lines, rest]


def _behaviour(story: Story, result: DiffResult) -> Blocks:
    """Each change, with one task side by side for the first few. Further tasks and changes are folded."""
    groups = changed_tasks(result, _PAIRS_SHOWN)[:_MOST_FOLDED]
    summaries, examples, more = [], [], []
    for number, group in enumerate(groups):
        title = prose(group.title, 200)
        summaries.append(f"- {title} ({prose(group.figures, 200) or plural(len(group.tasks), 'task')})")
        header = ["Input", *_names(result)]
        has_remarks = any(pair.remark for pair in group.pairs)
        rows = []
        for pair in group.pairs:
            answers = behaviour.where_they_part(pair.base.answer, pair.head.answer, _LONGEST_TEXT)
            cells = [pair.task.input or pair.task.id, *answers, *([pair.remark] if has_remarks else [])]
            rows.append([code(cell, _LONGEST_TEXT) for cell in cells])
        if has_remarks:
            header.append("The judge, who saw them in this order")
        in_view = int(number == 0)
        examples.append(table(header, rows[:in_view]))
        more += [[f"**{title}**"], table(header, rows[in_view:])] if rows[in_view:] else []
    heading = [f"**{behaviour.HEADING}**"] if story.behaviour else []
    judged = [" ".join(story.preference)] if story.preference else []
    return [heading, summaries, *examples, folded("More examples", *more), judged]


def _metrics(story: Story, result: DiffResult) -> Blocks:
    rows = []
    for one in story.metrics:
        status = f"**{one.status}**" if one.status == "regressed" else metrics.status_name(one)
        values = [score(one.base), score(one.head), metrics.change(one)]
        rows.append([code(one.name), status, *values, metrics.now_taken_for(one, code)])
    header = ["metric", "status", *_names(result), "change (95% interval)", ""]
    rest = folded(plural(len(rows) - _ROWS_IN_VIEW, "more metric"), table(header, rows[_ROWS_IN_VIEW:]))
    return [table(header, rows[:_ROWS_IN_VIEW]), rest, [f"- {note}" for note in story.metric_notes]]


def _steps(story: Story) -> list[str]:
    """A command is never cut, since it is there to be pasted."""
    return [f"- {prose(step.label)}: {code(step.command, len(text.safe(step.command)))}" for step in story.steps]


def _untested(story: Story) -> list[str]:
    lines = []
    for place in story.untested[:_MOST_FOLDED]:
        name = f" ({code(place.name)})" if place.name else ""
        lines.append(f"- {code(place.where, 200)}{name} {place.what}")
    if len(story.untested) > len(lines):
        lines.append(f"- and {len(story.untested) - len(lines):,} more")
    return ["**Untested changes:**", "", *lines] if len(lines) > 1 else []  # A single change is named by its finding.
