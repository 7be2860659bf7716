"""Imports what `agent.python` names and, where that is no agent, says what was probably meant."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
from types import ModuleType
from typing import Any

from .frameworks import framework_of
from .frameworks.crewai import CrewFile
from .isolation import CheckoutLayout
from .modules import module_of
from .results import OutsideCheckout, WrongEntry
from .suggestions import nearest, project_files

_GIVE_ITS_PATH = "Give its path from the folder that holds .agenteval/, and see that git has it."


def import_entry(entry: str, layout: CheckoutLayout) -> tuple[ModuleType, Any]:
    given, _, attributes = entry.partition(":")
    name = given
    if given.endswith(".py"):
        path = os.path.join(layout.project, given)
        if not os.path.isfile(path):
            raise _no_module(given, layout)
        with open(path, encoding="utf-8", errors="replace") as source:
            root, name = module_of(given, source.read(), lambda one: os.path.exists(os.path.join(layout.project, one)))
        sys.path.insert(0, os.path.normpath(os.path.join(layout.project, root)))
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the module is there, and lacks something that it imports
        raise _no_module(given, layout) from None
    file = os.path.realpath(module.__file__ or layout.project)
    if not layout.is_here(file):
        raise OutsideCheckout(file)
    target, owner = module, given
    for attribute in attributes.split("."):
        if not hasattr(target, attribute):
            likely = _agents_in(module, layout) if target is module else []
            fix = nearest(attribute, likely) or nearest(attribute, dir(target)) or _listed(likely)
            raise WrongEntry("python", f"`{owner}` has no `{attribute}`. {fix}".strip())
        target, owner = getattr(target, attribute), attribute
    return module, target


def crew_file(entry: str, layout: CheckoutLayout) -> CrewFile:
    path = os.path.join(layout.project, entry)
    if not os.path.isfile(path):
        fix = nearest(entry, list(project_files(layout, (".json", ".jsonc")))) or _GIVE_ITS_PATH
        raise WrongEntry("python", f"there is no file `{entry}`. {fix}")
    return CrewFile(path)


def advice_for(target: Any, module: ModuleType, layout: CheckoutLayout) -> str:
    """What the object is, and what to name in its place."""
    others = _listed(_agents_in(module, layout))
    if callable(getattr(target, "compile", None)) and hasattr(target, "add_node"):
        return f"a graph that is not compiled. Call .compile(), and name the result. {others}".strip()
    kind = "a class with no `run` method" if inspect.isclass(target) else f"of type {type(target).__name__}"
    return f"{kind}. Name a function, a class with `run`, or a framework's agent. {others}".strip()


def _listed(names: list[str]) -> str:
    return f"The module has {', '.join(f'`{name}`' for name in names[:8])}." if names else ""


def _agents_in(module: ModuleType, layout: CheckoutLayout) -> list[str]:
    """Its framework objects, and then its own functions and its own classes with a `run`."""
    public = {name: value for name, value in vars(module).items() if not name.startswith("_")}
    runnable = (
        name for name, v in public.items() if inspect.isfunction(v) or (inspect.isclass(v) and hasattr(v, "run"))
    )
    imported = [
        name for name, value in public.items() if inspect.isclass(value) and value.__module__ != module.__name__
    ]
    objects = [name for name, value in public.items() if name not in imported and framework_of(value, layout)]
    return objects + [name for name in runnable if public[name].__module__ == module.__name__]


def _no_module(given: str, layout: CheckoutLayout) -> WrongEntry:
    paths = list(project_files(layout, (".py",)))
    if given.endswith(".py"):
        found = f"there is no file `{given}`"
    else:
        found = f"there is no module `{given}`"
        paths = [
            path.removesuffix(".py").removesuffix("/__init__").removeprefix("src/").replace("/", ".") for path in paths
        ]
    fix = nearest(given, paths) or _GIVE_ITS_PATH
    return WrongEntry("python", f"{found}. {fix}")
