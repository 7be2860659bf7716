"""The private cache: timestamped JSON values in a diskcache database.

It lies in `agenteval/` inside the repository's git directory, which worktrees share, or in `AGENTEVAL_CACHE_DIR`. It is
disposable. An entry that is damaged, or that a release with another format wrote, is a miss. Nothing in it is ever
unpickled. `agenteval cache info` shows its size, `prune` removes what is damaged or expired, and `clear` removes it
all. A command whose cache or checkout is deleted stops with exit code 2.
"""

import fcntl
import json
import os
import secrets
import shutil
import sqlite3
import time
import zlib
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

import diskcache

from agenteval.core import catalogue
from agenteval.core.errors import AgentevalError
from agenteval.core.findings import Finding
from agenteval.core.jsondata import encode
from agenteval.core.trace.secrets import Secrets

# Raise this whenever the shape of any cached value changes, so that no reader has to know an earlier shape.
CACHE_VERSION = 9
SIZE_LIMIT = 2**30
_PREFIX = f"v{CACHE_VERSION}:"
_CHECKSUM_LENGTH = 8
_WRITES_PER_CULL = 50
_WORTH_COMPRESSING = 2000  # bytes
# With diskcache's defaults, these two take up to 96 MB of memory. The cache size is in pages.
_LITTLE_MEMORY = {"sqlite_mmap_size": 0, "sqlite_cache_size": 2000}
T = TypeVar("T")


def _row_name(kind: str, key: str) -> str:
    return f"{_PREFIX}{kind}:{key}"


def _kind_of(name: str) -> str:
    return name.removeprefix(_PREFIX).partition(":")[0]


def _checksum(name: str, data: bytes) -> bytes:
    """It covers the row's name too, so that a damaged name cannot give one entry's value to another."""
    return b"%08x" % zlib.crc32(data, zlib.crc32(name.encode()))


def _pack(name: str, value: dict[str, Any], secrets: Secrets | None) -> bytes:
    """The value as JSON, compressed if it is long, and followed by its checksum."""
    data = secrets.seal(encode(value)) if secrets else encode(value)
    if len(data) > _WORTH_COMPRESSING:
        data = zlib.compress(data, 1)
    return data + _checksum(name, data)


def _unpack(name: str, stored: bytes, secrets: Secrets | None) -> Any:
    """Raises ValueError if the row is not as it was written."""
    data, checksum = stored[:-_CHECKSUM_LENGTH], stored[-_CHECKSUM_LENGTH:]
    if checksum != _checksum(name, data):
        raise ValueError("wrong checksum")
    if not data.startswith(b"{"):
        data = zlib.decompress(data)
    return json.loads(secrets.unseal(data) if secrets else data)


class _InlineBytes(diskcache.Disk):  # type: ignore[misc]
    """Keeps every value as bytes inside the database.

    A cache may have been restored from elsewhere, so whatever its rows ask for, nothing is unpickled and no file is
    opened.
    """

    def store(self, value: bytes, read: bool, key: object = None) -> tuple[int, int, None, bytes]:
        return 0, diskcache.core.MODE_RAW, None, value

    def fetch(self, mode: int, filename: str | None, value: object, read: bool) -> bytes:
        return value if mode == diskcache.core.MODE_RAW and isinstance(value, bytes) else b""

    def get(self, key: object, raw: bool) -> str:
        return key if isinstance(key, str) else ""

    def remove(self, file_path: str) -> None:
        """No row owns a file."""


class _Database(diskcache.Cache):  # type: ignore[misc]
    """A diskcache database that ignores stored settings which diskcache does not define."""

    def reset(self, key: str, *args: Any, **kwargs: Any) -> Any:
        # diskcache turns each row of its Settings table into an attribute or a pragma.
        known = key in diskcache.DEFAULT_SETTINGS or key in diskcache.core.METADATA
        return super().reset(key, *args, **kwargs) if known else None


class Cache:
    """Stores JSON values by kind and key. Writes can be batched, and a damaged database is replaced."""

    def __init__(self, private_dir: Path, report: Callable[[Finding], None]) -> None:
        self.folder = private_dir / "cache"
        self.secrets: Secrets | None = None  # kept out of what is written, and put back into what is read
        self._report = report
        self._database: Any = None
        self._unwritten: dict[str, bytes] = {}
        self._writes = 0
        self._written: set[str] = set()
        private_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (private_dir / ".gitignore").exists():
            (private_dir / ".gitignore").write_text("/cache*\n/live\n/salt\n/*.log\n/.gitignore\n")

    def _open(self) -> Any:
        if self._database is None:
            settings = diskcache.DEFAULT_SETTINGS | _LITTLE_MEMORY | {"size_limit": SIZE_LIMIT, "cull_limit": 0}
            self._database = _Database(str(self.folder), disk=_InlineBytes, **settings)
        return self._database

    def _use(self, action: Callable[[Any], T]) -> T:
        """Runs an action on the database. If that is damaged, it is moved aside and the action runs on a new one."""
        try:
            return action(self._open())
        except (sqlite3.DatabaseError, TypeError) as error:
            if any(cause in str(error) for cause in ("full", "I/O", "readonly", "unable to open")):
                fix = "Free some space, or set AGENTEVAL_CACHE_DIR."
                raise AgentevalError(f"Cannot use the cache in {self.folder}: {error}. {fix}") from None
            self.close()
            aside = self.folder.with_name("cache-damaged")
            shutil.rmtree(aside, ignore_errors=True)
            self.folder.rename(aside)
            message = f"The cache was damaged ({error}), so a new one was started."
            self._report(catalogue.CACHE_DAMAGED(message, f"The old one is in {aside}, and can be deleted."))
            return action(self._open())

    def get(self, kind: str, key: str, not_before: float = 0) -> dict[str, Any] | None:
        """The value, or None if it is missing, damaged or older than `not_before`.

        Its `at` is the Unix time at which it was stored, unless the writer gave an earlier one.
        """
        return self._read(_row_name(kind, key), not_before)

    def _read(self, name: str, not_before: float) -> dict[str, Any] | None:
        stored = self._unwritten.get(name) or self._use(lambda database: database.get(name, retry=True))
        if not stored:
            return None
        try:
            value = _unpack(name, stored, self.secrets)
            return dict(value) if value["at"] >= not_before else None
        except (zlib.error, ValueError, LookupError, TypeError):
            return None

    def put(self, kind: str, key: str, value: dict[str, Any]) -> None:
        self.put_later(kind, key, value)
        self.flush()

    def put_later(self, kind: str, key: str, value: dict[str, Any]) -> None:
        """Queues the value. The next `put` or `flush` writes all that is queued in one transaction."""
        name = _row_name(kind, key)
        self._unwritten[name] = _pack(name, {"at": time.time()} | value, self.secrets)

    def flush(self) -> None:
        def write(database: Any) -> None:
            with database.transact(retry=True):
                for name, stored in self._unwritten.items():
                    database.set(name, stored)
            if self._writes % _WRITES_PER_CULL == 0:
                database.cull(retry=True)

        if self._unwritten:
            self._use(write)
            self._written.update(self._unwritten)
            self._unwritten.clear()
            self._writes += 1

    def require_intact(self) -> None:
        if not self.folder.with_name("salt").exists():
            raise AgentevalError(f"{self.folder.parent} was deleted while it was in use. Run the command again.")

    def discard_writes(self, keep: Collection[str]) -> None:
        """Removes the entries that this command has written, except those of the kinds in `keep`."""
        unwanted = {name for name in (*self._written, *self._unwritten) if _kind_of(name) not in keep}
        self._unwritten = {name: stored for name, stored in self._unwritten.items() if name not in unwanted}

        def remove(database: Any) -> None:
            with database.transact(retry=True):
                for name in unwanted:
                    database.delete(name)

        self._use(remove)

    def counts(self) -> Counter[str]:
        """The number of entries of each kind."""
        return Counter(_kind_of(name) for name in self._use(list) if name.startswith(_PREFIX))

    def size(self) -> int:
        return sum(file.stat().st_size for file in self.folder.glob("cache.db*"))

    def prune(self, not_before: float) -> int:
        """Removes the entries that are too old, damaged or of another CACHE_VERSION, and says how many."""
        stale = [name for name in self._use(list) if not name.startswith(_PREFIX) or not self._read(name, not_before)]
        for name in stale:
            self._open().delete(name, retry=True)
        return len(stale)

    def clear(self) -> int:
        shutil.rmtree(self.folder.with_name("cache-damaged"), ignore_errors=True)
        return self._use(lambda database: int(database.clear(retry=True)))

    def salt(self) -> bytes:
        """Random bytes kept with the cache, so that a private value cannot be guessed from its digest in a report."""
        path = self.folder.with_name("salt")
        with path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # two commands that both find no salt must end with the same one
            if not file.seek(0, os.SEEK_END):
                file.write(secrets.token_hex(16).encode())
        return path.read_bytes()

    def close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None
