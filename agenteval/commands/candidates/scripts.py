"""Finds programs that take the message as an argument or on stdin, whether or not a manifest declares them."""

import ast
import posixpath
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress

from agenteval.commands.candidates.code import (
    MESSAGE_NAME,
    Candidate,
    Code,
    FunctionNode,
    callee,
    parameters,
    string_arguments,
    walk,
)
from agenteval.commands.candidates.model_calls import Definition
from agenteval.commands.candidates.node_flow import reaches_a_model
from agenteval.commands.candidates.python_flow import ARGUMENT, STDIN, Flow

_MESSAGE = "${MESSAGE}"
_SKIPS_QUESTIONS = re.compile(r"--(yolo|yes|no-confirm|non-interactive|headless|auto-approve|exit-immediately)")
_STDIN = re.compile(r"process\.stdin\b(?!\s*,)|readFileSync\(\s*(0|./dev/stdin)|json\.loads?\((sys\.)?stdin")
_ARGV = re.compile(r"process\.argv(\[2\]|\.slice\(2\))")
_READS_STDIN_AS_A_FILE = re.compile(r"readFileSync\(\s*(0|./dev/stdin.)")


def python_scripts(flow: Flow) -> Iterator[Candidate]:
    code = flow.code
    declared: dict[str, tuple[str, str]] = {}
    for path, name, function in _declared_scripts(code):
        declared.setdefault(path, (name, function))
    for path in filter(code.uses_a_model, code.python):
        is_main = bool(re.search(r"__name__ == .__main__.", code.text(path))) or path.endswith("/__main__.py")
        if path not in declared:  # a small script often has no `__main__` block
            is_main = is_main or bool(re.search(r"\bargv\b|parse_args|\bstdin\b", code.text(path)))
        if not is_main and path not in declared:
            continue
        options = list(_options(code.body(path), typer="typer" in code.text(path)))
        arguments = _python_arguments(flow, path, options, "" if is_main else declared[path][1])
        if arguments is None:
            continue
        root, module = code.module(path)
        if not is_main:
            program = [declared[path][0]]
        elif "." in module and root in ("", "src"):
            program = ["python", "-m", module.removesuffix(".__main__")]
        else:
            program = ["python", path]
        score = 5.5 if path in declared else 3.5
        flags = [name for name in options if _SKIPS_QUESTIONS.fullmatch(name)]
        # These flags let the program act without asking, so they are suggested and never added.
        advice = f"It must not wait for a person. If it is safe to, add {' and '.join(flags)}." if flags else ""
        yield Candidate(score, path, {"command": [*program, *arguments]}, advice)


def _declared_scripts(code: Code) -> Iterator[tuple[str, str, str]]:
    """For each script that a pyproject.toml declares, every file that it could be in, its name and its function."""
    for manifest in code.named("pyproject.toml"):
        with suppress(tomllib.TOMLDecodeError, AttributeError, TypeError):
            data = tomllib.loads(code.text(manifest))
            poetry = data.get("tool", {}).get("poetry", {})
            for name, target in (data.get("project", {}).get("scripts", {}) | poetry.get("scripts", {})).items():
                stem = str(target).partition(":")[0].replace(".", "/")
                for file in (f"{stem}.py", f"{stem}/__init__.py", f"src/{stem}.py", f"src/{stem}/__init__.py"):
                    yield posixpath.join(posixpath.dirname(manifest), file), name, str(target).partition(":")[2]


def _python_arguments(flow: Flow, path: str, options: list[str], entry: str) -> list[str] | None:
    """The arguments with which a script sends the message to a model: none for stdin, and None if there is no way.

    `entry` names the function that a manifest starts it with, if any.
    """
    functions = [node for node in flow.code.body(path) if isinstance(node, FunctionNode)]
    starts: dict[Definition, set[str]] = {Definition(path, node): set() for node in functions if node.name == entry}
    starts[flow.top_level(path)] = set()
    commands = [node for node in functions if re.search("command|callback|main", _name_and_decorators(node))]
    for option in options:
        name = option.lstrip("-").replace("-", "_")
        # click and Typer pass it as a parameter, and argparse as an attribute.
        given = {
            Definition(path, node): {name} for node in commands if name in (one.arg for one, _ in parameters(node))
        }
        if MESSAGE_NAME.fullmatch(name) and flow.reaches_a_model(starts | given, [f".{name}"]):
            return [option, _MESSAGE] if option.startswith("-") else [_MESSAGE]
    if _STDIN.search(flow.code.text(path)) and flow.reaches_a_model(starts, [STDIN]):
        return []
    return [_MESSAGE] if not options and flow.reaches_a_model(starts, [ARGUMENT]) else None


def _options(body: list[ast.stmt], *, typer: bool) -> Iterator[str]:
    """What a script declares with argparse, click or Typer: `--name` for an option, and `name` for an argument."""
    for node in walk(body):
        if isinstance(node, ast.Call) and callee(node) in ("add_argument", "argument", "option"):
            yield from sorted(string_arguments(node), key=len)[-1:]  # the longest of its names
        elif (
            typer and isinstance(node, FunctionNode) and re.search("command|callback|main", _name_and_decorators(node))
        ):
            for parameter, default in parameters(node):
                yield _typer_name(parameter, default)


def _typer_name(parameter: ast.arg, default: ast.expr | None) -> str:
    """The name that Typer gives a function's parameter on the command line."""
    nodes: list[ast.AST] = []
    for expression in (default, parameter.annotation):
        if expression:
            nodes += ast.walk(expression)
    calls = (node for node in nodes if isinstance(node, ast.Call) and callee(node) in ("Option", "Argument"))
    declaration = next(calls, None)
    is_option = callee(declaration) == "Option" if declaration else default is not None
    if not is_option:
        return parameter.arg
    names = string_arguments(declaration) if declaration else []
    return next((name for name in names if name.startswith("--")), f"--{parameter.arg.replace('_', '-')}")


def _name_and_decorators(function: FunctionNode) -> str:
    return " ".join([function.name, *map(ast.unparse, function.decorator_list)])


def node_command(path: str) -> list[str]:
    return ["npx", "--no", "tsx", path] if path.endswith(("ts", "sx")) else ["node", path]


def node_scripts(code: Code) -> Iterator[Candidate]:
    started = {path for manifest in code.named("package.json") for path in _started_by(code, manifest)}
    for path in filter(code.uses_a_model, code.node):
        text = code.text(path)
        if _STDIN.search(text) and not re.search(r"\.question\(", text):
            if reaches_a_model(code, path, _READS_STDIN_AS_A_FILE.sub("read(stdin", text), ["stdin"]):
                yield Candidate(6, path, {"command": node_command(path)})
        elif _ARGV.search(text) and ".listen(" not in text and reaches_a_model(code, path, text, ["argv"]):
            yield Candidate(5.5 if path in started else 4, path, {"command": [*node_command(path), _MESSAGE]})


def _started_by(code: Code, manifest: str) -> Iterator[str]:
    """The source files behind a package.json's `bin` and `scripts`, which may name built files instead."""
    package = code.json(manifest)
    for file in re.findall(r"[\w./-]+(?=\.[cm]?[jt]s\b)", str([package.get("bin"), package.get("scripts")])):
        stem = posixpath.normpath(posixpath.join(posixpath.dirname(manifest), file))
        stems = (stem, re.sub(r"\b(dist|build|lib)/", "src/", stem))
        yield from (path for path in code.node if path.rpartition(".")[0] in stems)
