"""Describes the keys of a pydantic model: their names, types and defaults from the model, and their docstrings."""

import json
from collections.abc import Iterator, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from scripts.reference.docstrings import Undocumented, field_docstring
from scripts.reference.markdown import item

_PLAIN_TYPES = {str: "text", int: "integer", float: "number", bool: "true or false", Any: "any value"}
_MOST_CHOICES = 8


def keys(
    model: type[BaseModel],
    prefix: str = "",
    *,
    elsewhere: Mapping[type, str] | None = None,
    facts: Mapping[str, str] | None = None,
) -> str:
    """A list of the keys that users write, with those of nested models under dotted names.

    `elsewhere` has the nested models not to list here, each with the words to give as its type, such as a link.
    `facts` has the type and default of each key that users write in another form than the model holds.
    """
    return "\n".join(_items(model, prefix, elsewhere or {}, facts or {}))


def _items(
    model: type[BaseModel], prefix: str, elsewhere: Mapping[type, str], facts: Mapping[str, str]
) -> Iterator[str]:
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        if not (meaning := field_docstring(model, name)):
            raise Undocumented(f"{model.__name__}.{name} is in the reference, so put a docstring below it.")
        from_model = "; ".join(filter(None, [type_name(field.annotation, elsewhere), _default(field)]))
        yield item(f"**`{key}`** ({facts.get(key, from_model)}): {meaning}")
        for nested in models_in(field.annotation):
            if nested not in elsewhere:
                below = f"{key}.NAME." if get_origin(field.annotation) is dict else f"{key}."
                yield from _items(nested, below, elsewhere, facts)


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """The models that a value of this type may hold."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def type_name(annotation: Any, names: Mapping[type, str] | None = None) -> str:
    """A type in a reader's words. `names` has the words for some models, and any other is a mapping."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return type_name(arguments[0], names)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(type_name(one, names) for one in arguments if one is not NoneType))
    if origin is Literal:
        return " or ".join(f"`{choice}`" for choice in arguments) if len(arguments) <= _MOST_CHOICES else "name"
    if origin in (list, tuple):
        each = type_name(arguments[0], names)
        return "list" if each in ("mapping", "any value") else f"list of {each}"
    if origin is dict and (names or {}).get(arguments[1]):
        return f"mapping to {type_name(arguments[1], names)}"
    return (names or {}).get(annotation) or _PLAIN_TYPES.get(annotation, "mapping")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, BaseModel) or value is None or value in ("", [], {}):
        return ""
    return f"default `{value if isinstance(value, str) else json.dumps(value)}`"
