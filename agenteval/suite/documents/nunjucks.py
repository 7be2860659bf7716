"""Fills the small part of Nunjucks, promptfoo's template language, that tests/real/test_promptfoo.py holds it to.

Jinja parses the template but does not run it, since the two languages give the same syntax different meanings.
Whatever no case below matches is refused, so a template gives promptfoo's text or an error, and never another text.
"""

import operator
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from agenteval.core.errors import AgentevalError
from agenteval.core.wording import shorten
from agenteval.suite.documents.javascript import js_json, js_text

_UNDEFINED: Any = object()
_GIVEN_BY_PROMPTFOO = re.compile(r"_conversation|__\w+|range|cycler|joiner")
# Jinja reads these inside a tag, and Nunjucks refuses them or reads them otherwise.
_ONLY_JINJA = re.compile(
    r"\b(True|False|None|print)\b|\b\d+[^\W\d]|(\]|\b[^\W\d]\w*)\.\d"  # constants, `1e3` and `list.0`
    r"|\\[^nt\"'\\]|s'\s*'s"  # other escapes, and two quoted texts in a row
    r"|\+|:\s*-?%}|-\s*(end)?raw\s*-?%}|raw\s*-%}"  # marks at the ends of a tag
)
_COMPARISONS = {"eq": operator.eq, "ne": operator.ne}
_ORDERINGS = {"lt": operator.lt, "lteq": operator.le, "gt": operator.gt, "gteq": operator.ge}
_MAX_ROUNDS = 100_000


class _Refused(Exception):
    """A part of a template is outside the subset. It has the line, and may have a better reason."""

    def __init__(self, line: int, reason: str = "is not among the Nunjucks that agenteval fills. Simplify it") -> None:
        self.line, self.reason = line, reason


def rendered(text: str, variables: Mapping[str, Any]) -> str:
    """The template, filled as Nunjucks fills it. Raises AgentevalError for one outside the subset.

    These parts of Nunjucks are filled as in promptfoo. A prompt, test or assertion that uses any other is skipped.

    - Values: `{{ name }}`, `user.name`, `rows[0]`, `rows.length`. A missing one is empty, a list is joined by commas,
      and a mapping needs `dump`.
    - Filters: `default(x)`, `dump`, `join(x)`, `length`, `lower`, `replace(x, y)`, `safe`, `trim`, `upper`.
    - Tags: `if`, `elif` and `else`; `for` over a list, with `loop`; `raw`; comments; `-` to trim white space.
    - Conditions: `and`, `or`, `not`, and a comparison of two values of one type. An empty list is true.
    """
    if not re.search(r"\{[{%#]|#\}", text):
        return text
    try:
        return _Filling().text(_parsed(text), variables)
    except _Refused as refused:
        line = "".join(text.split("\n")[refused.line - 1 : refused.line]).strip()
        raise AgentevalError(f"the template `{shorten(line, 80)}` {refused.reason}.") from None


@lru_cache(maxsize=1000)
def _parsed(text: str) -> list[Any]:
    from jinja2 import Environment, TemplateSyntaxError

    if "\r" in text:  # Jinja would change it
        raise _Refused(1, "has carriage returns. Save it with Unix line endings")
    environment = Environment(keep_trailing_newline=True)
    try:
        tag = ""
        for line, kind, token in environment.lex(text):
            if kind == "data" and "#}" in token:
                raise _Refused(line, "has a `#}` that closes no comment")
            if kind not in ("data", "comment"):
                # What a quoted text holds does not matter, apart from its escapes.
                tag += "'s" + "".join(re.findall(r"\\.", token)) + "s'" if kind == "string" else token
            if kind.endswith("_end"):
                if _ONLY_JINJA.search(tag):
                    raise _Refused(line)
                tag = ""
        return environment.parse(text).body
    except TemplateSyntaxError as error:
        raise _Refused(error.lineno) from None
    except RecursionError:
        raise _Refused(1) from None


class _Filling:
    """The filling of one template. It counts the rounds of loops, so that a runaway one is stopped."""

    rounds = 0

    def text(self, body: list[Any], variables: Mapping[str, Any]) -> str:
        return "".join(self._statement(node, variables) for node in body)

    def _statement(self, node: Any, variables: Mapping[str, Any]) -> str:
        from jinja2 import nodes

        match node:
            case nodes.Output():
                return "".join(_written(part, variables) for part in node.nodes)
            case nodes.If():
                for branch in (node, *node.elif_):
                    if _is_true(_value(branch.test, variables)):
                        return self.text(branch.body, variables)
                return self.text(node.else_, variables)
            case nodes.For(target=nodes.Name(name=name), test=None, recursive=False, else_=[]):
                items = _value(node.iter, variables)
                if _is_absent(items):
                    return ""
                if isinstance(items, list):
                    return self._loop(node, name, items, variables)
        raise _Refused(node.lineno)

    def _loop(self, node: Any, name: str, items: list[Any], variables: Mapping[str, Any]) -> str:
        self.rounds += len(items)
        if self.rounds > _MAX_ROUNDS:
            raise _Refused(node.lineno, f"loops over {_MAX_ROUNDS:,} times")
        parts = []
        for at, item in enumerate(items):
            left = len(items) - at
            loop = {"index": at + 1, "index0": at, "revindex": left, "revindex0": left - 1, "length": len(items)}
            loop |= {"first": at == 0, "last": left == 1}
            parts.append(self.text(node.body, {**variables, name: item, "loop": loop}))
        return "".join(parts)


def _written(node: Any, variables: Mapping[str, Any]) -> str:
    from jinja2 import nodes

    match node:
        case nodes.TemplateData():
            return node.data
        case nodes.Filter(name="safe", args=[]):  # nothing is escaped anyway
            return _written(node.node, variables)
    return _as_string(_value(node, variables), node.lineno)


def _as_string(value: Any, line: int) -> str:
    if isinstance(value, dict):
        raise _Refused(line, "writes a mapping, which Nunjucks makes `[object Object]`. Add `| dump`")
    if isinstance(value, list):
        return ",".join(_as_string(item, line) for item in value)
    return "" if _is_absent(value) else js_text(value)


def _is_absent(value: Any) -> bool:
    return value is None or value is _UNDEFINED


def _is_true(value: Any) -> bool:
    """In JavaScript, an empty list or mapping is true."""
    return isinstance(value, list | dict) or (value is not _UNDEFINED and bool(value))


def _value(node: Any, variables: Mapping[str, Any]) -> Any:
    from jinja2 import nodes

    match node:
        case nodes.Const():
            return node.value
        case nodes.Name(name="null"):
            return None
        case nodes.Name(name=name) if name in variables:
            return variables[name]
        case nodes.Name(name="env"):
            raise _Refused(node.lineno, "reads `env`, which may hold a key")
        case nodes.Name(name=name) if not _GIVEN_BY_PROMPTFOO.fullmatch(name):
            return _UNDEFINED
        case nodes.Getattr():
            return _member(_value(node.node, variables), node.attr, node.lineno)
        case nodes.Getitem():
            return _member(_value(node.node, variables), _value(node.arg, variables), node.lineno)
        case nodes.Filter(kwargs=[], dyn_args=None, dyn_kwargs=None):
            values = [_value(part, variables) for part in (node.node, *node.args)]
            return _filtered(node.name, values, node.lineno)
        case nodes.Not() if not isinstance(node.node, nodes.Compare):  # Nunjucks reads `not a == b` as `(not a) == b`
            return not _is_true(_value(node.node, variables))
        case nodes.And() | nodes.Or():
            left = _value(node.left, variables)
            return left if _is_true(left) == isinstance(node, nodes.Or) else _value(node.right, variables)
        case nodes.Compare(ops=[other]):
            return _compared(_value(node.expr, variables), other.op, _value(other.expr, variables), node.lineno)
    raise _Refused(node.lineno)


def _member(owner: Any, key: Any, line: int) -> Any:
    match owner, key:
        case dict(), str():
            return owner.get(key, _UNDEFINED)
        case list() | str(), "length":
            return _filtered("length", [owner], line)
        case list(), int() if type(key) is int and key >= 0:
            return owner[key] if key < len(owner) else _UNDEFINED
        case _ if _is_absent(owner):
            return _UNDEFINED
    raise _Refused(line)


def _filtered(name: str, values: list[Any], line: int) -> Any:
    match name, *values:
        case "default" | "d", value, default:
            return default if value is _UNDEFINED else value
        case "dump", value:
            return value if value is _UNDEFINED else js_json(value)
        case "dump", value, 2 | 4 as indent:
            return value if value is _UNDEFINED else js_json(value, int(indent))
        case "length", str(text):
            return len(text.encode("utf-16-le", "surrogatepass")) // 2
        case "length", list() | dict() as value:
            return len(value)
        case "length", value if _is_absent(value):
            return 0
        case "join", list(items), str(separator):
            return separator.join(_as_string(item, line) for item in items)
        case "upper" | "lower", value if _is_absent(value):
            return ""
        case "upper", str(text):
            return text.upper()
        case "lower", str(text):
            return text.lower()
        case "trim", str(text):
            return text.strip()
        case "replace", str(text), str(old), str(new) if old:
            return text.replace(old, new)
    raise _Refused(line)


def _compared(left: Any, name: str, right: Any, line: int) -> bool:
    """Values of two types are refused, since JavaScript converts them by rules of its own."""
    types = {type(left), type(right)}
    if name in _ORDERINGS and types <= {int, float}:
        return bool(_ORDERINGS[name](left, right))
    if name in _COMPARISONS:
        if _is_absent(left) or _is_absent(right):
            return bool(_COMPARISONS[name](_is_absent(left), _is_absent(right)))
        if types <= {int, float} or types in ({str}, {bool}):
            return bool(_COMPARISONS[name](left, right))
    raise _Refused(line)
