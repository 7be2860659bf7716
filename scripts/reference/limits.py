"""The limits that a module's constants set, as a table for its users."""

import ast
import inspect
from itertools import pairwise
from types import ModuleType

from scripts.reference.markdown import table


def limits(*modules: ModuleType) -> str:
    """A table of the modules' constants that have a docstring below them, with their values."""
    rows = []
    for module in modules:
        for statement, below in pairwise(ast.parse(inspect.getsource(module)).body):
            match statement, below:
                case ast.Assign(targets=[ast.Name(id=name)]), ast.Expr(value=ast.Constant(value=str(meaning))):
                    rows.append([meaning, f"{getattr(module, name):,}"])
    return table(["Limit", "Value"], rows)
