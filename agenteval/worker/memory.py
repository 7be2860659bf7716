"""Proof that a trial left the agent's memory as it found it, so that the next can do without a new fork.

A fork copies every page that it touches, which costs more than all else in a quick trial. The proof goes through every
object that the agent's modules can reach. Where one cannot be looked into, or there are too many, there is no proof.
"""

from __future__ import annotations

import builtins
import collections
import functools
import gc
import operator
import os
import sys
import types
from typing import Any

from .calls import FirstCalls

_MOST_OBJECTS = 2000
_SDKS = ("openai", "anthropic")  # their clients keep connections, and no answers
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_CONSTANTS = (
    *(str, bytes, int, float, bool, complex, range, type(None), type(...), types.CodeType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.MethodDescriptorType, types.WrapperDescriptorType),
    FirstCalls,  # ours, and no business of the agent's
)
_CONSTANT_NAMES = ("re.Pattern", "logging.Logger", "pathlib.PosixPath", "os._Environ", "_abc._abc_data")
# Written in C, but the garbage collector sees all that they hold.
_OPEN = (
    *(object, type, dict, list, tuple, set, frozenset, property, staticmethod, classmethod, functools.partial),
    *(collections.deque, collections.defaultdict, collections.OrderedDict, type(functools.lru_cache(int))),
    *(types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.CellType, types.ModuleType),
    *(types.SimpleNamespace, types.MappingProxyType, types.GenericAlias),
)


def loaded_packages() -> set[str]:
    return {name.partition(".")[0] for name in sys.modules}


class Memory:
    """What the agent holds once it is loaded. `libraries` were loaded before it."""

    def __init__(self, libraries: set[str]) -> None:
        self._libraries = libraries
        self._modules = set(sys.modules)
        self._surroundings = _surroundings()
        self._held = self._walk()

    def is_unchanged(self) -> bool:
        if self._held is None or _surroundings() != self._surroundings or _work_goes_on():
            return False
        if len(sys.modules) != len(self._modules):
            if not all(map(self._is_library, sys.modules.keys() - self._modules)):
                return False
            self._modules = set(sys.modules)
        now = ((_parts(item), parts) for item, parts in self._held)
        return all(len(found) == len(parts) and all(map(operator.is_, found, parts)) for found, parts in now)

    def _is_library(self, name: str) -> bool:
        if name.partition(".")[0] in self._libraries or name in sys.builtin_module_names:
            return True
        file = getattr(sys.modules.get(name), "__file__", None) or ""
        return file.startswith(_STANDARD_LIBRARY) and "-packages" not in file

    def _walk(self) -> list[tuple[Any, list[Any]]] | None:
        waiting: list[Any] = [builtins, *(sys.modules[name] for name in self._modules if not self._is_library(name))]
        held: dict[int, tuple[Any, list[Any]]] = {}
        while waiting:
            item = waiting.pop()
            if id(item) in held or item is vars(builtins) or _is_constant(type(item)):
                continue
            if _is(item, type) and self._is_library(item.__module__):
                continue
            if len(held) > _MOST_OBJECTS or _is_closed(item):
                return None
            held[id(item)] = (item, parts := _parts(item))
            # A library's module counts for what is set on it, and not for its workings.
            if not (_is(item, types.ModuleType) and self._is_library(item.__name__)):
                waiting += parts
        return list(held.values())


def _is(item: Any, kind: type) -> bool:
    return issubclass(type(item), kind)  # `isinstance` would wake a lazy proxy


def _is_sdk(item: Any) -> bool:
    return str(type(item).__module__).partition(".")[0] in _SDKS


def _is_constant(kind: type) -> bool:
    return kind in _CONSTANTS or f"{str(kind.__module__).partition('.')[0]}.{kind.__name__}" in _CONSTANT_NAMES


def _is_closed(item: Any) -> bool:
    """Whether it may change unseen, as a counter, a lock, an array or a compiled module does."""
    if _is(item, types.ModuleType):
        file = str(vars(item).get("__file__"))
        return file.endswith(".so") and not file.startswith(_STANDARD_LIBRARY + "lib-dynload")
    if _is_sdk(item):  # only with the SDK's own HTTP client: one that the agent gave it may keep replies
        while _is_sdk(item) and "_client" in getattr(item, "__dict__", ()):
            item = item._client
        return not type(item).__name__.endswith("HttpxClientWrapper")
    in_c = (types.MethodDescriptorType, types.WrapperDescriptorType)
    bases = (base for base in type(item).__mro__ if base not in _OPEN and base not in _CONSTANTS)
    return any(type(part) in in_c and part.__objclass__ is base for base in bases for part in vars(base).values())


def _parts(item: Any) -> list[Any]:
    if _is(item, types.ModuleType):  # less its submodules, which load on first use
        prefix, parts = f"{item.__name__}.", vars(item).values()
        return [part for part in parts if type(part) is not types.ModuleType or not part.__name__.startswith(prefix)]
    if _is(item, types.FunctionType):  # its globals are its module's
        return [item.__code__, item.__closure__, item.__defaults__, item.__kwdefaults__, item.__dict__]
    if _is_sdk(item):  # what the agent can set on it and on its resources, which are made on first use
        public = (part for name, part in getattr(item, "__dict__", {}).items() if not name.startswith("_"))
        return [found for part in public for found in (_parts(part) if _is_sdk(part) else [part])]
    return gc.get_referents(item) + (list(dict.keys(item)) if _is(item, dict) else [])


def _surroundings() -> tuple[Any, ...]:
    return os.environ._data.copy(), os.stat(".").st_ino, sys.path[:]  # type: ignore[attr-defined]


def _work_goes_on() -> bool:
    """A thread or an asyncio task that outlives its trial. The threads of an idle pool do not count."""
    frames = [frame for frame in sys._current_frames().values() if frame.f_code is not _work_goes_on.__code__]
    if any(frame.f_globals.get("__name__") != "concurrent.futures.thread" for frame in frames):
        return True
    python = sys.modules.get(f"{__package__}.python")  # a command's worker has no event loop
    return bool(python and python.loop_is_busy())
