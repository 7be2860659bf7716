"""Shows a running command's progress on stderr: a live line on a terminal, and a line now and then in a log."""

import math
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from agenteval.ui.report.console import warn
from agenteval.ui.report.text import spent_so_far

if TYPE_CHECKING:
    from agenteval.commands.progress import OnTrial, RateLimitWait, SearchProgress
    from agenteval.commands.searching import Watch
    from agenteval.core.results.reports import Usage

_TRIALS_PER_LOG_LINE = 20
_SECONDS_PER_LOG_LINE = 30


class _RateLimit:
    """The provider's latest wait. As text it counts down, and it is empty once calls flow again."""

    def __init__(self, in_progress_line: bool) -> None:
        self._logs = not in_progress_line
        self._wait: RateLimitWait | None = None
        self._logged = -math.inf

    def note(self, wait: "RateLimitWait") -> None:
        self._wait = wait
        if self._logs and time.monotonic() - self._logged > _SECONDS_PER_LOG_LINE:
            self._logged = time.monotonic()
            warn(f"{wait.host} has a {self}.", "note")

    def __str__(self) -> str:
        if self._wait is None:
            return ""
        left = self._wait.until - time.monotonic()
        if left < -1:
            return ""
        rate = f" (about {math.ceil(self._wait.rate * 60)} calls a minute)" if self._wait.rate else ""
        return f"rate limit: waiting {max(1, math.ceil(left))} s{rate}"


@contextmanager
def showing_waits(in_progress_line: bool = False) -> Iterator[_RateLimit]:
    """Shows waits for a rate limit. They are logged, unless the caller puts the yielded text in its progress line."""
    from agenteval.commands.progress import reporting_waits

    limit = _RateLimit(in_progress_line)
    with reporting_waits(limit.note):
        yield limit


@contextmanager
def _logging_progress(counted: str) -> Iterator["OnTrial"]:
    """Logs a line at a steady pace. It has its own thread, so that it goes on through a long install or trial."""
    latest = "starting"
    started, ended = time.monotonic(), threading.Event()

    def note(done: "Usage", total: int) -> None:
        nonlocal latest
        latest = f"{done.trials:,} of {total:,} {counted} · {spent_so_far(done)}"

    def log() -> None:
        while not ended.wait(_SECONDS_PER_LOG_LINE):
            warn(f"{timedelta(seconds=round(time.monotonic() - started))} {latest}")

    thread = threading.Thread(target=log, daemon=True)
    thread.start()
    try:
        yield note
    finally:
        ended.set()
        thread.join()


@contextmanager
def progress_bar(counted: str = "trials") -> Iterator["OnTrial"]:
    """The count of finished trials: a bar on a terminal, and otherwise a line now and then."""
    with showing_waits(sys.stderr.isatty()) as limit:
        if not sys.stderr.isatty():
            with _logging_progress(counted) as note:
                yield note
            return
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

        waiting = TextColumn("{task.fields[limit]}", style="yellow")
        columns = (counted, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.fields[spent]}", waiting)
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=None, limit=limit, spent="")
            yield lambda done, total: bar.update(task, completed=done.trials, total=total, spent=spent_so_far(done))


@contextmanager
def search_progress() -> Iterator["Watch"]:
    """The progress of bisect or blame."""
    from agenteval.ui.report.search_table import progress

    with showing_waits(sys.stderr.isatty()) as limit:
        if not sys.stderr.isatty():
            logged: set[object] = set()

            def log(task: str, state: "SearchProgress") -> None:
                step = (task, state.stage, state.trials // _TRIALS_PER_LOG_LINE)
                if step not in logged:
                    logged.add(step)
                    warn(progress(task, state))

            yield log
            return
        from rich.console import Console
        from rich.progress import Progress as Line
        from rich.progress import SpinnerColumn, TextColumn

        texts = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[limit]}", style="yellow")
        with Line(SpinnerColumn(), *texts, console=Console(stderr=True), transient=True) as line:
            row = line.add_task("starting", total=None, limit=limit)
            yield lambda task, state: line.update(row, description=progress(task, state))
