"""Turns pytest's flags into a command line of agenteval."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

import pytest

from agenteval.core.errors import AgentevalError, require_posix

_PYTEST_DECIDES = {
    "--task": "Choose tasks with -k.",
    "--failed": "Use --lf.",
    "--dry-run": "To list the tasks, use --collect-only.",
    "--format": "To write a report, give it -o FILE.",
    "--brief": "To write a report, give it -o FILE.",
}


def command_line(span: str, flags: str) -> list[str]:
    """The words after `agenteval`, for the values of --agenteval and --agenteval-args."""
    try:
        require_posix()
        words = shlex.split(flags)
    except AgentevalError as error:
        raise pytest.UsageError(str(error)) from None
    except ValueError as error:
        raise pytest.UsageError(f"--agenteval-args is split as a shell would split it: {error}.") from None
    for flag in (word.partition("=")[0] for word in words):
        if flag in _PYTEST_DECIDES:
            raise pytest.UsageError(f"--agenteval-args does not take {flag}. {_PYTEST_DECIDES[flag]}")
    return ["diff", span, *words] if span else ["run", *words]


def is_test_path(word: str, folder: Path) -> bool:
    """Whether the word names tests, and so no range. It is refused where it could be either."""
    if not os.path.exists(folder / word.partition("::")[0]):
        return False
    with suppress(AgentevalError):  # With no repository it names no ref, and the command reports that.
        require_posix()
        from agenteval.versions.repo.git import Repo
        from agenteval.versions.repo.revisions import Revisions

        if Revisions(Repo.discover(folder)).find(word):
            as_range, as_path = shlex.quote(f"--agenteval={word}"), shlex.quote(f"./{word}")
            raise pytest.UsageError(
                f"`{word}` is both a path and a git ref. Write {as_range} for a diff, or {as_path} for its tests."
            )
    return True
