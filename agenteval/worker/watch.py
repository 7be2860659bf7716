"""Observes which files the agent imports or reads, in the worker and in the Python processes below it.

Child processes report to their worker through a log file, as watch.cjs does for Node. A line of it is JSON, with either
an observation under `observed`, or a file's `path` and, if it was imported, its `module`.
"""

from __future__ import annotations

import contextlib
import functools
import json
import os
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Callable

from . import imports, observations, variables
from .calls import watch_calls
from .isolation import CheckoutLayout, find_later
from .observations import LOG_VARIABLE, write_to_log

if TYPE_CHECKING:
    from .home import Home


def _on_missing(note: Callable[[str], object]) -> None:
    """Notes each path in the home folder that is asked about in vain. Python has no audit event for that."""
    real_stat = os.stat

    def call_stat(path: Any, **options: Any) -> os.stat_result:
        try:
            return real_stat(path, **options)
        except FileNotFoundError:
            if "/agenteval-home-" in str(path):
                note(os.fsdecode(path))
            raise

    wrapper = functools.partial(call_stat)  # older versions of pathlib would bind a plain function as a method
    for functions in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if real_stat in functions:
            functions.add(wrapper)
    os.stat = wrapper


def _on_read(note: Callable[[str], object]) -> None:
    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(args[0], (str, os.PathLike)) and not (args[2] or 0) & os.O_WRONLY:
            note(os.fsdecode(os.path.abspath(args[0])))
        elif event in imports.STARTS_A_PROGRAM:
            imports.note_program(event, args)
            variables.note_command_line(args[:2])

    sys.addaudithook(hook)


class _Reporter:
    """Tells the worker of each file that a child process imports or reads."""

    def __init__(self, layout: CheckoutLayout) -> None:
        self._layout = layout
        self._reported: set[tuple[str, str | None]] = set()

    def note(self, path: str, module: str | None = None) -> None:
        if path == os.environ.get(LOG_VARIABLE):  # a fork server reads the log, which is no input of the agent's
            return
        if (path, module) not in self._reported and (
            module in self._layout.copies or not self._layout.is_installed(path)
        ):
            self._reported.add((path, module))
            write_to_log({"path": path, "module": module})

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = find_later(self, name, path, target)
        if spec and spec.has_location and spec.origin:
            self.note(os.path.abspath(spec.origin), name)
        return spec


def report_to_worker(layout: CheckoutLayout) -> None:
    imports.watch_imports()
    variables.watch_variables()
    watch_calls(layout.project_path)
    if LOG_VARIABLE in os.environ:
        reporter = _Reporter(layout)
        sys.meta_path.insert(0, reporter)
        _on_read(reporter.note)
        _on_missing(reporter.note)


class WorkerObserver:
    """Gathers the observations of a worker and of the processes below it."""

    def __init__(self, layout: CheckoutLayout) -> None:
        """Runs before the fork, so that the preloaded libraries are listed only once."""
        self._layout = layout
        self._opened: set[str] = set()
        self._reported: set[str] = set()
        self._modules: set[str] = set()
        self._last_seen: tuple[int, str] | None = None
        self._unfinished_line = b""
        self._at_start: set[tuple[str, str, str]] = set()
        self._imported = {
            file: name
            for file, name in self._new_modules().items()
            if name in layout.copies or not layout.is_installed(file)
        }

    def start(self, home: Home) -> None:
        self._home = home
        log = os.path.join(os.path.dirname(self._layout.checkout), f"{os.getpid()}.files")
        open(log, "wb").close()
        self._log = open(log, "rb")  # noqa: SIM115
        self._shared_log_read = os.path.getsize(self._layout.shared_log)
        os.environ[LOG_VARIABLE] = log
        preload = json.dumps(os.path.join(os.path.dirname(os.path.abspath(__file__)), "watch.cjs"), ensure_ascii=False)
        os.environ["NODE_OPTIONS"] = f"--require {preload} {os.environ.get('NODE_OPTIONS', '')}".strip()
        _on_read(self._opened.add)
        _on_missing(self._opened.add)

    def missed_in_home(self, paths: Iterable[str]) -> list[tuple[str, str, str]]:
        """An observation for each of these paths that the trial's home lacks and the user's has."""
        from .home import left_in_real_home  # child processes load this module, and start faster without that one

        missed = filter(None, (left_in_real_home(path, self._home.top, self._home.plan) for path in paths))
        return [(observations.HOME_FILE_MISSED, path, "") for path in missed]

    def _new_modules(self) -> dict[str, str]:
        """The names of the modules imported since the last call, by file."""
        imported: dict[str, str] = {}
        with contextlib.suppress(RuntimeError):  # another thread is importing
            seen, self._last_seen = self._last_seen, (len(sys.modules), next(reversed(sys.modules)))
            if seen == self._last_seen:
                return imported
        for name in set(sys.modules) - self._modules:
            self._modules.add(name)
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(file, str) and os.path.isabs(file):
                imported[file] = name
        return imported

    def _shared_lines(self) -> list[bytes]:
        with contextlib.suppress(OSError):  # the host reports a checkout that was deleted
            if os.path.getsize(self._layout.shared_log) > self._shared_log_read:
                with open(self._layout.shared_log, "rb") as log:
                    log.seek(self._shared_log_read)
                    lines = [line for line in log if line.endswith(b"\n")]
                self._shared_log_read += sum(map(len, lines))
                return lines
        return []

    def _read_log(self) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + self._log.read()).split(b"\n")
        for entry in map(json.loads, lines + self._shared_lines()):
            if "observed" in entry:
                observations.seen.add(tuple(entry["observed"]))
            elif entry["module"] is None:
                self._opened.add(entry["path"])
            else:
                self._imported[entry["path"]] = entry["module"]

    def _observe_files(self) -> None:
        """Says of each newly used file where it lies: in this checkout, in another version, or outside git."""
        layout = self._layout
        imported = {**self._imported, **self._new_modules()}
        self._imported = {}
        for file, name in imported.items():
            if name in layout.copies and not layout.is_here(os.path.realpath(file)):
                observations.seen.add((observations.OTHER_VERSION_READ, file, ""))
        paths = (set(imported) | self._opened) - self._reported
        self._reported |= paths
        observations.seen.update(self.missed_in_home(paths))
        for path in paths:
            if "__pycache__" in path or "/agenteval-workspace-" in path or layout.is_installed(path):
                continue
            real, in_checkout = os.path.realpath(path), layout.path_in_checkout(path)
            if layout.is_here(real):
                observations.seen.add((observations.FILE_READ, os.path.relpath(real, layout.project), ""))
            elif in_checkout and (path in imported or os.path.isfile(in_checkout)):
                observations.seen.add((observations.OTHER_VERSION_READ, real, ""))
            elif in_checkout or (path in imported and not layout.is_installed(real)):
                observations.seen.add((observations.OUTSIDE_FILE_READ, real, ""))

    def report(self) -> list[tuple[str, str, str]]:
        """What has been observed since the agent was loaded, or all of it while the agent loads.

        In a fork, that is what its one trial saw. A process that is reused reports its earlier trials too, since
        it may have kept what it read then.
        """
        self._read_log()
        self._observe_files()
        return list(observations.seen - self._at_start)

    def agent_is_loaded(self) -> None:
        self._at_start = set(observations.seen)
