"""Describes the JSON that a model, a dataclass or a TypedDict is written as, from its fields and their docstrings."""

import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

from pydantic import BaseModel

from scripts.reference.docstrings import docstring, field_docstring
from scripts.reference.markdown import item

_CONTAINERS = {list: "list", tuple: "pair", dict: "object"}


class Records:
    """Describes each record once, and links to it from then on."""

    def __init__(self, shared: Collection[type], not_written: Collection[str] = ()) -> None:
        """`shared` are base classes, whose fields their subclasses do not repeat. `not_written` names fields."""
        self._shared, self._not_written = shared, not_written
        self._described: set[type] = set()

    def describe(self, record: type, title: str | None = None) -> Iterator[str]:
        """The record, and then those that it holds and that are not yet described."""
        if record in self._described:
            return
        self._described.add(record)
        fields = _fields(record)
        bases = [base for base in record.__mro__[1:] if base in self._shared and _fields(base).keys() <= fields.keys()]
        inherited = {name for base in bases for name in _fields(base)}
        own = {name: kind for name, kind in fields.items() if name not in {*inherited, *self._not_written}}
        nearest = [base for base in bases if not any(other is not base and issubclass(other, base) for other in bases)]
        yield f"### {title or record.__name__}"
        also = f" It has the fields of {' and '.join(map(_link, nearest))}." if nearest else ""
        yield _in_json_words(docstring(record).partition("\n\n")[0]) + also
        yield _field_list(record, own)
        for other in (*nearest, *(held for kind in own.values() for held in _records_in(kind))):
            yield from self.describe(other)


def _is_record(kind: Any) -> bool:
    is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
    return is_model or is_typeddict(kind) or dataclasses.is_dataclass(kind)


def _records_in(kind: Any) -> Iterator[type]:
    if _is_record(kind):
        yield kind
    for argument in get_args(kind):
        yield from _records_in(argument)


def _fields(record: type) -> dict[str, Any]:
    if issubclass(record, BaseModel):
        return {name: field.annotation for name, field in record.model_fields.items() if not field.exclude}
    hints = get_type_hints(record)
    return hints if is_typeddict(record) else {field.name: hints[field.name] for field in dataclasses.fields(record)}


def _field_list(record: type, fields: Mapping[str, Any]) -> str:
    """The fields whose names say enough share the first item. Each of the others has its own."""
    meanings = {name: field_docstring(record, name) for name in fields}
    named = {name: _named(name, kind) for name, kind in fields.items()}
    plain = ", ".join(named[name] for name in fields if not meanings[name])
    explained = [f"{named[name]}: {_in_json_words(meaning)}" for name, meaning in meanings.items() if meaning]
    return "\n".join(map(item, filter(None, [plain, *explained])))


def _named(name: str, kind: Any) -> str:
    label = f"`{name}`{'?' if NoneType in get_args(kind) and get_origin(kind) in (Union, UnionType) else ''}"
    return f"{label} ({shape})" if (shape := _shape(kind)) else label


def _shape(kind: Any) -> str:
    """Its choices, or what it holds. It is empty for a plain text, number or boolean."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal:
        return ", ".join(f"`{_in_json_words(str(choice))}`" for choice in arguments)
    if origin in _CONTAINERS:
        held = _shape(arguments[-1])
        return f"{_CONTAINERS[origin]} of {held}" if held else _CONTAINERS[origin]
    return _link(kind) if _is_record(kind) else " or ".join(filter(None, map(_shape, arguments)))


def _link(record: type) -> str:
    return f"[{record.__name__}](#{record.__name__.lower()})"


def _in_json_words(text: str) -> str:
    words = {"None": "null", "True": "true", "False": "false"}
    return re.sub(r"\b(None|True|False)\b", lambda found: words[found[0]], text)
