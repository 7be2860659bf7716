"""Running `agenteval diff` in a process group of its own, so that a time cap can end all that it started."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from agenteval.errors import AgentevalError
from agenteval.results.reports import DiffResult

_SECONDS_TO_TIDY_UP = 3


def diff_within(seconds: float | None, folder: Path, arguments: Sequence[str]) -> DiffResult | None:
    """None where time ran out. Finished trials are in the cache by then."""
    if seconds is not None and seconds <= 0:
        return None
    command = [sys.executable, "-P", "-m", "agenteval", "diff", *arguments, "--format", "json"]
    with (
        _hangups_as_interrupts(),
        subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, start_new_session=True
        ) as child,
    ):
        try:
            output, _ = child.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            if child.returncode is None:
                _stop(child)
    if not output:  # it has said why, on our stderr
        raise AgentevalError(f"The diff did not run (exit code {child.returncode}). The lines above say why.")
    return DiffResult.model_validate(json.loads(output))


def _stop(child: "subprocess.Popen[bytes]") -> None:
    try:
        with suppress(OSError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGINT)
            child.communicate(timeout=_SECONDS_TO_TIDY_UP)
    finally:
        with suppress(OSError):  # what `agent.setup` started may outlive the diff
            os.killpg(child.pid, signal.SIGKILL)


@contextmanager
def _hangups_as_interrupts() -> Iterator[None]:
    """Or a closed terminal would leave the child running, and spending."""
    before = {number: signal.signal(number, signal.default_int_handler) for number in (signal.SIGHUP, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
