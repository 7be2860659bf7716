"""Sends imports of the repository's code to this checkout, and watches where files really came from.

An editable install or PYTHONPATH points at the working tree. Left alone, both sides would run the same code.
"""

from __future__ import annotations

import importlib.util
import json
import os
import sys
from importlib.machinery import ModuleSpec
from typing import Any

_OURS = os.path.realpath(os.path.dirname(__file__))
_STANDARD_LIBRARY = os.path.realpath(os.path.dirname(os.__file__))


def _within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


class Layout:
    def __init__(self, checkout: str, project: str, others: list[str], checkouts: str) -> None:
        self.checkout = checkout
        self.project = project
        self._others = others
        self._checkouts = checkouts
        self._environment = os.path.realpath(sys.prefix)

    @classmethod
    def from_environment(cls) -> Layout:
        return cls(**json.loads(os.environ["AGENTEVAL_LAYOUT"]))

    def is_installed(self, path: str) -> bool:
        below = next((path[len(top) :] for top in (self.checkout, *self._others) if _within(path, top)), path)
        return (
            "site-packages" in below
            or "dist-packages" in below
            or _within(path, _STANDARD_LIBRARY)
            or _within(path, _OURS)
            or (
                _within(path, self._environment) and any(self._environment.startswith(t + os.sep) for t in self._others)
            )
        )

    def is_here(self, path: str) -> bool:
        return _within(path, self.checkout)

    def twin(self, path: str) -> str | None:
        """The same place in this checkout, for a path in the working tree or in another checkout."""
        path = os.path.realpath(path)
        if self.is_here(path) or self.is_installed(path):
            return None
        if _within(path, self._checkouts):
            return os.path.join(self.checkout, *os.path.relpath(path, self._checkouts).split(os.sep)[2:])
        return next((self.checkout + path[len(top) :] for top in self._others if _within(path, top)), None)


class _Redirect:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        later = (finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec"))
        spec = next((found for found in (finder.find_spec(name, path, target) for finder in later) if found), None)
        if spec is None or not spec.has_location or not spec.origin or "site-packages" in spec.origin:
            return spec
        twin = self._layout.twin(spec.origin)
        if twin is None:
            return spec
        if not os.path.exists(twin):
            raise ModuleNotFoundError(f"No module named {name!r} in this version", name=name)
        return importlib.util.spec_from_file_location(name, twin)


def redirect_imports() -> None:
    layout = Layout.from_environment()
    sys.path[:] = [layout.twin(entry) or entry if entry else entry for entry in sys.path]
    sys.meta_path.insert(0, _Redirect(layout))
    # A .pth file may have imported the project before this ran.
    for name, module in list(sys.modules.items()):
        if layout.twin(getattr(module, "__file__", None) or _OURS):
            del sys.modules[name]


class Watch:
    """Tells which files the agent has imported or read since it was last asked."""

    def __init__(self, layout: Layout, installed_copies: list[str]) -> None:
        self._layout = layout
        self._installed_copies = installed_copies
        self._opened: set[str] = set()
        self._told: set[str] = set()
        self._modules: set[str] = set()
        sys.addaudithook(self._on_event)

    def _on_event(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(args[0], (str, os.PathLike)) and not (args[2] or 0) & os.O_WRONLY:
            self._opened.add(os.path.abspath(args[0]))

    def news(self) -> dict[str, list[str]]:
        layout = self._layout
        news: dict[str, list[str]] = {"here": [], "foreign": [], "outside": []}
        imported = set()
        for name in set(sys.modules) - self._modules:
            self._modules.add(name)
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if isinstance(file, str) and os.path.isabs(file):
                imported.add(file)
                if name in self._installed_copies and not layout.is_here(os.path.realpath(file)):
                    news["foreign"].append(file)
        paths = (imported | self._opened) - self._told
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
