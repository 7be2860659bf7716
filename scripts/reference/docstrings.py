"""Reads what the source says of a module, a class, a function or a class's field."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from pathlib import Path


class Undocumented(Exception):
    """Something that the reference must describe has no description."""


def docstring(thing: object) -> str:
    """Its own docstring, and never an inherited one."""
    if not thing.__doc__:
        raise Undocumented(f"{thing!r} is in the reference, so give it a docstring.")
    return inspect.cleandoc(thing.__doc__).strip()


def details(thing: object) -> str:
    """Its docstring after the first paragraph, which only says what the code is for."""
    if not (rest := docstring(thing).partition("\n\n")[2]):
        raise Undocumented(f"The reference prints the docstring of {thing!r} from its second paragraph on. Write one.")
    return rest


def field_docstring(model: type, name: str) -> str:
    """The string below the field's line, or else the comment at the end of that line. It is empty with neither.

    pydantic could read such strings too, but it would parse the source each time that a command starts.
    """
    own = (cls for cls in model.__mro__ if cls.__module__.startswith("agenteval."))
    described = (_fields_in(inspect.getfile(cls)).get((cls.__name__, name)) for cls in own)
    return next(filter(None, described), "")


@cache
def _fields_in(path: str) -> dict[tuple[str, str], str]:
    source = Path(path).read_bytes()
    lines, found = source.splitlines(), {}
    for cls in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ClassDef)):
        for field, below in pairwise([*cls.body, None]):
            match field:
                case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
                    pass
                case _:
                    continue
            if isinstance(below, ast.Expr) and isinstance(below.value, ast.Constant):
                text = inspect.cleandoc(str(below.value.value)).strip()
            else:
                text = lines[field.end_lineno - 1][field.end_col_offset :].decode().strip().removeprefix("# ")
            found[cls.name, name] = text
    return found
