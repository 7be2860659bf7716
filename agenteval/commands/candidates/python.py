"""Finds Python functions and classes that take a message and send it to a model."""

import ast
import re
from collections.abc import Iterator

from agenteval.commands.candidates.code import (
    ANSWERING_NAME,
    MESSAGE_NAME,
    Candidate,
    FunctionNode,
    names_in,
    parameters,
)
from agenteval.commands.candidates.model_calls import Definition
from agenteval.commands.candidates.python_flow import Flow

_SUPPLIED_PARAMETERS = ("self", "context", "history", "tools", "trial_id")
_TOOL_OR_ROUTE = re.compile(r"tool|abstract|\.(get|post|put|route|command)\b")


def functions(flow: Flow) -> Iterator[Candidate]:
    code = flow.code
    for path in filter(code.uses_a_model, code.python):
        for node in code.body(path):
            if not isinstance(node, FunctionNode | ast.ClassDef):
                continue
            function = _called_with_the_message(node)
            fit = _signature_score(node.name, function) if function else 0
            if function and fit and flow.reaches_a_model({Definition(path, function): set(_required(function))}):
                yield Candidate(fit + 3, path, code.python_entry(path, node.name), name=node.name, uses=names_in(node))


def _required(function: FunctionNode) -> list[str]:
    return [one.arg for one, default in parameters(function) if default is None and one.arg not in _SUPPLIED_PARAMETERS]


def _called_with_the_message(node: FunctionNode | ast.ClassDef) -> FunctionNode | None:
    """The function itself, or the `run` of a class that can be made with no arguments."""
    if not isinstance(node, ast.ClassDef):
        return node
    methods = {method.name: method for method in node.body if isinstance(method, FunctionNode)}
    return None if "__init__" in methods and _required(methods["__init__"]) else methods.get("run")


def _signature_score(name: str, function: FunctionNode) -> int:
    """How much the name and signature look like an agent's. 0 if agenteval could not call it with a message."""
    decorators = " ".join(map(ast.unparse, function.decorator_list))
    required = _required(function)
    if name.startswith("_") or len(required) != 1 or _TOOL_OR_ROUTE.search(decorators):
        return 0
    [hint] = (one.annotation for one, _ in parameters(function) if one.arg == required[0])
    if required[0] in ("state", "messages", "args", "config") or (hint and not re.search("str|Any", ast.unparse(hint))):
        return 0
    fit = 1 if MESSAGE_NAME.fullmatch(required[0]) else 0
    return fit + 2 if ANSWERING_NAME.search(name) else fit
