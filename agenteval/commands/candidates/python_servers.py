"""The POST routes of FastAPI and Flask apps."""

import ast
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from agenteval.commands.candidates.code import (
    MESSAGE_NAME,
    Candidate,
    Code,
    Function,
    assignments,
    callee,
    in_folder,
    names_in,
    parameters,
    texts_given,
)
from agenteval.commands.candidates.routes import Route

_FIELD_READ = re.compile(r"(?:json|data|body|payload|json\([^()]*\)|or \{\})\)?(\[|\.get\()'(\w+)'")


def servers(code: Code) -> Iterator[Candidate]:
    models = {node.name: node for path in code.python for node in code.body(path) if isinstance(node, ast.ClassDef)}
    for app in code.python:
        if not (serve := _serve(code, app)) or not code.uses_a_model(app):
            continue
        for path in code.reached_from(app):
            for function, owner, at in _post_routes(code.body(path)):
                reads, query = _reads(function, models)
                route = Route(_prefix(code, app, path, owner) + at + query, reads, _returns(function, models))
                advice, score = ("", 5.25) if query else (route.advice, route.score)
                yield Candidate(
                    score, app, route.entry(serve), advice, uses=frozenset() if advice else names_in(function)
                )


def _serve(code: Code, path: str) -> str | None:
    """The command for the app that this file makes, at import or in a function."""
    if not (kind := re.search(r"\b(FastAPI|Flask)\(", code.text(path))):
        return None
    body = code.body(path)
    factories = [node.name for node in body if isinstance(node, Function) and kind[0] in ast.unparse(node)]
    made = [name for name, value in assignments(body) if callee(value) in (kind[1], *factories)]
    if not made and not factories:
        return None
    (root, module), home = code.module(path), code.home(path)
    folder = posixpath.relpath(root or ".", home or ".")
    if kind[1] == "Flask":
        app = module if folder == "." else posixpath.relpath(path, home or ".")
        return in_folder(home, f"python -m flask --app {app}:{[*made, *factories][0]} run --port ${{PORT}}")
    options = ("" if made else " --factory") + ("" if folder == "." else f" --app-dir {folder}")
    return in_folder(home, f"python -m uvicorn {module}:{[*made, *factories][0]}{options} --port ${{PORT}}")


def _calls(body: list[ast.stmt], *names: str) -> Iterator[ast.Call]:
    nodes = (node for statement in body for node in ast.walk(statement))
    return (node for node in nodes if isinstance(node, ast.Call) and callee(node) in names)


def _post_routes(body: list[ast.stmt]) -> Iterator[tuple[Function, str, str]]:
    """Each function, the app or router that it belongs to, and its path there."""
    for function in (node for statement in body for node in ast.walk(statement) if isinstance(node, Function)):
        for call in function.decorator_list:
            if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and (paths := texts_given(call)):
                posts = callee(call) == "post" or (callee(call).endswith("route") and "POST" in ast.unparse(call))
                if posts and re.fullmatch(r"(/\S*)?", paths[0]):
                    yield function, ast.unparse(call.func.value), paths[0]


def _prefix(code: Code, app: str, path: str, owner: str) -> str:
    """A router's own prefix, under the one that it is included with. Flask's replaces the blueprint's."""
    router = dict(assignments(code.body(path))).get(owner)
    if not isinstance(router, ast.Call) or callee(router) not in ("APIRouter", "Blueprint"):
        return ""
    own = "".join([*texts_given(router, "prefix"), *texts_given(router, "url_prefix")])
    stem = posixpath.basename(path.removesuffix(".py").removesuffix("/__init__"))
    aliases = re.findall(rf"{stem} import .*\b{re.escape(owner)} as (\w+)", code.text(app))
    for call in _calls(code.body(app), "include_router", "register_blueprint"):
        if call.args and ast.unparse(call.args[0]) in (aliases or [owner, f"{stem}.{owner}"]):
            return "".join(texts_given(call, "url_prefix")) or "".join(texts_given(call, "prefix")) + own
    return own


def _fields(model: ast.ClassDef, models: dict[str, ast.ClassDef]) -> dict[str, bool]:
    """Each, and whether it is required."""
    others = {name: other for name, other in models.items() if other is not model}
    bases = (others[name] for name in map(ast.unparse, model.bases) if name in others)
    fields = {name: required for base in bases for name, required in _fields(base, others).items()}
    for node in model.body:
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            given = ast.unparse(node.value) if node.value else ""
            fields[node.target.id] = not given or bool(re.match(r"Field\((\.\.\.|\)|(?!.*default)\w+=)", given))
    return fields


def _reads(function: Function, models: dict[str, ast.ClassDef]) -> tuple[dict[str, bool], str]:
    """The body's fields, or else the query that takes the message."""
    for parameter, default in parameters(function):
        hint = ast.unparse(parameter.annotation) if parameter.annotation else ""
        if hint in models and callee(default) != "Depends":
            return _fields(models[hint], models), ""
        if hint == "str" and default is None and MESSAGE_NAME.fullmatch(parameter.arg):
            return {}, f"?{parameter.arg}={{{{ message }}}}"
    return {name: how == "[" for how, name in _FIELD_READ.findall(ast.unparse(function))}, ""


def _returns(function: Function, models: dict[str, ast.ClassDef]) -> Any:
    def shape(value: ast.expr | None) -> Any:
        if isinstance(value, ast.Dict):
            pairs = zip(value.keys, value.values, strict=True)
            return {str(key.value): shape(one) for key, one in pairs if isinstance(key, ast.Constant)}
        if isinstance(value, ast.List) and value.elts:
            return [shape(value.elts[-1])]
        if isinstance(value, ast.Call) and callee(value) in ("jsonify", "JSONResponse", "dict", *models):
            named = {one.arg: shape(one.value) for one in value.keywords if one.arg}
            return shape(value.args[0]) if value.args else named.get("content") if "JSON" in callee(value) else named
        return "text"

    returned = (shape(node.value) for node in ast.walk(function) if isinstance(node, ast.Return))
    declared = re.findall(r"(?:response_model=|-> )(\w+)", ast.unparse(function))
    typed = (dict.fromkeys(_fields(models[name], models), "text") for name in declared if name in models)
    return next((one for one in (*returned, *typed) if isinstance(one, dict) and "error" not in one), None)
