"""Finds the POST routes of FastAPI and Flask apps."""

import ast
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from agenteval.commands.candidates.code import (
    MESSAGE_NAME,
    Candidate,
    Code,
    FunctionNode,
    assignments,
    callee,
    in_folder,
    names_in,
    parameters,
    string_arguments,
    walk,
)
from agenteval.commands.candidates.model_calls import Definition
from agenteval.commands.candidates.python_flow import Flow
from agenteval.commands.candidates.routes import PostRoute

_FIELD_READ = re.compile(r"(?:json|data|body|payload|json\([^()]*\)|or \{\})\)?(\[|\.get\()'(\w+)'")


def servers(flow: Flow) -> Iterator[Candidate]:
    code = flow.code
    models = {node.name: node for path in code.python for node in code.body(path) if isinstance(node, ast.ClassDef)}
    for app in code.python:
        serve = _serve_command(code, app)
        if not serve or not code.uses_a_model(app):
            continue
        for path in code.reached_from(app):
            for function, owner, url_path in _post_routes(code.body(path)):
                request = {
                    "request",
                    *(one.arg for one, default in parameters(function) if callee(default) != "Depends"),
                }
                if not flow.reaches_a_model({Definition(path, function): request}):
                    continue
                reads, query = _reads(function, models)
                route = PostRoute(_prefix(code, app, path, owner) + url_path + query, reads, _returns(function, models))
                advice, score = ("", 5.25) if query else (route.advice, route.score)
                uses = frozenset() if advice else names_in(function)
                yield Candidate(score, app, route.entry(serve), f"{advice} {route.answer_advice}".strip(), uses=uses)


def _serve_command(code: Code, path: str) -> str | None:
    """The command that serves the app which this file creates, at import or in a function. None if it has no app."""
    found = re.search(r"\b(FastAPI|Flask)\(", code.text(path))
    if not found:
        return None
    framework = found[1]
    body = code.body(path)
    factories = [node.name for node in body if isinstance(node, FunctionNode) and f"{framework}(" in ast.unparse(node)]
    apps = [name for name, value in assignments(body) if callee(value) in (framework, *factories)]
    if not apps and not factories:
        return None
    name = (apps or factories)[0]
    root, module = code.module(path)
    home = code.home(path)
    folder = posixpath.relpath(root or ".", home or ".")
    if framework == "Flask":
        app = module if folder == "." else posixpath.relpath(path, home or ".")
        return in_folder(home, f"python -m flask --app {app}:{name} run --port ${{PORT}}")
    options = ("" if apps else " --factory") + ("" if folder == "." else f" --app-dir {folder}")
    return in_folder(home, f"python -m uvicorn {module}:{name}{options} --port ${{PORT}}")


def _calls(body: list[ast.stmt], *names: str) -> Iterator[ast.Call]:
    return (node for node in walk(body) if isinstance(node, ast.Call) and callee(node) in names)


def _post_routes(body: list[ast.stmt]) -> Iterator[tuple[FunctionNode, str, str]]:
    """Each function, the app or router that it belongs to, and its path there."""
    for function in walk(body):
        if not isinstance(function, FunctionNode):
            continue
        for call in function.decorator_list:
            if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
                continue
            paths = string_arguments(call)
            posts = callee(call) == "post" or (callee(call).endswith("route") and "POST" in ast.unparse(call))
            if posts and paths and re.fullmatch(r"(/\S*)?", paths[0]):
                yield function, ast.unparse(call.func.value), paths[0]


def _prefix(code: Code, app: str, path: str, owner: str) -> str:
    """The URL prefix of a router or blueprint.

    FastAPI puts the prefix that a router is included with before the router's own. In Flask, it replaces the
    blueprint's.
    """
    router = dict(assignments(code.body(path))).get(owner)
    if not isinstance(router, ast.Call) or callee(router) not in ("APIRouter", "Blueprint"):
        return ""
    own = "".join([*string_arguments(router, "prefix"), *string_arguments(router, "url_prefix")])
    stem = posixpath.basename(path.removesuffix(".py").removesuffix("/__init__"))
    aliases = re.findall(rf"{stem} import .*\b{re.escape(owner)} as (\w+)", code.text(app))
    for call in _calls(code.body(app), "include_router", "register_blueprint"):
        if call.args and ast.unparse(call.args[0]) in (aliases or [owner, f"{stem}.{owner}"]):
            return "".join(string_arguments(call, "url_prefix")) or "".join(string_arguments(call, "prefix")) + own
    return own


def _fields(model: ast.ClassDef, models: dict[str, ast.ClassDef]) -> dict[str, bool]:
    """Each field of a Pydantic model, inherited ones too, and whether it is required."""
    others = {name: other for name, other in models.items() if other is not model}
    fields: dict[str, bool] = {}
    for base in map(ast.unparse, model.bases):
        if base in others:
            fields |= _fields(others[base], others)
    for node in model.body:
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            given = ast.unparse(node.value) if node.value else ""
            fields[node.target.id] = not given or bool(re.match(r"Field\((\.\.\.|\)|(?!.*default)\w+=)", given))
    return fields


def _reads(function: FunctionNode, models: dict[str, ast.ClassDef]) -> tuple[dict[str, bool], str]:
    """The fields that a handler reads from the body, and the query string if it takes the message there instead."""
    for parameter, default in parameters(function):
        hint = ast.unparse(parameter.annotation) if parameter.annotation else ""
        if hint in models and callee(default) != "Depends":
            return _fields(models[hint], models), ""
        if hint == "str" and default is None and MESSAGE_NAME.fullmatch(parameter.arg):
            return {}, f"?{parameter.arg}={{{{ message }}}}"
    return {name: how == "[" for how, name in _FIELD_READ.findall(ast.unparse(function))}, ""


def _returns(function: FunctionNode, models: dict[str, ast.ClassDef]) -> Any:
    """The shape of the JSON that a handler returns on success, with "text" for each value. None if unknown."""

    def shape(value: ast.expr | None) -> Any:
        if isinstance(value, ast.Dict):
            pairs = zip(value.keys, value.values, strict=True)
            return {str(key.value): shape(one) for key, one in pairs if isinstance(key, ast.Constant)}
        if isinstance(value, ast.List) and value.elts:
            return [shape(value.elts[-1])]
        if isinstance(value, ast.Call) and callee(value) in ("jsonify", "JSONResponse", "dict", *models):
            if value.args:
                return shape(value.args[0])
            named = {one.arg: shape(one.value) for one in value.keywords if one.arg}
            return named.get("content") if "JSON" in callee(value) else named
        return "text"

    returned = (shape(node.value) for node in ast.walk(function) if isinstance(node, ast.Return))
    declared = re.findall(r"(?:response_model=|-> )(\w+)", ast.unparse(function))
    typed = (dict.fromkeys(_fields(models[name], models), "text") for name in declared if name in models)
    return next((one for one in (*returned, *typed) if isinstance(one, dict) and "error" not in one), None)
