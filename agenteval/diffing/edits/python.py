"""A Python file's functions and prose, without its comments, docstrings and layout."""

import ast
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from agenteval.diffing.edits.passages import IN_A_SCHEMA, NAMES_A_PROMPT, Line, Passage, lines_in

_Def = ast.FunctionDef | ast.AsyncFunctionDef
_RUNS_ELSEWHERE = re.compile(r"^[\w.]*(jit|vectorize|remote)\b")  # compiled, or sent away, so no call is seen
_FOR_PEOPLE = re.compile(r"print|log|debug|info|warn(ing)?|error|exception|critical|input|add_argument")


class Function(NamedTuple):
    name: str  # qualified, as worker/calls.py records it
    line: int
    body: str  # the same for two functions that do the same


class Source:
    def __init__(self, content: bytes) -> None:
        """Raises SyntaxError or ValueError."""
        with warnings.catch_warnings(action="ignore"):
            tree = _WithoutDocstrings().visit(ast.parse(content))
        self.code = "".join(map(ast.dump, tree.body))
        self.functions: list[Function] = []
        self.passages: list[Passage] = []
        self._read(tree, "", None)

    def _read(self, node: ast.AST, prefix: str, function: str | None) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, _Def):
                name = prefix + child.name
                runs_elsewhere = any(_RUNS_ELSEWHERE.search(ast.unparse(one)) for one in child.decorator_list)
                if not (runs_elsewhere or all(map(_is_a_placeholder, child.body))):
                    self.functions.append(Function(name, child.lineno, _body_of(child)))
                self._read(child, f"{name}.<locals>.", name)
            elif isinstance(child, ast.ClassDef):
                self._read(child, f"{prefix}{child.name}.", function)
            elif isinstance(child, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return | ast.Expr):
                self._read_statement(child, function)
            elif not isinstance(child, ast.expr):
                self._read(child, prefix, function)

    def _read_statement(self, statement: ast.stmt, function: str | None) -> None:
        value = getattr(statement, "value", None)
        if value is None or not (strings := list(_strings(value, False))):
            return
        if isinstance(statement, ast.Return):
            label = function or ""
        else:  # what it is assigned to, or the function that it is given to
            called = value.func if isinstance(value, ast.Call) else None
            target = getattr(statement, "targets", [getattr(statement, "target", called)])[0]
            label = ast.unparse(target) if target else ""
        named = [line for line, is_named in strings if is_named or NAMES_A_PROMPT.search(label)]
        others = [line for line, _ in strings if line not in named]
        name = function or (label if label.isidentifier() else None)
        self.passages += [Passage(name, named, named_a_prompt=True), Passage(name, others)]


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def _is_a_placeholder(statement: ast.stmt) -> bool:
    is_abstract = isinstance(statement, ast.Raise) and "NotImplementedError" in ast.dump(statement)
    return is_abstract or isinstance(statement, ast.Pass)


def _body_of(function: _Def) -> str:
    """Without its decorators and annotations, which take effect although it is never called."""
    given = function.args
    names = [one.arg for one in (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg) if one]
    defaults = [one for one in (*given.defaults, *given.kw_defaults) if one and not isinstance(one, ast.Call)]
    return str([names, *map(ast.dump, [*defaults, *function.body])])


def _strings(node: ast.AST, is_named: bool) -> Iterator[tuple[Line, bool]]:
    """Each line of prose, and whether a key or a keyword calls it a prompt."""
    if isinstance(node, ast.Constant | ast.JoinedStr):
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        values = (part.value if isinstance(part, ast.Constant) else None for part in parts)
        text = "".join(value if isinstance(value, str) else "{}" for value in values)
        yield from ((line, is_named) for line in lines_in(text, node.lineno, node.end_lineno))
    elif isinstance(node, ast.Dict):
        keys = [str(key.value) if isinstance(key, ast.Constant) else "" for key in node.keys]
        for key, value in zip(keys, node.values, strict=True):
            if not IN_A_SCHEMA.search(key):
                yield from _strings(value, is_named or "role" in keys or bool(NAMES_A_PROMPT.search(key)))
    elif isinstance(node, ast.keyword):
        if node.arg not in ("description", "help") and not IN_A_SCHEMA.search(node.arg or ""):
            yield from _strings(node.value, is_named or bool(NAMES_A_PROMPT.search(node.arg or "")))
    elif not (isinstance(node, ast.Compare) or _tells_a_person(node)):
        for child in ast.iter_child_nodes(node):
            yield from _strings(child, is_named)


def _tells_a_person(node: ast.AST) -> bool:
    called = node.func if isinstance(node, ast.Call) else None
    return bool(_FOR_PEOPLE.fullmatch(getattr(called, "attr", None) or getattr(called, "id", "")))
