"""The cards at the top of a page: a task that broke, with its input, each side's answer and the reason."""

from dataclasses import dataclass

from agenteval.core.results.reports import TaskDiff
from agenteval.core.wording import shorten
from agenteval.ui.report.behaviour import where_they_part
from agenteval.ui.report.html.files import PageFiles
from agenteval.ui.report.html.trials import StepRow, side_by_side
from agenteval.ui.report.html.views import Row, View
from agenteval.ui.report.scores import passed_of
from agenteval.ui.report.story_tasks import how_often, task_story
from agenteval.versions.store.runs import trace_of

MOST_CARDS = 5
_LONGEST_EXCERPT = 500


@dataclass(frozen=True)
class Answer:
    """What one side answered. A long answer opens from its excerpt."""

    side: str
    excerpt: str
    whole: str


@dataclass(frozen=True)
class Card:
    """One task. Its answers and its step come from the trials that its row opens into."""

    row: Row
    tally: str
    answers: list[Answer]
    reason: str
    how_often: str
    first_difference: StepRow | None = None


def card(row: Row, view: View, files: PageFiles) -> Card:
    answers = _answers(row, view, files)
    if not isinstance(row.task, TaskDiff):
        tallies = " · ".join("{:,} of {:,}".format(*passed_of(side)) for side in row.sides if side.errors < side.trials)
        tally = f"{'passed' if row.task.checked else 'finished'} {tallies}" if tallies else ""
        return Card(row, tally, answers, row.reason, how_often(row.judged))
    told, step = task_story(row.task), side_by_side(row, files, with_traces=True).first_difference
    is_a_call = step and any(cell and cell.kind == "tool_call" for cell in step.cells)
    return Card(row, told.tally, answers, told.reason, told.how_often, step if is_a_call else None)


def _answers(row: Row, view: View, files: PageFiles) -> list[Answer]:
    """The answer of each side that has one on record. A stored score has none, and neither has an outage."""
    texts = {}
    for name, trial in zip(view.names if view.names[1:] else ["Answer"], row.trials, strict=True):
        if trial and (trial.answer or (trial.trace and not trial.is_error)):
            texts[name] = trace_of(files.project, trial, for_sharing=True).answer_text or trial.answer
    wholes = list(texts.values())
    if len(wholes) == 2:
        excerpts = where_they_part(wholes[0], wholes[1], _LONGEST_EXCERPT)
    else:
        excerpts = [shorten(whole, _LONGEST_EXCERPT) or "(no answer)" for whole in wholes]
    return list(map(Answer, texts, excerpts, wholes))
