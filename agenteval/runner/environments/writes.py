"""Notices what is written in a folder, by any process. `__pycache__` does not count."""

import os
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

_BYTECODE = "__pycache__"
# From <sys/inotify.h>.
_EVENT = struct.Struct("iIII")
_MODIFY = 0x2
_ATTRIB = 0x4
_CLOSE_WRITE = 0x8
_MOVE = 0xC0
_CREATE = 0x100
_DELETE = 0x200
_MOVE_SELF = 0x800
_IGNORED = 0x8000
_WATCHED = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVE | _CREATE | _DELETE | _MOVE_SELF


class WriteWatcher(Protocol):
    """Keeps track of the paths that are written in one folder."""

    def paths(self) -> set[str]:
        """All that was made, changed or removed so far, relative to the folder. "" stands for everything."""

    def is_undone(self) -> bool:
        """Whether all those paths were new and are gone again, so that the folder is as it was."""

    def forget(self) -> None:
        """Start again, once those paths have been put back."""

    def close(self) -> None: ...


def watch_writes(top: Path) -> WriteWatcher:
    if sys.platform == "linux":
        with suppress(OSError):  # the user's share of inotify is used up
            return NotifiedWrites(top)
    return ScannedWrites(top)


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    """Everything below it. Links are not followed."""
    waiting = [folder]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.name != _BYTECODE:
                    yield entry
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)


class NotifiedWrites:
    """Tracks writes with Linux's inotify, so asking costs the same for any number of files."""

    def __init__(self, top: Path) -> None:
        import ctypes

        self._top = str(top)
        self._libc = ctypes.CDLL(None)
        self._folders: dict[int, str] = {}
        self._paths = {""}
        self._added: set[str] = set()
        self._events: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._events < 0:
            raise OSError("inotify is not available")
        try:
            self.forget()
        except OSError:
            self.close()
            raise

    def _watch(self, folder: str) -> None:
        number = self._libc.inotify_add_watch(self._events, os.fsencode(folder), _WATCHED)
        if number < 0:
            raise OSError(f"{folder} cannot be watched for writes")
        self._folders[number] = folder[len(self._top) + 1 :]

    def _read(self) -> Iterator[tuple[int, int, str]]:
        with suppress(BlockingIOError):
            while data := os.read(self._events, 2**16):
                end = 0
                while end < len(data):
                    number, kind, _, length = _EVENT.unpack_from(data, end)
                    end += _EVENT.size + length
                    yield number, kind, os.fsdecode(data[end - length : end].rstrip(b"\0"))

    def paths(self) -> set[str]:
        for number, kind, name in self._read():
            if number not in self._folders:  # the queue overflowed
                self._paths.add("")
            elif name != _BYTECODE:
                path = os.path.join(self._folders[number], name).rstrip("/")
                if kind & _CREATE and path not in self._paths:
                    self._added.add(path)
                if kind != _CLOSE_WRITE or self._has_changed(path):
                    self._paths.add(path)
        return self._paths

    def is_undone(self) -> bool:
        if not self.paths() <= self._added or any(os.path.lexists(f"{self._top}/{path}") for path in self._added):
            return False
        # A write through a hard link, or through a mapping that is still open, has given no event for its file.
        files = (entry.path for entry in _entries(self._top) if not entry.is_dir(follow_symlinks=False))
        return not any(map(self._has_changed, files))

    def _has_changed(self, path: str) -> bool:
        """Whether a file that was opened for writing really changed.

        SQLite opens a file for writing even to read it, and a write through mmap gives no other event.
        """
        with suppress(OSError):
            return os.lstat(os.path.join(self._top, path)).st_ctime_ns > self._since
        return True

    def forget(self) -> None:
        for path in (os.path.join(self._top, path).rstrip("/") for path in self._paths):
            if os.path.isdir(path) and not os.path.islink(path):
                self._watch(path)
                for entry in _entries(path):
                    if entry.is_dir(follow_symlinks=False):
                        self._watch(entry.path)
        for number, kind, _ in self._read():
            if kind & _IGNORED:
                self._folders.pop(number, None)
        self._paths, self._added = set(), set()
        self._since = time.time_ns()

    def close(self) -> None:
        os.close(self._events)


class ScannedWrites:
    """Tracks writes by scanning every file on each request, where inotify is not available."""

    def __init__(self, top: Path) -> None:
        self._top = str(top)
        self.forget()

    def _scan(self) -> set[tuple[str, int, int, int]]:
        found = set()
        for entry in _entries(self._top):
            with suppress(OSError):
                status = entry.stat(follow_symlinks=False)
                # A folder's own time is ignored, since writing __pycache__ in it would change that.
                changed = 0 if entry.is_dir(follow_symlinks=False) else status.st_ctime_ns
                found.add((entry.path[len(self._top) + 1 :], status.st_mode, status.st_ino, changed))
        return found

    def paths(self) -> set[str]:
        self._paths |= {path for path, *_ in self._scan() ^ self._before}
        return self._paths

    def is_undone(self) -> bool:
        return self._scan() == self._before

    def forget(self) -> None:
        self._before = self._scan()
        self._paths: set[str] = set()

    def close(self) -> None:
        """Does nothing, since a scan keeps nothing open."""
