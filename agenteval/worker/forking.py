"""Fresh memory for each trial. A worker loads the agent once, and runs each trial in a fork of itself.

A fork must start as a new process would. If loading the agent made something that forks would lose or share, such as
a thread or an open file, the worker does not fork: it takes one trial and ends. A fork costs about 15 ms of CPU time.
"""

from __future__ import annotations

import contextlib
import gc
import os
import resource
import signal
from select import select  # now, since an agent on gevent or eventlet replaces it
from typing import Callable

from . import pages
from .generators import Generators
from .leftovers import end_marked

_DONE, _DONE_WITH_CHILDREN = b"d", b"c"
_PAUSE = 0.03  # seconds before a waiting fork copies its pages, so that the running trial can first send its request
_started_a_program = False


class Footprint:
    """A snapshot of this process before the agent is loaded, to tell later whether forking is safe. Linux only."""

    def __init__(self) -> None:
        self._held = _held()
        self.generators = Generators()

    def allows_forks(self) -> bool:
        return not (
            _held() != self._held
            or not self.generators.can_be_renewed()
            or _has_children()
            or _group_has_others()
            or _has_threads()
        )


def _held() -> tuple[set[str], list[str]]:
    """Open files and connections, and shared memory."""
    with open("/proc/self/maps", errors="replace") as maps:
        shared = [line for line in maps if " rw-s " in line]
    return set(os.listdir("/proc/self/fd")), shared


def held_paths() -> list[str]:
    """The working folder and the files that are mapped into memory. A fork would keep these if they were replaced."""
    with open("/proc/self/maps", "rb") as maps:
        paths = {os.fsdecode(line[line.index(b"/") : -1]) for line in maps if b"/" in line}
    paths.add(os.readlink("/proc/self/cwd"))
    return [path.removesuffix(" (deleted)") for path in paths]


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def note_program_started() -> None:
    """For a program that is not this process's child. It too may leave daemons, which must end with the trial."""
    global _started_a_program
    _started_a_program = True


def _had_children() -> bool:
    return _started_a_program or _has_children() or resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt > 0


def _signal_group(number: int) -> None:
    """Signals every other process of this worker's group, by stepping out of it for a moment."""
    os.setpgid(0, os.getsid(0))
    try:
        os.killpg(os.getpid(), number)
    finally:
        os.setpgid(0, 0)


def _group_has_others() -> bool:
    try:
        _signal_group(0)
    except ProcessLookupError:
        return False
    return True


def _has_threads() -> bool:
    if len(os.listdir("/proc/self/task")) == 1:
        return False
    # A library that is ready for a fork, such as NumPy's OpenBLAS, stops its threads at the first one.
    if (pid := os.fork()) == 0:
        os._exit(0)
    os.waitpid(pid, 0)
    return len(os.listdir("/proc/self/task")) > 1


class _Fork:
    """A process for one trial, forked in advance. It waits outside the worker's group, and ends if the worker does."""

    def __init__(
        self, serve_trial: Callable[[], bool], running: _Fork | None, generators: Generators, likely: pages.Stretches
    ) -> None:
        wait, self._start = os.pipe()
        self._done, tell = os.pipe()
        self._ends: tuple[int, int] = (self._start, self._done)
        self.pid = os.fork()
        if self.pid == 0:
            for descriptor in (*self._ends, *(running._ends if running else ())):
                os.close(descriptor)
            generators.renew()
            if likely and not select([wait], [], [], _PAUSE)[0]:
                pages.copy_now(likely)
            if os.read(wait, 1) and serve_trial():
                os.write(tell, _DONE_WITH_CHILDREN if _had_children() else _DONE)
                os.read(wait, 1)
            os._exit(0)
        os.setpgid(self.pid, os.getsid(0))
        os.close(wait)
        os.close(tell)

    def start(self) -> None:
        os.setpgid(self.pid, os.getpid())
        os.write(self._start, b"s")

    def copied_pages(self) -> pages.Stretches:
        """Waits for the trial, and says what memory it wrote to."""
        select([self._done], [], [])
        return pages.copied_by(self.pid)

    def finish(self, mark: str) -> bool:
        """Waits for the trial, and ends all that it started. False if the fork died."""
        how = os.read(self._done, 1)
        with contextlib.suppress(ProcessLookupError):
            _signal_group(signal.SIGKILL)
        os.kill(self.pid, signal.SIGKILL)
        if how == _DONE_WITH_CHILDREN:
            end_marked(mark)
        os.close(self._done)
        os.close(self._start)
        return bool(how)


def fork_each_trial(
    serve_trial: Callable[[], bool], trial_ended: Callable[[], None], mark: str, generators: Generators
) -> None:
    """Serves each trial in a new fork, and returns when a fork dies.

    `serve_trial` says whether its trial came to an end. Daemons that a trial starts are found by `mark`.
    """
    gc.freeze()  # a collection would write to every page, and so copy it
    likely: pages.Stretches | None = None  # what the first trial wrote to
    running = _Fork(serve_trial, None, generators, [])
    running.start()
    while True:
        following = _Fork(serve_trial, running, generators, likely or [])
        if likely is None:
            likely = running.copied_pages()
        if not running.finish(mark):
            return
        following.start()
        trial_ended()
        os.waitpid(running.pid, 0)
        running = following
