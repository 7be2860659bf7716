"""The command line. A command parses, calls one function, prints the result and returns the result's exit code.

Every module here is loaded even for --help, so a command imports what is heavy only when it runs.
"""

import gc
import sys
import tempfile
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from agenteval.core.errors import AgentevalError, is_disk_full_message, require_posix
from agenteval.core.findings import EXIT_BAD_INPUT
from agenteval.ui.cli import gating, judging, pinning, scoring, searching, setup
from agenteval.ui.cli import saved as results
from agenteval.ui.report.console import warn, without_secrets


@click.group(
    commands=[
        *setup.COMMANDS,
        *scoring.COMMANDS,
        *judging.COMMANDS,
        *pinning.COMMANDS,
        *searching.COMMANDS,
        *results.COMMANDS,
        *gating.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="agenteval")
def cli() -> None:
    """Did this change make the agent worse, on which tasks, and why?

    \b
    Exit codes: 0 ok, 1 regressed, 2 bad usage or input, 3 refused (the sides have different tasks),
    4 incomplete (something could not be evaluated), 130 interrupted.
    """
    require_posix()


def exit_code_of(args: Sequence[str] | None) -> int:
    """Runs a command line, prints any error, and returns the exit code."""
    try:
        return cli.main(args, prog_name="agenteval", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
    except (click.Abort, KeyboardInterrupt):
        warn("Interrupted. Finished work is kept: run the same command to go on.")
        return 130
    except SystemExit:  # click exits 1 on a closed pipe, which here would mean a regression. 141 is SIGPIPE's code.
        return 141
    except AgentevalError as error:
        warn(str(error), "error")
    except OSError as error:
        cause = str(error.strerror or error)
        if error.filename:
            cause += f": {error.filename}"
        advice = ". Free some space and run again; finished work is kept." if is_disk_full_message(cause) else ""
        warn(cause + advice, "error")
    except Exception as error:
        _report_bug(error)
    return EXIT_BAD_INPUT


def _report_bug(error: Exception) -> None:
    details = without_secrets("".join(traceback.format_exception(error)))
    try:
        with tempfile.NamedTemporaryFile(
            "w", prefix="agenteval-", suffix=".log", delete=False, errors="replace"
        ) as log:
            log.write(details)
        where = log.name
    except OSError:  # If this escaped, Python would exit 1, which means a regression.
        where = f"this:\n{details}"
    warn(f"agenteval has a bug ({type(error).__name__}). Please report it, with {where}", "error")


def main() -> NoReturn:
    gc.set_threshold(500_000)  # nearly all that a command allocates stays alive, so frequent collections find nothing
    code = exit_code_of(None)
    gc.freeze()  # This spares Python a last, slow collection at exit.
    sys.exit(code)
