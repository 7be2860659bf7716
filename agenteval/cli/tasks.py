from typing import TYPE_CHECKING

import click

from agenteval.cli import options as shared
from agenteval.cli.output import say, tell_notices

if TYPE_CHECKING:
    from agenteval.library.selection import Selection


@click.command("tasks")
@click.argument("ref", required=False)
@shared.selecting
@shared.as_table_or_json
def command(ref: str | None, selection: "Selection", format: str) -> None:
    """Validate and list the tasks of REF, or of the working tree."""
    from agenteval.project import Project
    from agenteval.repo.revisions import WORKING_TREE
    from agenteval.report import text
    from agenteval.report.formats import as_json
    from agenteval.results.summary import labels_of

    project = Project()
    tree = project.revisions.resolve(ref).tree if ref else project.revisions.working_files()
    _, library = project.read(tree, ref or WORKING_TREE)
    entries = [library.entries[name] for name in selection.choose(library.entries.values())]
    tell_notices(project.unread_tasks(library, ref or WORKING_TREE))
    tell_notices(f"cannot run yet: {problem}" for entry in entries for problem in entry.obstacles)
    if format == "json":
        tasks = [labels_of(entry).model_dump() | {"path": entry.path} for entry in entries]
        say(as_json({"format": 1, "library_hash": library.hash, "tasks": tasks}))
        return
    rows = [
        [entry.id, entry.set, entry.difficulty, entry.hash[:8], entry.task.title, " ".join(entry.tags)]
        for entry in entries
    ]
    lines = text.table([list(map(text.safe, row)) for row in rows], ["task", "set", "level", "hash", "title", "tags"])
    say(text.paragraphs(lines, [f"{text.plural(len(entries), 'task')} · library {library.hash[:8]}"]))
