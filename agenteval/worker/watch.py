"""Watches where an agent's files really came from: in the worker, and in the Python and Node processes below it."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from typing import Any, Callable

from .imports import Layout, find_later

_LOG_VARIABLE = "AGENTEVAL_FILE_LOG"  # lines of [path, module name or null]; watch.cjs writes them too


def _on_read(note: Callable[[str], object]) -> None:
    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(args[0], (str, os.PathLike)) and not (args[2] or 0) & os.O_WRONLY:
            note(os.path.abspath(args[0]))

    sys.addaudithook(hook)


class _Reporter:
    """Writes as it goes, because a server never exits by itself."""

    def __init__(self, layout: Layout, log: str) -> None:
        self._layout = layout
        self._log = log
        self._told: set[tuple[str, str | None]] = set()

    def note(self, path: str, module: str | None = None) -> None:
        if (path, module) not in self._told and (module in self._layout.copies or not self._layout.is_installed(path)):
            self._told.add((path, module))
            with contextlib.suppress(OSError), open(self._log, "ab", buffering=0) as log:
                log.write(json.dumps([path, module]).encode() + b"\n")

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = find_later(self, name, path, target)
        if spec and spec.has_location and spec.origin:
            self.note(os.path.abspath(spec.origin), name)
        return spec


def report_to_worker(layout: Layout) -> None:
    if _LOG_VARIABLE in os.environ:
        reporter = _Reporter(layout, os.environ[_LOG_VARIABLE])
        sys.meta_path.insert(0, reporter)
        _on_read(reporter.note)


class Watch:
    """Tells which files the agent has imported or read since it was last asked."""

    def __init__(self, layout: Layout) -> None:
        """Before the fork, so that the preloaded libraries are gone through only once."""
        self._layout = layout
        self._opened: set[str] = set()
        self._told: set[str] = set()
        self._modules: set[str] = set()
        self._last_seen: tuple[int, str] | None = None
        self._unfinished_line = b""
        self._imported = {
            file: name
            for file, name in self._new_modules().items()
            if name in layout.copies or not layout.is_installed(file)
        }

    def start(self) -> None:
        log = os.path.join(os.path.dirname(self._layout.checkout), f"{os.getpid()}.files")
        open(log, "wb").close()
        self._log = open(log, "rb")  # noqa: SIM115
        os.environ[_LOG_VARIABLE] = log
        preload = json.dumps(os.path.join(os.path.dirname(os.path.abspath(__file__)), "watch.cjs"), ensure_ascii=False)
        os.environ["NODE_OPTIONS"] = f"--require {preload} {os.environ.get('NODE_OPTIONS', '')}".strip()
        _on_read(self._opened.add)

    def _new_modules(self) -> dict[str, str]:
        """Their names, by file."""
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

    def _read_log(self) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + self._log.read()).split(b"\n")
        for path, module in map(json.loads, lines):
            if module is None:
                self._opened.add(path)
            else:
                self._imported[path] = module

    def news(self) -> dict[str, list[str]]:
        self._read_log()
        layout, imported, self._imported = self._layout, {**self._imported, **self._new_modules()}, {}
        copies = [file for file, name in imported.items() if name in layout.copies]
        foreign = [file for file in copies if not layout.is_here(os.path.realpath(file))]
        news: dict[str, list[str]] = {"here": [], "foreign": foreign, "outside": []}
        paths = (set(imported) | self._opened) - self._told
        self._told |= paths
        for path in paths:
            if "__pycache__" in path or layout.is_installed(path):
                continue
            real, twin = os.path.realpath(path), layout.twin(path)
            if layout.is_here(real):
                news["here"].append(os.path.relpath(real, layout.project))
            elif twin and (path in imported or os.path.isfile(twin)):
                news["foreign"].append(real)
            elif twin or (path in imported and not layout.is_installed(real)):
                news["outside"].append(real)
        return news
