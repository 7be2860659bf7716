"""A trial's own copies of its task's files, on the machine where the agent runs."""

from __future__ import annotations

import base64
import hashlib
import os

from . import home, observations
from .open_notices import OpenNotices

# Fixed times, or a listing of the folder would defeat the cache. A read moves the first, since it is the earlier one.
_TIMES = (1_500_000_000, 1_600_000_000)


class PlacedFiles:
    """Keeps the copies in a worker's own folder, whose name the cache of model calls leaves out of its keys."""

    def __init__(self, home_top: str) -> None:
        self._folder = os.path.join(home_top, "files")
        self._paths: list[str] = []
        self._notices: OpenNotices | None = None  # only where reads leave no mark

    def place(self, files: list[list[str]]) -> dict[str, list[str]]:
        """Writes each file, given as its name and its content in base64, and returns their paths."""
        paths = [self._write(name, base64.b64decode(content)) for name, content in files]
        if not self._paths and not self._reads_leave_a_mark():
            self._notices = OpenNotices()
        if self._notices:
            for path in paths:
                self._notices.watch(path)
        self._paths += paths
        return {"paths": paths}

    def _write(self, name: str, content: bytes) -> str:
        # Each content has its own folder, since two of a task's files may share a name.
        path = os.path.join(self._folder, hashlib.sha256(content).hexdigest()[:12], name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        home.remove(path)  # an earlier turn may have been given it too
        with open(path, "wb") as file:
            file.write(content)
        os.utime(path, _TIMES)
        return path

    def observe_use(self) -> None:
        """Notes that the agent opened one of the files, which works for a program in any language."""
        if any(map(_was_used, self._paths)) or (self._notices and not self._notices.none_was_opened()):
            observations.seen.add((observations.TASK_FILE_USED, "", ""))

    def _reads_leave_a_mark(self) -> bool:
        """Some file systems keep no time of last access."""
        path = self._write("probe", b"probe")
        with open(path, "rb") as file:
            file.read()
        return _was_used(path)

    def remove(self) -> None:
        if self._notices:
            self._notices.close()
        self._paths, self._notices = [], None
        home.remove(self._folder)


def _was_used(path: str) -> bool:
    try:
        return os.stat(path).st_atime != _TIMES[0]
    except OSError:  # it was moved or deleted
        return True
