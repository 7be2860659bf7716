"""The base of every file schema, its field types, and validation errors in the user's terms."""

import json
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from agenteval.core.datamodel import DataModel
from agenteval.core.errors import Problem, suggest
from agenteval.core.jsondata import Location
from agenteval.core.upgrades import CONFIG_AND_TASKS_VERSION
from agenteval.suite.documents.parse import Plain, Source

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_WORDS = {"true": True, "false": False, "null": None, "~": None}


def as_data(value: Any) -> Any:
    """Reads free-form data.

    Text fields stay as typed: `no`, `010`, `1:30` and `2024-01-02` are those very characters. In `context`, `state`,
    `expected`, `args` and `result`, an unquoted value, or a sheet's cell, is a number, `true`, `false` or `null` where
    JSON would read it so. So `299.00` and `1.10` are numbers, and `007` is text: quote a version number.
    """
    if isinstance(value, dict):
        return {key: as_data(child) for key, child in value.items()}
    if isinstance(value, list):
        return [as_data(child) for child in value]
    if not isinstance(value, Plain):
        return value
    if value.lower() in _WORDS:
        return _WORDS[value.lower()]
    number = _NUMBER.fullmatch(value)
    if number and math.isfinite(float(value)):
        return float(value) if number[2] or number[3] else int(value)
    return str(value)


def as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def as_name(value: Any) -> Any:
    """A number or boolean as text. A JSON dataset may hold the name of a class or a document as one."""
    return json.dumps(value) if isinstance(value, int | float) else value


def compiles(pattern: str) -> str:
    import regex

    try:
        regex.compile(pattern)
    except (regex.error, OverflowError, RecursionError) as error:
        raise ValueError(f"bad regular expression: {error}. Put a backslash before a literal ( [ * + or ?.") from None
    return pattern


def _known_format(version: int) -> int:
    if version > CONFIG_AND_TASKS_VERSION:
        raise ValueError(f"format {version} is newer than this agenteval reads. Upgrade agenteval.")
    return version


Data = Annotated[Any, BeforeValidator(as_data)]
DataMap = Annotated[dict[str, Any], BeforeValidator(as_data)]
Text = Annotated[str, Field(min_length=1)]
Name = Annotated[Text, BeforeValidator(as_name, json_schema_input_type=str | int | bool)]
Texts = Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
Pattern = Annotated[Text, AfterValidator(compiles)]
Patterns = Annotated[list[Pattern], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]
NonNegative = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]
Seconds = Annotated[float, Field(gt=0)]
FormatVersion = Annotated[Positive, AfterValidator(_known_format)]


class Schema(DataModel):
    """The base of the models for files that users write. It is frozen, and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, raw: Any) -> Any:
        """A known key with an empty or null value counts as not given."""
        if not isinstance(raw, dict):
            return raw
        fields = cls.__pydantic_fields__
        return {
            key: value
            for key, value in raw.items()
            if key not in fields or not (value is None or (type(value) is Plain and value in ("null", "~")))
        }

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self  # frozen, so it can be shared; pydantic would copy each nested default for every task

    def require_one_of(self, *names: str) -> None:
        if sum(getattr(self, name) not in (None, []) for name in names) != 1:
            raise ValueError(f"give exactly one of {', '.join(f'`{name}`' for name in names)}.")


@cache
def _defaults(schema: type[Schema]) -> dict[str, Any]:
    return {name: field.get_default(call_default_factory=True) for name, field in schema.model_fields.items()}


def canonical(value: Any) -> Any:
    """Plain data with defaults left out, so that a release which adds a field changes no hash."""
    if isinstance(value, Schema):
        defaults = _defaults(type(value))
        given = ((name, getattr(value, name)) for name in value.model_fields_set)
        return {name: canonical(child) for name, child in given if child != defaults[name]}
    if isinstance(value, dict):
        return {key: canonical(child) for key, child in value.items()}
    if isinstance(value, list):
        return [canonical(child) for child in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def keys_over_methods() -> AbstractContextManager[Any]:
    """Silences pydantic's warning that a field such as `json` or `schema` hides a deprecated method."""
    return warnings.catch_warnings(action="ignore", category=UserWarning)


S = TypeVar("S", bound=Schema)


def validate(schema: type[S], raw: Any, document: Source, at: Location, problems: list[Problem]) -> S | None:
    """The validated model, or None after adding each mistake to `problems`. `at` locates `raw` in the document."""
    try:
        return schema.model_validate(raw)
    except ValidationError as error:
        problems += [document.problem((*at, *item["loc"]), _explain(schema, item)) for item in error.errors()]
        return None


_EXPECTED = {
    "string_type": "must be text. Quote it if it holds `: ` or starts with a bracket.",
    "string_too_short": "is empty. Fill it in, or remove it.",
    "too_short": "is empty. Fill it in, or remove it.",
    "missing": "is missing. Add it.",
    "list_type": "must be a list, such as [a, b].",
    "dict_type": "must be a mapping of `key: value` lines.",
    "model_type": "must be a mapping of `key: value` lines.",
    "int_parsing": "must be a whole number, written with digits only.",
    "float_parsing": "must be a number, such as 0.5.",
}


def _explain(schema: type[Schema], error: ErrorDetails) -> str:
    # Values are never quoted back: one of them may be a key pasted in the wrong place.
    name = ".".join(part for part in error["loc"] if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        return f"unknown key `{name}`. {_nearest_key(schema, error['loc'])}"
    if error["type"] == "value_error":
        return f"`{name}`: {error['ctx']['error']}" if name else str(error["ctx"]["error"])
    subject = f"`{name}`" if name else "this entry"
    return f"{subject} {_EXPECTED.get(error['type']) or error['msg'].removeprefix('Input ') + '.'}"


def _nearest_key(root: type[Schema], location: Location) -> str:
    """Advice for an unknown key: where it belongs if it is misplaced, or else the nearest spelling."""
    owner, key = root, str(location[-1])
    for part in location[:-1]:
        fields = _fields_as_typed(owner)
        if part in fields:
            owner = next(_schemas_in(fields[str(part)].annotation), owner)
    if key == "api_key":
        return "Keys do not belong in git: name the variable that holds it, with `api_key_env`."
    right_place = next(_paths_to(owner, key), None) or next(_paths_to(root, key), None)
    if right_place:
        return f"Did you mean `{right_place}`?"
    return suggest(key, [*_fields_as_typed(owner), *getattr(owner, "other_spellings", ())])


def _schemas_in(annotation: Any) -> Iterator[type[Schema]]:
    if isinstance(annotation, type) and issubclass(annotation, Schema):
        yield annotation
    for argument in get_args(annotation):
        yield from _schemas_in(argument)


def _fields_as_typed(schema: type[Schema]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in schema.model_fields.items()}


def _paths_to(schema: type[Schema], key: str) -> Iterator[str]:
    if key in _fields_as_typed(schema):
        yield key
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Schema):
            yield from (f"{name}.{path}" for path in _paths_to(field.annotation, key))
