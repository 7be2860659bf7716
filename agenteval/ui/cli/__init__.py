"""The command line. A command parses, calls one function, prints the result and returns the result's exit code.

Every module here is loaded even for --help, so a command imports what is heavy only when it runs.
"""

import gc
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from agenteval.core.errors import require_posix
from agenteval.ui.cli import gating, judging, pinning, scoring, searching, setup
from agenteval.ui.cli import saved as results
from agenteval.ui.cli.errors import report_error
from agenteval.ui.cli.help import CommandsByJob


@click.group(
    cls=CommandsByJob,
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
    epilog="`agenteval COMMAND --help` lists a command's flags.",
)
@click.version_option(package_name="agenteval")
def cli() -> None:
    """Did this change make the agent worse, on which tasks, and why?"""
    require_posix()


def exit_code_of(args: Sequence[str] | None) -> int:
    """Runs a command line, prints any error, and returns the exit code."""
    try:
        return cli.main(args, prog_name="agenteval", standalone_mode=False) or 0
    except SystemExit:  # click exits 1 on a closed pipe, which here would mean a regression. 141 is SIGPIPE's code.
        return 141
    except (Exception, KeyboardInterrupt) as error:
        return report_error(error, sys.argv[1:] if args is None else args)


def main() -> NoReturn:
    gc.set_threshold(500_000)  # nearly all that a command allocates stays alive, so frequent collections find nothing
    code = exit_code_of(None)
    gc.freeze()  # This spares Python a last, slow collection at exit.
    sys.exit(code)
