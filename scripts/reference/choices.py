"""Describes the values of a `Literal`, from the comment beside each."""

import inspect
import re
from types import ModuleType
from typing import get_args

from scripts.reference.docstrings import Undocumented


def choices(module: ModuleType, name: str) -> dict[str, str]:
    """What each value means, for a `Literal` that the module gives this name and writes one value a line."""
    written = inspect.getsource(module).partition(f"\n{name} = Literal[")[2].partition("\n]")[0]
    meanings = dict(re.findall(r'^ +"(.+?)",  # (.+)$', written, re.MULTILINE))
    if missing := [value for value in get_args(getattr(module, name)) if value not in meanings]:
        raise Undocumented(f"{module.__name__}.{name} is in the reference, so put a comment beside {missing[0]!r}.")
    return meanings
