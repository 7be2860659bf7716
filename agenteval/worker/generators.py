"""Tells whether forks of this process can each be given random numbers of their own.

They can if only installed packages made or used a generator, while they were being imported, and gave it no seed.
LangGraph, LiteLLM and CrewAI all do that. A number that the agent's own code drew must be drawn again for each trial.
So must a UUID or a token, which may name a conversation that is stored outside the process.
"""

from __future__ import annotations

import contextlib
import copy
import gc
import os
import random
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import FrameType
from typing import Any

from .isolation import CheckoutLayout, find_later


class Generators:
    """The random number generators of this process. It is also the import finder that sees packages use them."""

    def __init__(self) -> None:
        self._global: random.Random = vars(random)["_inst"]
        # Those that a fork may seed anew, each with the state in which the last package left it.
        self._unseeded = {self._global: self._global.getstate()}
        self._in_package = False
        self._layout = CheckoutLayout()
        self._agent_drew_bytes = False

    @contextlib.contextmanager
    def watching_imports(self) -> Iterator[None]:
        sys.meta_path.insert(0, self)
        try:
            with self._watching_random_bytes():
                yield
        finally:
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

    @contextlib.contextmanager
    def _watching_random_bytes(self) -> Iterator[None]:
        """`uuid` and `secrets` take their bytes from the system, which leaves no generator to be found later."""
        real = os.urandom

        def urandom(size: int) -> bytes:
            if self._layout.project_path(_file_being_imported()):
                self._agent_drew_bytes = True
            return real(size)

        os.urandom = vars(random)["_urandom"] = urandom
        try:
            yield
        finally:
            for names, name in ((vars(os), "urandom"), (vars(random), "_urandom")):
                if names[name] is urandom:  # otherwise the agent has put its own there
                    names[name] = real

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = None if self._in_package else find_later(self, name, path, target)
        if spec and "-packages/" in (spec.origin or "") and hasattr(spec.loader, "exec_module"):
            loader, spec.loader = spec.loader, copy.copy(spec.loader)

            def exec_module(module: Any) -> None:
                module.__loader__ = spec.loader = loader
                with self._package_loading():
                    loader.exec_module(module)

            spec.loader.exec_module = exec_module
        return spec or None

    @contextlib.contextmanager
    def _package_loading(self) -> Iterator[None]:
        unseeded = {one for one, state in self._unseeded.items() if one.getstate() == state}
        seed_one, seed_global = random.Random.seed, random.seed

        def seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            if type(generator) is random.Random:
                (unseeded.add if a is None else unseeded.discard)(generator)
            seed_one(generator, a, version)

        was_in_package, self._in_package = self._in_package, True
        random.Random.seed, random.seed = seed, seed.__get__(self._global)  # type: ignore[method-assign, assignment]
        try:
            yield
        finally:
            random.Random.seed, random.seed = seed_one, seed_global  # type: ignore[method-assign]
            self._in_package = was_in_package
            self._unseeded = {one: one.getstate() for one in unseeded}

    def can_be_renewed(self) -> bool:
        """`tempfile` keeps a generator too, so this also detects a temporary folder that the agent made."""
        if self._agent_drew_bytes:
            return False
        numpy = sys.modules.get("numpy.random")
        kinds = (random.Random, numpy.Generator, numpy.RandomState) if numpy else (random.Random,)
        found = [self._global, *(item for item in gc.get_objects() if issubclass(type(item), kinds))]
        renewed = {id(one) for one, state in self._unseeded.items() if one.getstate() == state}
        if numpy:
            renewed.add(id(numpy.mtrand._rand))
        return all(id(one) in renewed or type(one) is random.SystemRandom for one in found)

    def renew(self) -> None:
        """Runs in each fork. NumPy's generator forgets its seed sequence once it is seeded, and is then left alone."""
        for one in self._unseeded:
            if one is not self._global:  # `random` does this by itself
                one.seed()
        numpy: Any = sys.modules.get("numpy.random")
        if numpy and numpy.mtrand._rand._bit_generator._seed_seq is not None:
            numpy.seed()


def _file_being_imported() -> str:
    """The innermost module whose top level is running in this thread."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_code.co_filename if frame else "<none>"
