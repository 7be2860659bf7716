"""Tells what a call in Python source does: ask a model, run its argument, or go to a function of the repository."""

import ast
import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from agenteval.commands.candidates.code import PYTHON_SDK, Code, FunctionNode, callee, last_name, walk

_RUNS_ITS_ARGUMENT = re.compile(
    r"(builtins\.)?(eval|exec)|os\.(system|popen|exec\w+|spawn\w+|posix_spawnp?)|asyncio\.(\w+\.)?create_subprocess_\w+"
    r"|(subprocess|pexpect|pty|runpy|sh|plumbum)\.[a-z_P]\w*|.*\.(exec_command|exec_run|run_cell|runsource)"
)
_PROVIDER_CALL = re.compile(
    r"(^|\.)(completions|messages|responses|(Chat)?Completion)\.(with_\w+\.)?(a?create\w*|parse|stream|tool_runner)$"
    r"|\.(generate_content\w*|converse(_stream)?|invoke_model\w*|a?kickoff\w*|initiate_chat)$"
)
# These ask a model only when they are an SDK's, or are called on an object that an SDK made.
_VERB = re.compile(
    r"a?(invoke|stream|run|query|chat|predict|complete|completion|generate|batch|call|forward|responses)"
    r"(_(sync|async|stream|streamed|events|chat|complete|debug|messages))?|send_message\w*|print_response"
)
_MODEL_OBJECT = re.compile(r"(?i)(^|_)(llm|lm|model|agent|chain|graph|crew|runner|(query|chat)_engine)$")
_NO_MODEL = re.compile(r"(Tool|Search(Run|Results)?|Retriever|as_retriever|Embeddings?|Template|Parser)$")
_HTTP_SEND = ("post", "urlopen", "request", "stream")
_MODEL_ADDRESS = re.compile(r"chat/completions|/v1/(messages|responses)|:generateContent|11434|_BASE_URL")
# A call of one of these on an unknown object is far likelier a list's, a dict's or a string's than the repository's.
_BUILT_IN_METHODS = frozenset([*dir(list), *dir(dict), *dir(str), *dir(set), "read", "write", "close"])


class Definition(NamedTuple):
    """A function or method of the repository."""

    path: str
    node: FunctionNode


class _Names(NamedTuple):
    """What one file's names stand for. Scopes are not told apart, and `self.client` is `client`."""

    imported: dict[str, str]  # each with its full dotted name
    values: dict[str, list[ast.expr]]  # what is assigned to each, or what a function of that name returns
    functions: dict[str, list[FunctionNode]]
    classes: dict[str, ast.ClassDef]


class CallReader:
    """Answers questions about the calls in a repository's Python files, by names alone."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._names = cache(self._read_names)
        self._reached = cache(code.reached_from)
        self.asks_a_model = cache(self._asks_a_model)
        self.targets = cache(self._targets)

    def _read_names(self, path: str) -> _Names:
        names = _Names({}, defaultdict(list), defaultdict(list), {})
        for node in walk(self._code.body(path)):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    names.imported[alias.asname or top] = alias.name if alias.asname else top
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    names.imported[alias.asname or alias.name] = f"{'.' * node.level}{node.module}.{alias.name}"
            elif isinstance(node, ast.Assign):
                names.values[last_name(node.targets[0])].append(node.value)
            elif isinstance(node, ast.AnnAssign) and node.value:
                names.values[last_name(node.target)].append(node.value)
            elif isinstance(node, ast.withitem) and node.optional_vars:
                names.values[last_name(node.optional_vars)].append(node.context_expr)
            elif isinstance(node, FunctionNode):
                names.functions[node.name].append(node)
                returns = (one for one in ast.walk(node) if isinstance(one, ast.Return))
                names.values[node.name] += [one.value for one in returns if one.value]
            elif isinstance(node, ast.ClassDef):
                names.classes[node.name] = node
                names.values[node.name] += node.bases
        return names

    def full_name(self, path: str, node: ast.expr) -> str:
        """The dotted name with its import spelled out: `subprocess.run` for `sp.run`."""
        if isinstance(node, ast.Attribute):
            return f"{self.full_name(path, node.value)}.{node.attr}"
        return self._names(path).imported.get(node.id, node.id) if isinstance(node, ast.Name) else "()"

    def runs_its_argument(self, path: str, call: ast.Call) -> bool:
        """Whether it is a call of a shell, another program, `eval` or the like."""
        return bool(_RUNS_ITS_ARGUMENT.fullmatch(self.full_name(path, call.func)))

    def _asks_a_model(self, path: str, call: ast.Call) -> bool:
        name = self.full_name(path, call.func)
        if not self._code.uses_a_model(path) or self._own_targets(path, call):
            return False
        if _PROVIDER_CALL.search(name):
            return True
        if callee(call) in _HTTP_SEND and _MODEL_ADDRESS.search(self._code.text(path)):
            return self._code.any_uses_a_model([path])
        if _VERB.fullmatch(callee(call)):
            owner = last_name(call.func.value) if isinstance(call.func, ast.Attribute) else callee(call)
            return bool(_MODEL_OBJECT.search(owner)) or self._is_from_an_sdk(path, call.func, set())
        # An object that is called as it stands, such as a DSPy module.
        values = [call.func] if isinstance(call.func, ast.Call) else self._names(path).values.get(callee(call), [])
        is_object = callee(call) not in self._names(path).classes
        return is_object and any(self._is_from_an_sdk(path, value, set()) for value in values)

    def _is_from_an_sdk(self, path: str, node: ast.expr, seen: set[tuple[str, str]]) -> bool:
        """Whether the expression is a part of an SDK, or something that one made, that may ask a model."""
        if isinstance(node, ast.BinOp):
            return any(self._is_from_an_sdk(path, side, seen) for side in (node.left, node.right))
        if isinstance(node, ast.Call):
            return self._is_from_an_sdk(path, node.func, seen)
        if isinstance(node, ast.Await | ast.Subscript):
            return self._is_from_an_sdk(path, node.value, seen)
        if not isinstance(node, ast.Name | ast.Attribute) or _NO_MODEL.search(last_name(node)):
            return False
        if PYTHON_SDK.match(self.full_name(path, node)):
            return True
        name = last_name(node)
        for file in self._files_that_may_define(path, node):
            if (file, name) not in seen:
                seen.add((file, name))
                if any(self._is_from_an_sdk(file, value, seen) for value in self._names(file).values.get(name, [])):
                    return True
        return isinstance(node, ast.Attribute) and self._is_from_an_sdk(path, node.value, seen)

    def _files_that_may_define(self, path: str, node: ast.expr) -> list[str]:
        root = node.value if isinstance(node, ast.Attribute) else node
        return self._reached(path) if last_name(root) in self._names(path).imported else [path]

    def _own_targets(self, path: str, call: ast.Call) -> list[Definition]:
        """The functions that the call surely goes to: by name, on `self`, or on an object of a known class."""
        if isinstance(call.func, ast.Name):
            full_name = self.full_name(path, call.func)
            name = full_name.rpartition(".")[2]
            files = [] if PYTHON_SDK.match(full_name) else self._files_that_may_define(path, call.func)
            return self._functions(files, name) or self._methods(files, name, "__init__")
        if not isinstance(call.func, ast.Attribute):
            return []
        owner = call.func.value
        if last_name(owner) == "self":
            return self._functions([path], callee(call)) or self._functions(self._reached(path), callee(call))
        classes = map(callee, [owner, *self._names(path).values.get(last_name(owner), [])])
        return [method for name in classes for method in self._methods(self._reached(path), name, callee(call))]

    def _targets(self, path: str, call: ast.Call) -> list[Definition]:
        """The repository's functions that the call may go to."""
        own = self._own_targets(path, call)
        if own or not isinstance(call.func, ast.Attribute) or callee(call) in _BUILT_IN_METHODS:
            return own
        return self._functions(self._reached(path), callee(call))

    def _functions(self, files: list[str], name: str) -> list[Definition]:
        return [Definition(file, node) for file in files for node in self._names(file).functions.get(name, [])]

    def _methods(self, files: list[str], of_class: str, name: str) -> list[Definition]:
        found = []
        for file in files:
            if owner := self._names(file).classes.get(of_class):
                found += [
                    Definition(file, one) for one in owner.body if isinstance(one, FunctionNode) and one.name == name
                ]
        return found
