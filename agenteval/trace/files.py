"""A trace's file, written as the trial runs."""

import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

_ABANDONED_AFTER = 86400


class TraceFile:
    def __init__(self, path: str | Path) -> None:
        self._file = open(path, "wb", buffering=8192)  # noqa: SIM115

    def append(self, lines: bytes) -> None:
        self._file.write(lines)
        self._file.flush()

    def replace(self, lines: bytes) -> None:
        if self._file.tell():
            self._file.truncate(self._file.seek(0))
        self.append(lines)

    def close(self) -> None:
        self._file.close()


@contextmanager
def private_trace(private_dir: Path) -> Iterator[TraceFile]:
    """For a trial whose trace is yet to be redacted."""
    path = private_dir / "live" / f"{secrets.token_hex(8)}.jsonl"
    path.parent.mkdir(exist_ok=True)
    try:
        with closing(TraceFile(path)) as file:
            yield file
    finally:
        path.unlink(missing_ok=True)


def is_abandoned(path: Path) -> bool:
    """So long untouched that the command which was writing it must have been killed."""
    with suppress(OSError):
        return path.stat().st_mtime < time.time() - _ABANDONED_AFTER
    return False


def remove_abandoned_traces(private_dir: Path) -> None:
    for path in filter(is_abandoned, private_dir.glob("live/*")):
        path.unlink(missing_ok=True)
