"""The command `review`, in which a person marks answers at the terminal or in a spreadsheet."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agenteval.core.errors import AgentevalError
from agenteval.core.wording import first_few_counted, plural
from agenteval.ui.cli import options as shared
from agenteval.ui.report.console import say
from agenteval.ui.report.text import safe

if TYPE_CHECKING:
    from agenteval.commands.review import ReviewQueue
    from agenteval.versions.project import Project
    from agenteval.versions.store.marks import Markable

_TASKS_LISTED = 10


@shared.command("review")
@click.argument("sheet", required=False, type=shared.EXISTING_FILE)
@click.option(
    "-n",
    "--sample",
    "size",
    type=click.IntRange(0),
    metavar="N",
    default=30,
    show_default=True,
    help="Answers to draw at random.",
)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write them to a CSV file, to mark there."
)
def review_command(sheet: Path | None, size: int, output: Path | None) -> None:
    """Mark answers of the last run or diff by hand.

    They are those that a `human` check waits for, and a random sample to check the judge by. With SHEET, store the
    marks of that spreadsheet.
    """
    from agenteval.commands.review import count_earlier_marks, review_queue

    if sheet and output:
        raise click.UsageError("Give a SHEET to read, or -o FILE.csv to write one, but not both.")
    if output and output.suffix.lower() != ".csv":
        raise click.UsageError("-o takes a file whose name ends in .csv.")
    project = shared.project()
    if sheet:
        return _read_sheet(project, sheet)
    _account_for_earlier_reviews(project.root)
    queue = review_queue(project.root, size)
    _describe(queue)
    items = [*queue.awaited, *queue.unmarked]
    if not items:
        say("No answer in the last result awaits a mark.")
    elif output:
        _write_sheet(items, output)
    else:
        _mark_at_terminal(project, queue)
    return count_earlier_marks(project.root, queue)


def _account_for_earlier_reviews(project: Path) -> None:
    from agenteval.commands.review import keep_recovered_marks
    from agenteval.versions.store.reviews import REVIEWS_PATH, read_reviews

    if count := keep_recovered_marks(project):
        say(
            f"Found the answers of {plural(count, 'review')} from an earlier release, and added them to {REVIEWS_PATH}."
        )
    if lost := read_reviews(project).without_text:
        tasks = first_few_counted(sorted({safe(review.task_id) for review in lost}), _TASKS_LISTED)
        say(
            f"{plural(len(lost), 'review')} from an earlier release cannot be judged again, since only a digest of the "
            f"answer was stored and no recent result has it: {tasks}. Such a review still counts for `human`."
        )


def _describe(queue: ReviewQueue) -> None:
    if queue.awaited:
        say(f"A `human` check waits for {plural(len(queue.awaited), 'answer')}, outside the random sample.")
    if drawn := len(queue.sample) + queue.lost:
        done = f" Already marked: {len(queue.marked):,}." if queue.marked else ""
        more = " --sample N draws more." if drawn < queue.population else ""
        say(f"A random sample of {drawn:,} of {plural(queue.population, 'task')}, one answer each.{done}{more}")
    if queue.lost:
        say(f"The traces of {queue.lost:,} of them are gone. Run again to get them back.")


def _write_sheet(items: list[Markable], path: Path) -> None:
    from agenteval.ui.report.marking import sheet_of
    from agenteval.versions.store.files import write_atomically

    if path.exists():
        raise AgentevalError(f"{path} exists, and may hold someone's marks. Remove it, or choose another name.")
    write_atomically(path, sheet_of(items).encode(errors="replace"))
    say(f"Wrote {plural(len(items), 'row')}. Fill in the column `mark`, then run `agenteval review {safe(path)}`.")


def _read_sheet(project: Project, sheet: Path) -> None:
    from agenteval.commands.marks_import import import_marks
    from agenteval.commands.review import count_earlier_marks, review_queue
    from agenteval.versions.store.mark_sheets import is_review_sheet
    from agenteval.versions.store.reviews import REVIEWS_PATH
    from agenteval.versions.store.runs import recent_results

    marks = import_marks(project, sheet)
    if not marks:
        raise AgentevalError(f"No row of {sheet} has a mark. Fill in the column `mark`, and save the file.")
    sizes = [sample.size for mark in marks for sample in mark.samples]
    if sizes and any(recent_results(project.root)):
        count_earlier_marks(project.root, review_queue(project.root, max(sizes)))
    say(f"Stored {plural(len(marks), 'mark')}. Commit .agenteval/, which has them in {Path(REVIEWS_PATH).name}.")
    if sheet.resolve().is_relative_to(project.root.resolve()) and not is_review_sheet(sheet):
        say(f"Now remove {safe(sheet)}: here it counts as a change to the agent, unless git ignores it.")


def _mark_at_terminal(project: Project, queue: ReviewQueue) -> None:
    """Each mark is stored as it is given, so nothing is lost when the person leaves."""
    from agenteval.commands.marks_import import redaction_of
    from agenteval.commands.review import store_marks
    from agenteval.ui.report.marking import lines_of
    from agenteval.versions.store.marks import parse_mark

    places = [(f"{number} of {len(queue.awaited)} awaited", item) for number, item in enumerate(queue.awaited, 1)]
    for number, item in enumerate(queue.sample, 1):
        if item.id not in queue.marked:
            places.append((f"{number} of {len(queue.sample)} in the sample", item))
    redaction, given = redaction_of(project), 0
    for place, item in places:
        say("\n".join(["", click.style(f"{place} · {safe(item.task_id)}", bold=True), *lines_of(item)]))
        typed, comment = _ask(item)
        if typed == "q":
            break
        if mark := parse_mark(typed, is_pair=item.is_pair):
            store_marks(project.root, [item.marked(mark, redaction.text(comment))])
            given += 1
    left = len(places) - given
    say(f"\n{given:,} marked, {left:,} left." + (" `agenteval review` goes on from here." if left else ""))
    if given:
        next_step = "run again" if queue.awaited else "see how well the judge agrees with `agenteval judge`"
        say(f"Commit .agenteval/, and {next_step}.")


def _ask(item: Markable) -> tuple[str, str]:
    """A mark, s or q, and the comment after it."""
    from agenteval.versions.store.marks import parse_mark

    choices = "a, b or t (tie)" if item.is_pair else "p (pass), f (fail) or 1 to 5"
    while True:
        click.echo(f"{choices}, then any comment; s skips, q stops: ", nl=False)
        typed, _, comment = (sys.stdin.readline() or "q").strip().partition(" ")
        if typed.lower() in ("s", "q") or parse_mark(typed, is_pair=item.is_pair):
            return typed.lower(), comment.strip()
