"""Keeps an agent on its own version's files, in the worker and in the Python and Node processes below it.

An editable install or PYTHONPATH points at the working tree, so both sides would run the same code. Imports are
therefore sent to this checkout, and a watch reports where every file really came from.
"""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import site
import sys
from importlib.machinery import ModuleSpec
from typing import Any, Callable

from . import loads
from .calls import watch_calls
from .spawning import pass_on_isolation

_LOG_VARIABLE = "AGENTEVAL_FILE_LOG"  # lines of [path, module name or null]; watch.cjs writes them too
_OURS = os.path.realpath(os.path.dirname(__file__))
_HOME = os.path.join(os.path.expanduser("~"), "")
_STANDARD_LIBRARY = os.path.realpath(os.path.dirname(os.__file__))


def _within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


class Layout:
    """Where this checkout is, and where else the repository's code lies. The host sets it in the environment."""

    def __init__(self) -> None:
        given = json.loads(os.environ["AGENTEVAL_LAYOUT"])
        self.checkout: str = given["checkout"]
        self.project: str = given["project"]
        self.copies: list[str] = given["copies"]  # modules that were installed from the repository, not editably
        self._sources: dict[str, bool] = given["sources"]  # their folders, and whether each builds compiled code
        self._others: list[str] = given["others"]
        self._checkouts: str = given["checkouts"]
        self.interpreter: dict[str, Any] = given["interpreter"]  # the project's, as probe.py describes it
        self.stand_in: str = given["stand_in"]  # a virtualenv that leads to it, as in environments/children.py
        self.shared_log = os.path.join(self.stand_in, "files")  # for a process that cannot tell which worker is its
        self._environment = os.path.realpath(self.interpreter["prefix"] if sys.prefix == self.stand_in else sys.prefix)

    def is_installed(self, path: str) -> bool:
        below = next((path[len(top) :] for top in (self.checkout, *self._others) if _within(path, top)), path)
        return (
            "site-packages" in below
            or "dist-packages" in below
            or "/node_modules/" in below
            or _within(path, _STANDARD_LIBRARY)
            or _within(path, _OURS)
            or _within(path, self.stand_in)
            or (
                _within(path, self._environment) and any(self._environment.startswith(t + os.sep) for t in self._others)
            )
        )

    def is_here(self, path: str) -> bool:
        return _within(path, self.checkout)

    def project_path(self, file: str) -> str | None:
        """From the project's folder, for a file that is this version's own."""
        if file.startswith("<") or self.is_installed(file) or not self.is_here(real := os.path.realpath(file)):
            return None
        return os.path.relpath(real, self.project)

    def source_roots(self) -> list[str]:
        """Where this checkout has the code that an installed copy would otherwise stand in for."""
        sources = {self.twin(folder) or folder: compiled for folder, compiled in self._sources.items()}
        folders = [folder for folder, compiled in {self.project: False, **sources}.items() if not compiled]
        return [root for folder in folders for root in (folder, os.path.join(folder, "src")) if os.path.isdir(root)]

    def twin(self, path: str) -> str | None:
        """The same place in this checkout, for a path in the working tree or in another checkout."""
        path = os.path.realpath(path)
        if self.is_here(path) or self.is_installed(path):
            return None
        if _within(path, self._checkouts):
            return os.path.join(self.checkout, *os.path.relpath(path, self._checkouts).split(os.sep)[2:])
        return next((self.checkout + path[len(top) :] for top in self._others if _within(path, top)), None)


def find_later(after: Any, name: str, path: Any, target: Any) -> ModuleSpec | None:
    """What the finders behind this one find."""
    later = (finder for finder in sys.meta_path[sys.meta_path.index(after) + 1 :] if hasattr(finder, "find_spec"))
    return next((found for found in (finder.find_spec(name, path, target) for finder in later) if found), None)


class _Redirect:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = find_later(self, name, path, target)
        if spec is None or not spec.has_location or not spec.origin or "site-packages" in spec.origin:
            return spec
        twin = self._layout.twin(spec.origin)
        if twin is None:
            return spec
        if not os.path.exists(twin):
            raise ModuleNotFoundError(f"No module named {name!r} in this version", name=name)
        return importlib.util.spec_from_file_location(name, twin)


def keep_children_here(layout: Layout) -> None:
    """Makes this process a safe parent. One that started as the stand-in first takes on the real one's packages."""
    real, stand_ins = layout.interpreter, os.path.join(layout.stand_in, "bin")
    if sys.prefix == layout.stand_in:
        sys.path[:] = [entry for entry in sys.path if not _within(entry, layout.stand_in)]
        sys.prefix = sys.exec_prefix = real["prefix"]
        site.PREFIXES[:] = [sys.prefix]
        os.environ.setdefault(_LOG_VARIABLE, layout.shared_log)
        for folder in real["sites"]:
            site.addsitedir(folder)
    elif sys.prefix == real["prefix"]:
        sys.executable = os.path.join(stand_ins, os.path.basename(real["executable"]))
    pass_on_isolation([os.path.dirname(real["executable"]), real["scripts"]], stand_ins)


def redirect_imports(layout: Layout) -> None:
    sys.path[:] = [layout.twin(entry) or entry if entry else entry for entry in sys.path]
    installed = next((n for n, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
    sys.path[installed:installed] = layout.source_roots()
    sys.meta_path.insert(0, _Redirect(layout))
    # A .pth file may have imported the project before this ran.
    for name, module in list(sys.modules.items()):
        if layout.twin(getattr(module, "__file__", None) or _OURS):
            del sys.modules[name]


def _note_if_from_home(path: str, layout: Layout) -> None:
    """What the agent's own code keeps there is the same for every version. A library's caches are its own affair."""
    if (frame := sys._getframe(1).f_back) is None:  # the interpreter is opening its script
        return
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("pathlib", "io", "codecs"):
        frame = frame.f_back
    reader = frame.f_code.co_filename
    is_own_code = (
        layout.is_here(os.path.abspath(reader)) and not reader.startswith("<") and not layout.is_installed(reader)
    )
    if (
        is_own_code
        and not (layout.is_here(path) or layout.twin(path) or layout.is_installed(path))
        and os.path.isfile(path)
    ):
        loads.note(f"home:{os.path.relpath(os.path.dirname(path), _HOME)}")


def _on_read(note: Callable[[str], object], layout: Layout) -> None:
    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(args[0], (str, os.PathLike)) and not (args[2] or 0) & os.O_WRONLY:
            note(path := os.fsdecode(os.path.abspath(args[0])))
            if path.startswith(_HOME):
                _note_if_from_home(path, layout)
        elif event in loads.STARTS_A_PROGRAM:
            loads.note_program(event, args)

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
    loads.watch_imports()
    watch_calls(layout.project_path)
    if _LOG_VARIABLE in os.environ:
        reporter = _Reporter(layout, os.environ[_LOG_VARIABLE])
        sys.meta_path.insert(0, reporter)
        _on_read(reporter.note, layout)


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
        self._shared_log_read = os.path.getsize(self._layout.shared_log)
        os.environ[_LOG_VARIABLE] = log
        preload = json.dumps(os.path.join(os.path.dirname(os.path.abspath(__file__)), "watch.cjs"), ensure_ascii=False)
        os.environ["NODE_OPTIONS"] = f"--require {preload} {os.environ.get('NODE_OPTIONS', '')}".strip()
        _on_read(self._opened.add, self._layout)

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
        for path, module in map(json.loads, lines + self._shared_lines()):
            if module is None:
                self._opened.add(path)
            elif module is False:
                loads.seen.add(path)
            else:
                self._imported[path] = module

    def new_files(self) -> dict[str, list[str]]:
        self._read_log()
        layout, imported, self._imported = self._layout, {**self._imported, **self._new_modules()}, {}
        copies = [file for file, name in imported.items() if name in layout.copies]
        foreign = [file for file in copies if not layout.is_here(os.path.realpath(file))]
        news: dict[str, list[str]] = {"here": [], "foreign": foreign, "outside": [], "loads": list(loads.seen)}
        paths = (set(imported) | self._opened) - self._told
        self._told |= paths
        for path in paths:
            if "__pycache__" in path or "/agenteval-workspace-" in path or layout.is_installed(path):
                continue
            real, twin = os.path.realpath(path), layout.twin(path)
            if layout.is_here(real):
                news["here"].append(os.path.relpath(real, layout.project))
            elif twin and (path in imported or os.path.isfile(twin)):
                news["foreign"].append(real)
            elif twin or (path in imported and not layout.is_installed(real)):
                news["outside"].append(real)
        return news
