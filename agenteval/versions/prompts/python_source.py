"""A Python file's functions and prose, without its comments, docstrings and layout."""

import ast
import re
import warnings
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from agenteval.versions.prompts.lines import PromptLine
from agenteval.versions.prompts.passages import (
    Passage,
    Purpose,
    is_in_output_schema,
    lines_between,
    passage_of_strings,
    renderable_lines,
)

_FunctionDef = ast.FunctionDef | ast.AsyncFunctionDef
_String = ast.Constant | ast.JoinedStr
# These decorators compile a function or run it on another machine, so its calls cannot be seen.
_RUNS_ELSEWHERE = re.compile(r"^[\w.]*(jit|vectorize|remote)\b")
_SHOWS_TEXT_TO_PEOPLE = re.compile(
    r"print|s?echo|exit|log|debug|info|warn(ing)?|error|exception|critical|input|add_argument|\w+(Error|Exception)"
)


class Function(NamedTuple):
    """A function or method, in a form that can be compared between two versions."""

    name: str  # qualified, as worker/calls.py records it
    line: int
    body: str  # the same for two functions that differ only in comments, annotations or layout


class PythonSource:
    """A parsed Python file. Raises SyntaxError or ValueError."""

    def __init__(self, path: str, source: str) -> None:
        with warnings.catch_warnings(action="ignore"):
            tree = _WithoutDocstrings().visit(ast.parse(source))
        self._source_lines = source.split("\n")
        self._line_offsets = [0, *accumulate(len(line) + 1 for line in self._source_lines)]
        self._prompt_lines = renderable_lines(path, source)
        self.code = "".join(map(ast.dump, tree.body))
        self.functions: list[Function] = []
        self.passages: list[Passage] = []
        self._visit(tree, "", None, Purpose.PROMPT)

    def _visit(self, node: ast.AST, prefix: str, function: str | None, purpose: Purpose) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, _FunctionDef):
                name = prefix + child.name
                if _calls_can_be_seen(child):
                    self.functions.append(Function(name, child.lineno, _body_of(child)))
                self._visit(child, f"{name}.<locals>.", name, purpose)
            elif isinstance(child, ast.ClassDef):
                self._visit(child, f"{prefix}{child.name}.", function, purpose)
            elif isinstance(child, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Return | ast.Expr):
                if child.value is not None:
                    self._add_passages(child.value, function or _assigned_name(child), purpose)
            elif isinstance(child, ast.withitem):
                self._add_passages(child.context_expr, function, purpose)
            elif _is_main_block(child):  # it often holds sample questions
                self._visit(child, prefix, function, Purpose.DATA)
            elif not isinstance(child, ast.expr):
                self._visit(child, prefix, function, purpose)

    def _add_passages(self, value: ast.expr, name: str | None, purpose: Purpose) -> None:
        by_purpose: dict[Purpose, list[PromptLine]] = {}
        for string, own_purpose in _strings(value, [], purpose):
            start = self._offset(string.lineno, string.col_offset)
            end = self._offset(string.end_lineno or string.lineno, string.end_col_offset or 0)
            by_purpose.setdefault(own_purpose, []).extend(lines_between(self._prompt_lines, start, end))
        self.passages += [passage_of_strings(name, lines, own_purpose) for own_purpose, lines in by_purpose.items()]

    def _offset(self, line: int, column: int) -> int:
        """The position in the file's text. `ast` counts columns in bytes."""
        before = self._source_lines[line - 1].encode()[:column].decode()
        return self._line_offsets[line - 1] + len(before)


class _WithoutDocstrings(ast.NodeTransformer):
    """Takes out statements that are only a constant. A DSPy signature's docstring stays, since it is the prompt."""

    def __init__(self) -> None:
        self._signatures = {"Signature", "dspy.Signature"}

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.ClassDef:
        is_signature = not self._signatures.isdisjoint(map(ast.unparse, node.bases))
        instructions = node.body[:1] if is_signature and ast.get_docstring(node) else []
        if is_signature:
            self._signatures.add(node.name)
        self.generic_visit(node)
        node.body[:0] = instructions
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


def _calls_can_be_seen(function: _FunctionDef) -> bool:
    runs_elsewhere = any(_RUNS_ELSEWHERE.search(ast.unparse(decorator)) for decorator in function.decorator_list)
    is_abstract = all(map(_does_nothing, function.body))
    return not (runs_elsewhere or is_abstract)


def _does_nothing(statement: ast.stmt) -> bool:
    is_not_implemented = isinstance(statement, ast.Raise) and "NotImplementedError" in ast.dump(statement)
    return is_not_implemented or isinstance(statement, ast.Pass)


def _body_of(function: _FunctionDef) -> str:
    """Without its decorators and annotations, which take effect even if it is never called."""
    given = function.args
    names = [one.arg for one in (*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg) if one]
    defaults = [one for one in (*given.defaults, *given.kw_defaults) if one and not isinstance(one, ast.Call)]
    return str([names, *map(ast.dump, [*defaults, *function.body])])


def _is_main_block(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _assigned_name(statement: ast.stmt) -> str | None:
    target: ast.expr | None = None
    if isinstance(statement, ast.Assign):
        target = statement.targets[0]
    elif isinstance(statement, ast.AugAssign | ast.AnnAssign):
        target = statement.target
    return target.id if isinstance(target, ast.Name) else None


def _strings(node: ast.AST, keys: list[str], purpose: Purpose) -> Iterator[tuple[_String, Purpose]]:
    """The strings in an expression, less those that are only compared or shown to people."""
    if isinstance(node, _String):
        yield node, Purpose.DATA if is_in_output_schema(keys) else purpose
    elif isinstance(node, ast.Dict):
        for key, value in zip(node.keys, node.values, strict=True):
            own_key = str(key.value) if isinstance(key, ast.Constant) else ""
            yield from _strings(value, [*keys, own_key], purpose)
    elif isinstance(node, ast.keyword):
        # `description=` may be for a tool, for a field of an output schema, or for a command's help.
        is_description = node.arg in ("description", "help")
        yield from _strings(node.value, [*keys, node.arg or ""], Purpose.DATA if is_description else purpose)
    elif not (isinstance(node, ast.Compare) or _shows_text_to_people(node)):
        for child in ast.iter_child_nodes(node):
            yield from _strings(child, keys, purpose)


def _shows_text_to_people(node: ast.AST) -> bool:
    """Whether it is a call such as `print`."""
    if not isinstance(node, ast.Call):
        return False
    called = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
    return _SHOWS_TEXT_TO_PEOPLE.fullmatch(called) is not None
