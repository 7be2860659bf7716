"""Asks Linux whether files get opened, for file systems that keep no time of last access."""

from __future__ import annotations

import os
import select
import sys

_IN_OPEN = 0x20


class OpenNotices:
    """Watches some files through inotify, which sees an `open` by any process."""

    def __init__(self) -> None:
        self._descriptor = -1
        self._is_complete = sys.platform == "linux"

    def watch(self, path: str) -> None:
        if not self._is_complete:
            return
        try:
            import ctypes  # few file systems need it, and some builds of Python lack it
        except ImportError:
            self._is_complete = False
            return
        libc = ctypes.CDLL(None)
        if self._descriptor < 0:
            self._descriptor = libc.inotify_init1(os.O_CLOEXEC)
        self._is_complete = libc.inotify_add_watch(self._descriptor, os.fsencode(path), _IN_OPEN) >= 0

    def none_was_opened(self) -> bool:
        """False also where some file could not be watched."""
        if not self._is_complete or self._descriptor < 0:
            return False
        notices = select.poll()
        notices.register(self._descriptor, select.POLLIN)
        return not notices.poll(0)

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
