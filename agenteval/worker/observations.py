"""Records what a process of the agent sees, for the trial that it is in.

An observation is a kind, a subject and a detail. The kinds are explained under `Seen`, in agenteval's own
observations.py, which this package cannot import. watch.cjs records observations for Node.
"""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator

FILE_READ = "file_read"
OUTSIDE_FILE_READ = "outside_file_read"
OTHER_VERSION_READ = "other_version_read"
VARIABLE_READ = "variable_read"
ALL_VARIABLES_READ = "all_variables_read"
HOME_FILE_MISSED = "home_file_missed"
TASK_FILE_USED = "task_file_used"
FUNCTION_CALLED = "function_called"
CALLS_WATCHED = "calls_watched"
CALLS_UNWATCHED = "calls_unwatched"
PROGRAM_UNWATCHED = "program_unwatched"
MODULE_SOUGHT = "module_sought"
MODULE_MISSING = "module_missing"
PYTHON_PACKAGE_FOLDER = "python_package_folder"
CALLED_BETWEEN_TRIALS = "called_between_trials"
CLIENT_UNHOOKED = "client_unhooked"
OWN_ERROR = "own_error"

LOG_VARIABLE = "AGENTEVAL_FILE_LOG"  # names the file in which child processes report to their worker

seen: set[tuple[str, str, str]] = set()


def observe(kind: str, subject: str = "", detail: str = "") -> None:
    observation = (kind, subject, detail)
    if observation not in seen:
        seen.add(observation)
        write_to_log({"observed": observation})


def write_to_log(entry: dict[str, object]) -> None:
    """Writes at once, because a server never exits by itself."""
    with contextlib.suppress(OSError, KeyError), open(os.environ[LOG_VARIABLE], "ab", buffering=0) as log:
        log.write(json.dumps(entry).encode() + b"\n")


def describe_own_error(error: BaseException) -> str:
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    place = f" ({os.path.basename(last.tb_frame.f_code.co_filename)}:{last.tb_lineno})" if last else ""
    return f"{type(error).__name__}: {error}{place}"


@contextlib.contextmanager
def own_code() -> Iterator[None]:
    """Goes around agenteval's code where the agent's code calls it.

    The agent would take an exception from there for its own, and might crash or hide it. Once it is observed, the
    trial gets no score.
    """
    try:
        yield
    except (OSError, RecursionError):  # the agent's own call would have met these too
        raise
    except Exception as error:
        observe(OWN_ERROR, describe_own_error(error))
        raise
