"""What a module says to its users: the rules in its docstring, and the limits that its constants set."""

import ast
import inspect
from itertools import pairwise
from types import ModuleType

from scripts.reference.docstrings import Undocumented, docstring
from scripts.reference.markdown import table


def rules(thing: object) -> str:
    """The docstring without its first paragraph, which says what the code is for."""
    if not (text := docstring(thing).partition("\n\n")[2]):
        raise Undocumented(f"The reference prints the second paragraph of the docstring of {thing!r}, so write one.")
    return text


def limits(*modules: ModuleType) -> str:
    """A table of the modules' constants that have a docstring below them, with their values."""
    rows = []
    for module in modules:
        for statement, below in pairwise(ast.parse(inspect.getsource(module)).body):
            match statement, below:
                case ast.Assign(targets=[ast.Name(id=name)]), ast.Expr(value=ast.Constant(value=str(meaning))):
                    rows.append([meaning, f"{getattr(module, name):,}"])
    return table(["Limit", "Value"], rows)
