"""Does head still show the model the tasks' pictures and PDFs, where no check could tell?"""

from collections.abc import Iterator

from agenteval.commands.diff.comparison import Comparison, tasks_that_would_not_miss_their_files
from agenteval.core import catalogue
from agenteval.core.findings import Finding
from agenteval.core.observations import Seen


def files_are_still_sent(comparison: Comparison) -> Iterator[Finding]:
    """An agent may rightly send a file's text in its place. A task with a check on the answer shows whether it does."""
    attached = comparison.base.trials_with(Seen.FILE_ATTACHED) if comparison.base else []
    in_doubt = tasks_that_would_not_miss_their_files(comparison.head)
    task = next((trial.entry.id for trial in attached if trial.entry.id in in_doubt), None)
    if task:
        message = (
            f"At {comparison.head.ref} the files of {task} no longer go to the model, "
            "and every task with files has only checks that any harmless answer passes."
        )
        fix = "Add a check on what a file says. If the agent need not send them, add `as_written: [input.files]`."
        yield catalogue.FILES_NOT_SENT(message, fix, task=task)
