"""What in a repository looks like an agent, found without running anything."""

import ast
import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from agenteval.library.sources import Files, Sources
from agenteval.repo.tree import Tree

_SDK = re.compile(
    r"openai|anthropic|litellm|agents$|pydantic_ai|lang(chain|graph)|llama_index|crewai|autogen|smolagents|dspy"
    r"|instructor|haystack|semantic_kernel|agno"
)
_NODE_SDK = re.compile(r"""["'](openai|ai|langchain|@(anthropic-ai|openai|langchain|ai-sdk|mastra)/[^"']+)["']""")
_ELSEWHERE = re.compile(
    r"(^|/)(\.|(tests?|tasks|docs?|dist|build|vendor|node_modules)/|test_|conftest)|[._](test|spec)\."
)
_MESSAGE = re.compile(r"(user_?)?(message|msg|question|query|prompt|input|text|task|request)(_text)?")
_ANSWERS = re.compile(r"(^|_)(answer|run|chat|ask|respond|reply|handle|agent|invoke)(_|$)|Agent|Assistant|Bot")
_TOOL_OR_ROUTE = re.compile(r"tool|\.(get|post|put|route|command)\b")
_POST_ROUTE = re.compile(r"""\.(?:post\(\s*|route\((?=.*POST))["'`](/[\w/-]*)["'`]""")
_SUPPLIED = {"context", "history", "tools", "trial_id"}
_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class Candidate:
    score: float  # at 3 or more, it is worth trying
    path: str
    lines: tuple[str, ...]  # under `agent:`

    @property
    def is_node(self) -> bool:
        return self.path.endswith(("js", "ts"))


def find_candidates(files: Tree) -> list[Candidate]:
    """The likeliest first."""
    sources = Sources(files)
    not_files = {*files.links, *files.submodules}
    paths = [p for p in files.paths if re.fullmatch(r"[\w./-]+", p) and not _ELSEWHERE.search(p) and p not in not_files]
    python = [path for path in paths if path.endswith(".py")]
    node = [path for path in paths if re.search(r"(?<!\.d)\.[cm]?[jt]s$", path)]
    sources.load(python + node)
    found = [*_in_python(sources, python), *_in_node(sources, node), *_prompts(paths)]

    def rank(candidate: Candidate) -> tuple[float, str]:
        score = candidate.score - candidate.path.count("/") / 10
        if re.search(r"agent|bot|assistant|main", posixpath.basename(candidate.path)):
            score += 1
        if re.search(r"(^|/)(examples?|scripts?)/", candidate.path):
            score -= 2
        return -score, candidate.path

    return sorted((candidate for candidate in found if candidate.score >= 3), key=rank)


def _in_python(sources: Sources, paths: list[str]) -> Iterator[Candidate]:
    @cache
    def near_sdk(path: str) -> bool:
        return any(map(_SDK.match, sources.packages_imported(path)))

    for path in paths:
        try:
            body = sources.syntax(path).body
        except (SyntaxError, ValueError, RecursionError):
            continue
        module = _module_name(path, sources.files)
        entries = [(node, fit) for node in body if isinstance(node, _Function | ast.ClassDef) and (fit := _fit(node))]
        used = {name.id for node, _ in entries for name in ast.walk(node) if isinstance(name, ast.Name)}
        for node, fit in entries:
            score = fit + 3.0 if near_sdk(path) else fit
            if node.name in used:  # another of them calls it, so it is only a helper
                score -= 1.5
            yield Candidate(score, path, (f"python: {module or path}:{node.name}",))
        text = sources.read(path).decode(errors="replace")
        app, route = re.search(r"^(\w+) = (FastAPI|Flask)\(", text, re.MULTILINE), _POST_ROUTE.search(text)
        if module and app and route and near_sdk(path):
            server = f"uvicorn {module}:{app[1]}" if app[2] == "FastAPI" else f"flask --app {module}:{app[1]} run"
            yield Candidate(4.5, path, _served(route[1], f"python -m {server} --port ${{PORT}}"))


def _module_name(path: str, files: Files) -> str | None:
    """None for a script that only its path can name."""
    parts = path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__").split("/")
    in_package = f"{posixpath.dirname(path)}/__init__.py" in files.paths
    loose = len(parts) > 1 and not path.startswith("src/") and not in_package
    return None if loose or not all(map(str.isidentifier, parts)) else ".".join(parts)


def _required(function: _Function) -> list[str]:
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    keywords = [name for name, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not default]
    names = [argument.arg for argument in (*positional[: len(positional) - len(arguments.defaults)], *keywords)]
    return [name for name in names if name not in ("self", *_SUPPLIED)]


def _fit(node: _Function | ast.ClassDef) -> int:
    """0 where agenteval could not call it with a message."""
    function = node
    if isinstance(function, ast.ClassDef):
        methods = {method.name: method for method in function.body if isinstance(method, _Function)}
        if "run" not in methods or ("__init__" in methods and _required(methods["__init__"])):
            return 0
        function = methods["run"]
    decorators = " ".join(map(ast.unparse, function.decorator_list))
    required = _required(function)
    if node.name.startswith("_") or len(required) != 1 or _TOOL_OR_ROUTE.search(decorators) or "abstract" in decorators:
        return 0
    fit = 1 if _MESSAGE.fullmatch(required[0]) else 0
    return fit + 2 if _ANSWERS.search(node.name) else fit


def _in_node(sources: Sources, paths: list[str]) -> Iterator[Candidate]:
    texts = {path: sources.read(path).decode(errors="replace") for path in paths}
    without_own_sdk = 2 if any(map(_NODE_SDK.search, texts.values())) else 0
    for path, text in texts.items():
        score = 3 if _NODE_SDK.search(text) else without_own_sdk
        command = ["npx", "--no", "tsx", path] if path.endswith("ts") else ["node", path]
        if re.search(r"process\.stdin|readFileSync\(\s*(0|.\/dev\/stdin)", text):
            yield Candidate(score + 3, path, (f"command: {json.dumps(command)}",))
        elif ".listen(" in text and "env.PORT" in text:
            route = _POST_ROUTE.search(text)
            yield Candidate(score + 1.5, path, _served(route[1] if route else "/", json.dumps(command)))
        else:
            yield Candidate(score, path, (f"command: {json.dumps(command)}   # have it read JSON on stdin",))


def _served(route: str, command: str) -> tuple[str, ...]:
    return f"url: http://127.0.0.1:${{PORT}}{route}   # gets a POST of JSON with `message`", f"serve: {command}"


def _prompts(paths: list[str]) -> Iterator[Candidate]:
    for path in paths:
        if re.search(r"(prompt|(^|/)system|(^|/)instructions).*\.(md|txt)$", path, re.IGNORECASE):
            line = f"builtin: {{prompt: {json.dumps(path)}}}   # needs a `model` under `models`"
            yield Candidate(3.5 if "system" in path.lower() else 3, path, (line,))
