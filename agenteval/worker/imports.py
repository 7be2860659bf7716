"""Sends imports of the repository's code to this checkout.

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
    def __init__(
        self,
        checkout: str,
        project: str,
        others: list[str],
        checkouts: str,
        copies: list[str],
        sources: dict[str, bool],
    ) -> None:
        self.copies = copies  # modules that were installed from the repository, not editably
        self._sources = sources  # the folders that they came from, and whether the result has compiled code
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
            or "/node_modules/" in below
            or _within(path, _STANDARD_LIBRARY)
            or _within(path, _OURS)
            or (
                _within(path, self._environment) and any(self._environment.startswith(t + os.sep) for t in self._others)
            )
        )

    def is_here(self, path: str) -> bool:
        return _within(path, self.checkout)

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


def redirect_imports(layout: Layout) -> None:
    sys.path[:] = [layout.twin(entry) or entry if entry else entry for entry in sys.path]
    installed = next((n for n, entry in enumerate(sys.path) if entry.endswith("-packages")), len(sys.path))
    sys.path[installed:installed] = layout.source_roots()
    sys.meta_path.insert(0, _Redirect(layout))
    # A .pth file may have imported the project before this ran.
    for name, module in list(sys.modules.items()):
        if layout.twin(getattr(module, "__file__", None) or _OURS):
            del sys.modules[name]
