"""Tells whether forks of this process can each be given random numbers of their own.

They can if only installed packages made or used a generator, while they were being imported, and gave it no seed.
LangGraph, LiteLLM and CrewAI all do that. A number that the agent's own code drew must be drawn again for each trial.
"""

from __future__ import annotations

import contextlib
import copy
import gc
import random
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from typing import Any

from .isolation import find_later


class Generators:
    """The random number generators of this process. It is also the import finder that sees packages use them."""

    def __init__(self) -> None:
        self._global: random.Random = vars(random)["_inst"]
        # Those that a fork may seed anew, each with the state in which the last package left it.
        self._unseeded = {self._global: self._global.getstate()}
        self._in_package = False

    @contextlib.contextmanager
    def watching_imports(self) -> Iterator[None]:
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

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
