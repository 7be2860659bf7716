"""Lets a waiting fork copy the memory that its trial will write to. Linux only.

A fork shares its parent's pages until it writes to one, and Python writes to each object that it uses. Those copies
are most of the time of a first SDK call. An agent's trials use much the same pages, so one trial shows which they are.
No content changes, so a wrong guess costs only time.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import re

Stretches = list[tuple[int, int]]  # of memory, each as an address and a length

_MADV_POPULATE_WRITE = 23  # Linux refuses it before 5.14, and the trial then copies as it goes
_ENTRY_SIZE = 8  # of a page in /proc/PID/pagemap
_OWN_PAGES = re.compile(b"\x81+")  # the entries' top bytes: present, and in no other process
_MOST_COPIED = 2**26  # bytes that a waiting fork may hold
_LARGEST_MAPPING = 2**30  # a larger one is mostly unused, and slow to look through

_madvise = None
with contextlib.suppress(ImportError, OSError, AttributeError):  # some builds of Python lack ctypes, or are static
    import ctypes

    _madvise = ctypes.CDLL(None).madvise
    _madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


def copied_by(fork: int) -> Stretches:
    """The parts of this process's memory of which the fork has its own copy."""
    found = []
    with contextlib.suppress(OSError), open(f"/proc/{fork}/pagemap", "rb", buffering=0) as pagemap:
        for start, end in _writable():
            first, count = start // mmap.PAGESIZE, (end - start) // mmap.PAGESIZE
            entries = os.pread(pagemap.fileno(), count * _ENTRY_SIZE, first * _ENTRY_SIZE)
            for pages in _OWN_PAGES.finditer(entries[_ENTRY_SIZE - 1 :: _ENTRY_SIZE]):
                found.append((start + pages.start() * mmap.PAGESIZE, len(pages[0]) * mmap.PAGESIZE))
    return found if sum(length for _, length in found) <= _MOST_COPIED else []


def _writable() -> list[tuple[int, int]]:
    with open("/proc/self/maps", "rb") as maps:
        found = re.findall(rb"(?m)^(\w+)-(\w+) rw-p ", maps.read())
    bounds = ((int(start, 16), int(end, 16)) for start, end in found)
    return [(start, end) for start, end in bounds if end - start <= _LARGEST_MAPPING]


def copy_now(stretches: Stretches) -> None:
    """Gives this process its own copy of these pages, as a write would."""
    if _madvise:
        for address, length in stretches:
            _madvise(address, length, _MADV_POPULATE_WRITE)
