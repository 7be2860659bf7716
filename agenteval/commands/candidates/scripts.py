"""Programs that take the message as an argument or on stdin: those that a manifest names, and loose ones."""

import ast
import posixpath
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress

from agenteval.commands.candidates.code import MESSAGE_NAME, Candidate, Code, Function, callee, parameters, texts_given

_MESSAGE = "${MESSAGE}"
_SKIPS_QUESTIONS = re.compile(r"--(yolo|yes|no-confirm|non-interactive|headless|auto-approve|exit-immediately)")
_STDIN = re.compile(r"process\.stdin\b(?!\s*,)|readFileSync\(\s*(0|./dev/stdin)|json\.loads?\((sys\.)?stdin")


def python_scripts(code: Code) -> Iterator[Candidate]:
    declared = dict(reversed(list(_declared_scripts(code))))
    for path in code.python if code.any_uses_a_model(code.python) else ():
        is_main = bool(re.search(r"__name__ == .__main__.", code.text(path))) or path.endswith("/__main__.py")
        if not is_main and path not in declared:
            continue
        arguments, flags = _python_arguments(code, path)
        if arguments is None:
            continue
        root, module = code.module(path)
        if not is_main:
            program = [declared[path]]
        elif "." in module and root in ("", "src"):
            program = ["python", "-m", module.removesuffix(".__main__")]
        else:
            program = ["python", path]
        score = (5.5 if path in declared else 3.5) if path in declared or code.uses_a_model(path) else 0
        # These let it act without asking, which is for the user to allow.
        advice = f"It must not wait for a person. If it is safe to, add {' and '.join(flags)}." if flags else ""
        yield Candidate(score, path, {"command": [*program, *arguments]}, advice)


def _declared_scripts(code: Code) -> Iterator[tuple[str, str]]:
    """Each script's file and name."""
    for manifest in code.named("pyproject.toml"):
        with suppress(tomllib.TOMLDecodeError, AttributeError, TypeError):
            data = tomllib.loads(code.text(manifest))
            poetry = data.get("tool", {}).get("poetry", {})
            for name, target in (data.get("project", {}).get("scripts", {}) | poetry.get("scripts", {})).items():
                stem = str(target).partition(":")[0].replace(".", "/")
                files = (f"{root}{stem}{end}" for root in ("", "src/") for end in (".py", "/__init__.py"))
                yield from ((posixpath.join(posixpath.dirname(manifest), file), name) for file in files)


def _python_arguments(code: Code, path: str) -> tuple[list[str] | None, list[str]]:
    """Those that hand it the message, or None; and its flags for running unattended."""
    options = list(_options(code.body(path), typer="typer" in code.text(path)))
    flags = [name for name in options if _SKIPS_QUESTIONS.fullmatch(name)]
    for name in options:
        if MESSAGE_NAME.fullmatch(name.lstrip("-").replace("-", "_")):
            return ([name, _MESSAGE] if name.startswith("-") else [_MESSAGE]), flags
    if _STDIN.search(code.text(path)):
        return [], flags
    return ([_MESSAGE] if not options and "argv[1" in code.text(path) else None), flags


def _options(body: list[ast.stmt], *, typer: bool) -> Iterator[str]:
    """As argparse, click or Typer declares them: `--name` for an option, `name` for an argument."""
    for node in (node for statement in body for node in ast.walk(statement)):
        if isinstance(node, ast.Call) and callee(node) in ("add_argument", "argument", "option"):
            yield from sorted(texts_given(node), key=len)[-1:]
        elif typer and isinstance(node, Function) and re.search("command|callback|main", _heading(node)):
            for parameter, default in parameters(node):
                parts = (part for one in (default, parameter.annotation) if one for part in ast.walk(one))
                made = next((p for p in parts if isinstance(p, ast.Call) and callee(p) in ("Option", "Argument")), None)
                given = [text for text in texts_given(made) if text.startswith("--")] if made else []
                is_option = callee(made) == "Option" if made else default is not None
                yield next(iter(given), f"--{parameter.arg.replace('_', '-')}") if is_option else parameter.arg


def _heading(function: Function) -> str:
    return " ".join([function.name, *map(ast.unparse, function.decorator_list)])


def node_command(path: str) -> list[str]:
    return ["npx", "--no", "tsx", path] if path.endswith(("ts", "sx")) else ["node", path]


def node_scripts(code: Code) -> Iterator[Candidate]:
    started = {path for manifest in code.named("package.json") for path in _started_by(code, manifest)}
    elsewhere = code.any_uses_a_model(code.node)
    for path in code.node:
        text, near = code.text(path), 3 if code.uses_a_model(path) else 2 * elsewhere
        if _STDIN.search(text) and not re.search(r"\.question\(", text):
            yield Candidate(near + 3, path, {"command": node_command(path)})
        elif re.search(r"process\.argv(\[2\]|\.slice\(2\))", text) and ".listen(" not in text:
            yield Candidate(near + (2.5 if path in started else 1), path, {"command": [*node_command(path), _MESSAGE]})
        elif code.any_uses_a_model([path]) and not re.search(r"^export |\bexports\b|\.listen\(", text, re.MULTILINE):
            advice = "Have it read the message from process.argv[2], and print the answer."
            yield Candidate(3, path, {"command": [*node_command(path), _MESSAGE]}, advice)


def _started_by(code: Code, manifest: str) -> Iterator[str]:
    """The source of what `bin` and `scripts` name, which may be a file that is built."""
    package = code.json(manifest)
    for file in re.findall(r"[\w./-]+(?=\.[cm]?[jt]s\b)", str([package.get("bin"), package.get("scripts")])):
        stem = posixpath.normpath(posixpath.join(posixpath.dirname(manifest), file))
        stems = (stem, re.sub(r"\b(dist|build|lib)/", "src/", stem))
        yield from (path for path in code.node if path.rpartition(".")[0] in stems)
