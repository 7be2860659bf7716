"""The name under which a Python file expects to be imported."""

from __future__ import annotations

import re
from typing import Callable


def module_of(path: str, source: str, exists: Callable[[str], bool]) -> tuple[str, str]:
    """The folder to import it from, and its name there. Paths start at the project's folder.

    A file is a script in its own folder, unless its imports show that it is part of a package.
    """
    *folders, name = path[: -len(".py")].split("/")
    imported = re.findall(r"^\s*(?:from|import) +(\.|\w+)", source, re.MULTILINE)
    start = len(folders)
    for index, folder in reversed(list(enumerate(folders))):
        if not folder.isidentifier():
            break
        is_package = exists("/".join([*folders[: index + 1], "__init__.py"]))
        is_own_name = folder in imported and not exists("/".join([*folders, f"{folder}.py"]))
        if is_own_name or (("." in imported or name == "__init__") and (is_package or index == len(folders) - 1)):
            start = index
        if is_own_name:
            break
    return "/".join(folders[:start]), ".".join([*folders[start:], name]).removesuffix(".__init__")
