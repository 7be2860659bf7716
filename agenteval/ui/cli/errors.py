"""How a command that has no result ends: its message, its exit code and its JSON."""

import tempfile
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import pairwise, takewhile
from typing import Literal

import click

from agenteval.core.errors import AgentevalError, InputError, Problem, is_disk_full_message
from agenteval.core.findings import EXIT_BAD_INPUT, EXIT_CODES
from agenteval.core.jsondata import map_texts
from agenteval.ui.report.console import as_json, say, warn, without_secrets

EXIT_INTERRUPTED = 130
# Each exit code's verdict, if it has one, and its meaning.
EXIT_MEANINGS = {
    EXIT_CODES["ok"]: ("ok", "No regression was found."),
    EXIT_CODES["regressed"]: (
        "regressed",
        "A confirmed regression, a missed limit of the gate, or a failed --require.",
    ),
    EXIT_BAD_INPUT: ("", "Bad usage, config, task or ref. Or a bug in agenteval, with the path of a log."),
    EXIT_CODES["refused"]: ("refused", "The two versions have different tasks, so nothing was run."),
    EXIT_CODES["incomplete"]: ("incomplete", "Something could not be evaluated, or --require is undecided."),
    EXIT_INTERRUPTED: ("", "Interrupted. Finished work is kept."),
}


@dataclass(frozen=True)
class ErrorReport:
    """With `--format json` or `--brief`, a command that has no result prints this. It writes no file of `-o`."""

    format: int = field(default=1, init=False)  # The version of this JSON.
    kind: str = field(default="error", init=False)  # Always `error`. There is no `verdict`.
    cause: Literal["usage", "input", "bug", "interrupted"]
    """`usage` (the command line does not parse), `input` (anything else that you can fix, such as a config, task,
    ref or file), `bug` or `interrupted`."""
    message: str  # What went wrong, and what to do.
    problems: Sequence[Problem] = ()  # Each mistake in a config or task file, as `{path, line, text}`.
    exit_code: int = EXIT_BAD_INPUT  # The command's own.


def report_error(error: BaseException, args: Sequence[str]) -> int:
    """Says on stderr what went wrong, and on stdout too if `args` ask for JSON. Returns the exit code."""
    report = _report_of(error)
    if isinstance(error, click.ClickException):
        error.show()
    else:
        warn(report.message, "" if report.cause == "interrupted" else "error")
    if _asks_for_json(args):
        content = asdict(report) | {"problems": list(map(asdict, report.problems))}
        with suppress(OSError):  # If a closed or full stdout ended Python here, its exit code would mean a regression.
            say(as_json(map_texts(without_secrets, content)))
    return report.exit_code


def _asks_for_json(args: Sequence[str]) -> bool:
    """It reads the bare words, because the error may be that they do not parse."""
    flags = list(takewhile(lambda word: word != "--", args))
    return "--brief" in flags or "--format=json" in flags or ("--format", "json") in pairwise(flags)


def _report_of(error: BaseException) -> ErrorReport:
    match error:
        case click.ClickException():
            return ErrorReport("usage", error.format_message())
        case click.Abort() | KeyboardInterrupt():
            message = "Interrupted. Finished work is kept: run the same command to go on."
            return ErrorReport("interrupted", message, exit_code=EXIT_INTERRUPTED)
        case InputError():
            return ErrorReport("input", str(error), error.problems)
        case AgentevalError():
            return ErrorReport("input", str(error))
        case OSError():
            cause = str(error.strerror or error) + (f": {error.filename}" if error.filename else "")
            advice = ". Free some space and run again; finished work is kept." if is_disk_full_message(cause) else ""
            return ErrorReport("input", cause + advice)
    return ErrorReport("bug", f"agenteval has a bug ({type(error).__name__}). Please report it, with {_logged(error)}")


def _logged(error: BaseException) -> str:
    """The path of a file with the traceback, or the traceback itself if no file can be written."""
    details = without_secrets("".join(traceback.format_exception(error)))
    try:
        with tempfile.NamedTemporaryFile(
            "w", prefix="agenteval-", suffix=".log", delete=False, errors="replace"
        ) as log:
            log.write(details)
    except OSError:  # If this escaped, Python would exit 1, which means a regression.
        return f"this:\n{details}"
    return log.name
