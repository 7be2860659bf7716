"""Fills the `{{ … }}` in a nested value from variables, in Jinja's sandbox. Jinja is loaded on first use.

Any value, but no key, can hold Jinja, in quotes. A text that is one whole `{{ … }}` keeps its value's type. Inside a
longer text, a value that is not text is written as JSON. A template reads no files, and what is filled in is never read
as a template.

- `"{{ note | optional }}"` leaves its key or list entry out where the value is empty.
- `"{{ words.split(';') }}"` makes a list.
- `"{{ tools | fromjson }}"` reads JSON, or a list as pandas writes it. `| map(attribute='name')` then takes one key of
  each object.
- `"{{ version | string }}"` keeps `1.10` as text, and `"{{ count | int + 1 }}"` computes.
- `"{{ pattern | safe }}"` uses a cell as a regular expression.
- `"{% raw %}{{ x }}{% endraw %}"` keeps the braces.
"""

import ast
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from agenteval.core.errors import AgentevalError, suggest
from agenteval.core.jsondata import Location, as_text
from agenteval.core.wording import shorten

MAX_WORK = 20_000_000  # the characters that filling one text may produce, intermediate values included
MAX_STEPS = 100_000  # operations and loop iterations
_STEP = MAX_WORK // MAX_STEPS  # the work charged for each
_TOO_MUCH_WORK = "the template does too much work, or makes too much text. Simplify it."
_OMIT: Any = object()  # what the `optional` filter makes of an empty value
_FILLING = "agenteval filling"  # the variable that holds the _Filling; its space keeps templates from naming it

# Converts each value before it is inserted, given its location and whether it is the whole text. May raise ValueError.
Insert = Callable[[Any, Location, bool], Any]


class TemplateError(AgentevalError):
    """A template is not valid, or cannot be filled from the variables."""

    def __init__(self, text: str, location: Location = (), line: int = 1) -> None:
        super().__init__(text)
        self.location = location  # of the text, in the nested value
        self.line = line  # in that text, for a mistake of syntax


class Template:
    """A nested value whose texts may hold Jinja. Both compiling and filling it can raise TemplateError."""

    def __init__(self, value: Any) -> None:
        self.names: dict[str, Location] = {}  # each variable that it reads, and where it first does
        self.places: list[Location] = []  # of the texts that are filled
        self._parts = self._compile(value, ())

    def _compile(self, value: Any, location: Location) -> Any:
        if isinstance(value, dict):
            if unfilled := [key for key in value if re.search(r"\{\{.*\}\}", key)]:
                raise TemplateError(f"only values are filled, and `{unfilled[0]}` is a key. Write it out.", location)
            return {key: self._compile(child, (*location, key)) for key, child in value.items()}
        if isinstance(value, list):
            return [self._compile(child, (*location, index)) for index, child in enumerate(value)]
        if not isinstance(value, str) or not re.search(r"\{[{%#]", value):
            return value
        with _as_template_error(location, ()):
            text = _compile_text(value)
        self.places.append(location)
        for name in text.names:
            self.names.setdefault(name, location)
        return text

    def fill(
        self, variables: Mapping[str, Any], insert: Insert = lambda value, *_: value, *, keep_partial: bool = True
    ) -> Any:
        """The value with its templates filled in.

        Without `keep_partial`, a longer text is left out if an `optional` value in it is empty.
        """

        def filled(part: Any, location: Location) -> Any:
            if isinstance(part, _CompiledText):
                with _as_template_error(location, variables):
                    return _Filling(location, insert, keep_partial).run(part, variables)
            if not part or not isinstance(part, dict | list):
                return part
            children = part.items() if isinstance(part, dict) else enumerate(part)
            kept = {}
            for key, child in children:
                new = filled(child, (*location, key))
                if new is not _OMIT:
                    kept[key] = new
            if not kept:
                return _OMIT
            return kept if isinstance(part, dict) else list(kept.values())

        value = filled(self._parts, ())
        return None if value is _OMIT else value


class _CompiledText(NamedTuple):
    """One compiled text, with the variables that it reads. `whole` says that it is a single `{{ … }}`."""

    template: Any
    names: list[str]
    whole: bool


@dataclass
class _Filling:
    """The state of filling one text. It counts the work done, so that a runaway template is stopped."""

    location: Location
    insert: Insert
    keep_partial: bool
    work: int = 0
    has_empty_optional: bool = False

    def run(self, text: _CompiledText, variables: Mapping[str, Any]) -> Any:
        given = {**_functions(), **variables, _FILLING: self}
        if not text.whole:
            written = "".join(map(self.counted, text.template.generate(given)))
            return _OMIT if self.has_empty_optional and not self.keep_partial else written
        value = _as_data(text.template.make_module(given).value)
        return value if value is _OMIT else self.insert(value, self.location, True)

    def written(self, value: Any) -> str:
        value = _as_data(value)
        if value is _OMIT:
            self.has_empty_optional = True
            return ""
        value = self.insert(value, self.location, False)
        return as_text(value)

    def spend(self, work: int) -> None:
        self.work += _STEP + work
        if self.work > MAX_WORK:
            raise ValueError(_TOO_MUCH_WORK)

    def counted(self, value: Any) -> Any:
        self.spend(len(value) if isinstance(value, str | list) else 0)
        return value

    def rounds(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.spend(0)
            yield item


def _as_data(value: Any) -> Any:
    if value is None or value is _OMIT or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        converted = {key: _as_data(child) for key, child in value.items()}
        return {key: data for key, data in converted.items() if data is not _OMIT}
    if isinstance(value, Iterable):  # Jinja's value for an unknown name is iterable too, and raises its error here
        return [data for data in map(_as_data, value) if data is not _OMIT]
    raise ValueError("the template gives a function, not a value. Call it, as in `name.upper()`.")


def _optional(value: Any) -> Any:
    data = _as_data(value)
    return _OMIT if data in ("", None, [], {}, [""]) else data


def _number(kind: Callable[[float], float], value: Any, default: Any = None) -> Any:
    """The `int` and `float` filters. Jinja's own would silently give 0 for text that is not a number."""
    try:
        return kind(int(value) if str(value).lstrip("-").isdecimal() else float(value))
    except (ValueError, TypeError):
        if default is None:
            raise ValueError(f"`{value}` is not a number. Write one as 1234.5.") from None
        return default


def _from_json(value: Any) -> Any:
    """The `fromjson` filter. It also reads a list as pandas writes one into a cell, with single quotes.

    An empty cell stays empty, and a value from a JSON file stays as it is, so that one template fits every format.
    """
    if not isinstance(value, str) or not value.strip():
        return value
    try:
        return json.loads(value)
    except ValueError:
        with suppress(ValueError, SyntaxError, TypeError):
            # NumPy writes an array as ['a' 'b'], which Python would read as the one text 'ab'.
            if not re.search(r"""['"]\s+['"]""", value):
                return json.loads(json.dumps(ast.literal_eval(value.strip())))
    raise ValueError(f'`{shorten(value, 60)}` is not JSON. Write a list as ["a", "b"].')


@contextmanager
def _as_template_error(location: Location, known: Iterable[str]) -> Iterator[None]:
    from jinja2 import TemplateAssertionError, TemplateSyntaxError, UndefinedError

    try:
        yield
    except TemplateSyntaxError as error:
        fix = "To keep braces as text, put them between {% raw %} and {% endraw %}."
        if isinstance(error, TemplateAssertionError):  # it parsed, so the braces are meant
            fix = "Jinja's manual lists its filters."
        elif "expected token 'end of print statement'" in str(error.message):
            fix = f"A name has no spaces: write `_` for each. {fix}"
        text = f"not a valid template: {str(error.message).rstrip('.')}. {fix}"
        raise TemplateError(text, location, error.lineno) from None
    except UndefinedError as error:
        name = re.fullmatch(r"'(.*)' is undefined", str(error))
        text = f"unknown name `{name[1]}`. {suggest(name[1], known)}" if name else str(error)
        raise TemplateError(text, location) from None
    except (RecursionError, MemoryError, OverflowError):
        raise TemplateError(_TOO_MUCH_WORK, location) from None
    except Exception as error:  # an expression can raise anything
        text = str(error) if type(error) is ValueError else f"the template failed: {str(error).rstrip('.')}."
        raise TemplateError(text, location) from None


@lru_cache(maxsize=1000)
def _compile_text(source: str) -> _CompiledText:
    from jinja2 import meta, nodes
    from jinja2.visitor import NodeTransformer

    def through(name: str, node: Any) -> Any:
        return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)

    class Counting(NodeTransformer):
        """Wraps loops and growing expressions in filters that count work, since the sandbox does not limit that."""

        def visit(self, node: Any, *args: Any, **kwargs: Any) -> Any:
            if isinstance(node, nodes.CallBlock | nodes.FilterBlock | nodes.AssignBlock):
                node.body = [self.visit(child) for child in node.body]  # Jinja needs the opening tag unchanged
                return node
            node = self.generic_visit(node)
            if isinstance(node, nodes.For):
                node.iter = through("_rounds", node.iter)
            grows = isinstance(node, nodes.Concat | nodes.BinExpr | nodes.Call | nodes.Filter)
            return through("_counted", node) if grows else node

    sandbox = _sandbox()
    tree = sandbox.parse(source)
    called = {call.node.name for call in tree.find_all(nodes.Call) if isinstance(call.node, nodes.Name)}
    parts = tree.body[0].nodes if len(tree.body) == 1 and isinstance(tree.body[0], nodes.Output) else []
    whole = len(parts) == 1 and not isinstance(parts[0], nodes.TemplateData)
    if whole:  # assign it to a variable, since output would turn it into text
        tree = nodes.Template([nodes.Assign(nodes.Name("value", "store"), parts[0], lineno=1)], lineno=1)
    tree = Counting().visit(tree).set_environment(sandbox)
    return _CompiledText(sandbox.from_string(tree), sorted(meta.find_undeclared_variables(tree) - called), whole)


@cache
def _functions() -> dict[str, Any]:
    from jinja2.sandbox import safe_range
    from jinja2.utils import Namespace

    return {"range": safe_range, "namespace": Namespace}


@cache
def _sandbox() -> Any:
    from jinja2 import StrictUndefined, pass_context
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    class Sandbox(ImmutableSandboxedEnvironment):
        """Jinja's sandbox, with limits on `*` and `**` and with keys preferred to methods."""

        intercepted_binops = frozenset({"*", "**"})

        def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
            """`*` and `**` can exhaust the memory in one step, so their work is counted before they run."""
            for one, times in ((left, right), (right, left)):
                if isinstance(one, Sized) and isinstance(times, int):
                    context[_FILLING].spend(len(one) * max(times, 0))
            if isinstance(left, int) and isinstance(right, int):
                bits = left.bit_length() * (abs(right) if operator == "**" else 1) + right.bit_length()
                context[_FILLING].spend(bits * _STEP)
            return super().call_binop(context, operator, left, right)

        def getattr(self, owner: Any, name: str) -> Any:
            """A key comes before a method, so that `order.items` is the order's own."""
            if isinstance(owner, dict) and name in owner:
                return owner[name]
            if isinstance(owner, dict) and not hasattr(owner, name):
                return self.undefined(f"unknown key `{name}`. {suggest(name, map(str, owner))}")
            return super().getattr(owner, name)

    def step(method: Callable[[_Filling, Any], Any]) -> Any:
        return pass_context(lambda context, value: method(context[_FILLING], value))

    sandbox = Sandbox(undefined=StrictUndefined, keep_trailing_newline=True, finalize=step(_Filling.written))
    sandbox.globals.clear()
    del sandbox.filters["random"]  # the same variables always give the same value
    sandbox.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    sandbox.filters |= {
        "_counted": step(_Filling.counted),
        "_rounds": step(_Filling.rounds),
        "optional": _optional,
        "fromjson": _from_json,
        "int": partial(_number, int),
        "float": partial(_number, float),
        "string": str,  # Jinja's own would leave an unquoted scalar as one
    }
    return sandbox
