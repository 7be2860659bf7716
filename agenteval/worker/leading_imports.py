"""Finds the imports that a program begins with, before any code of its own can have had an effect.

Those can be made ahead of time, since nothing that the program does, such as setting a variable, comes before them.
"""

from __future__ import annotations

import ast
import importlib.util
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import NamedTuple

from .isolation import CheckoutLayout

_PLAIN_VALUES = (ast.Constant, ast.Name, ast.Tuple, ast.List, ast.Set, ast.Dict, ast.expr_context)


class Import(NamedTuple):
    """One import from an installed package or the standard library."""

    module: str
    names: Sequence[str] = ()
    is_standard: bool = False

    def run(self) -> None:
        __import__(self.module, fromlist=self.names)


class _OwnCodeRuns(Exception):
    """The program has reached a statement that may have an effect, or that cannot be followed."""


def leading_imports(
    layout: CheckoutLayout, *, script: str = "", module: str = "", as_main: bool = False
) -> Iterator[Import]:
    """Those of a script or a module, in order. The project's own modules are read, and none of them is run."""
    reader = _Reader(layout)
    try:
        yield from reader.of_file(script, "") if script else reader.of_import(module, ["__main__"] if as_main else [])
    except (_OwnCodeRuns, ImportError, OSError, SyntaxError, ValueError):  # the program will report these itself
        return


class _Reader:
    """Follows imports through the project's files."""

    def __init__(self, layout: CheckoutLayout) -> None:
        self._layout = layout
        self._read: set[str] = set()

    def of_file(self, path: str, package: str) -> Iterator[Import]:
        if path in self._read:
            return
        self._read.add(path)
        with open(path, "rb") as source:
            statements = ast.parse(source.read()).body
        for statement in statements:
            if isinstance(statement, ast.Import):
                for alias in statement.names:
                    yield from self.of_import(alias.name, [])
            elif isinstance(statement, ast.ImportFrom):
                name = importlib.util.resolve_name("." * statement.level + (statement.module or ""), package)
                yield from self.of_import(name, [alias.name for alias in statement.names])
            elif not _has_no_effect(statement):
                raise _OwnCodeRuns

    def of_import(self, module: str, names: Sequence[str]) -> Iterator[Import]:
        top, *below = module.split(".")
        spec = importlib.util.find_spec(top)
        if spec and all(map(self._layout.is_installed, _places_of(spec))):
            is_standard = not any("-packages" in place for place in _places_of(spec))
            yield Import(module, [name for name in names if name != "__main__"], is_standard)  # that would be run
            return
        folders, package = None, ""
        for part in (top, *below):
            spec = PathFinder.find_spec(part, folders) if package else spec
            if spec is None:
                raise _OwnCodeRuns
            folders = list(spec.submodule_search_locations or ())
            package = f"{package}.{part}".lstrip(".") if folders else package
            if spec.origin:
                yield from self.of_file(spec.origin, package)
        for name in names:
            if folders and PathFinder.find_spec(name, folders):
                yield from self.of_import(f"{module}.{name}", [])


def _places_of(spec: ModuleSpec) -> list[str]:
    """Its file, or the folders of a namespace package. A built-in module has none."""
    return [str(spec.origin)] if spec.has_location else list(spec.submodule_search_locations or ())


def _has_no_effect(statement: ast.stmt) -> bool:
    """Whether it is a docstring, or only gives a name to a plain value or function."""
    if isinstance(statement, (ast.FunctionDef, ast.AsyncFunctionDef)):
        return not statement.decorator_list and not any(isinstance(n, ast.Call) for n in ast.walk(statement.args))
    parts = [node for node in ast.walk(statement) if node is not statement]
    return isinstance(statement, (ast.Assign, ast.Expr)) and all(isinstance(node, _PLAIN_VALUES) for node in parts)
