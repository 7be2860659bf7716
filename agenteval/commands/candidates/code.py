"""A repository's source as the finders read it, the candidates that they return, and helpers for syntax trees."""

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import yaml

from agenteval.core.jsondata import decode_object
from agenteval.suite.library.sources import Sources
from agenteval.versions.installers import Language, manifest_folder
from agenteval.versions.repo.tree import Tree
from agenteval.worker.modules import module_of

MESSAGE_NAME = re.compile(
    r"(?i)(user_?)?(message|msg|question|query|prompt|input|text|task|request|content|instruction|q)(_?text)?"
)
ANSWERING_NAME = re.compile(
    r"(^|_)(answer|run|chat|ask|respond|reply|handle|agent|invoke)(_|$|[A-Z])|Agent|Assistant|Bot|Answer|Reply|Chat"
)
# The arguments of a model call that the model does not read.
SETTING_NAME = re.compile(r"model(_?(name|id))?|temperature|max_?\w*tokens|seed|stream|api_?key|base_?url|headers")
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef
PYTHON_SDK = re.compile(
    r"(openai|anthropic|litellm|agents|pydantic_ai|lang(chain|graph)\w*|llama_index|crewai|autogen\w*|smolagents|dspy"
    r"|instructor|haystack|semantic_kernel|agno|deepagents|google\.(adk|genai|generativeai)|ollama|groq|mistralai"
    r"|cohere|together)\b"
)
_SDK_IN_TEXT = re.compile(
    rf"""^\s*(from|import) {PYTHON_SDK.pattern}|(OPENAI|ANTHROPIC)_(BASE_URL|API_KEY)"""
    r"""|^\s*from google import (genai|adk)|bedrock-runtime|/chat/completions"""
    r"""|(from|require\(|import\()\s*["'](openai|ai|langchain|@(anthropic-ai|openai|langchain|ai-sdk|mastra)/.+?)["']""",
    re.MULTILINE,
)
_IGNORED_PATH = re.compile(
    r"(^|/)(\.|(tests?|__tests__|tasks|docs?|dist|build|vendor|node_modules|site-packages)/|test_|conftest)"
    r"|[._](test|spec)\."
)
_NODE_IMPORT = re.compile(r"""(?:from|require\(|import\(?)\s*["'](\.\.?/[^"']+|[@~]/[^"']+)["']""")


@dataclass(frozen=True)
class Candidate:
    """Something that may be the project's agent, with the config that would run it."""

    score: float  # at 3 or more, it is worth trying
    path: str
    entry: dict[str, Any]  # the keys under `agent`
    advice: str = ""  # what the user may have to do before it works
    name: str = ""  # of its function or object
    # The names that its code uses; a candidate that is named here is only a part of this one.
    uses: frozenset[str] = frozenset()
    env_file: str | None = None
    needs_setup: bool = False  # it cannot run on the working tree's packages
    heavy: bool = False  # running ten at once would overload a laptop
    starter_files: dict[str, str] = field(default_factory=dict)  # a first task, by path, if it cannot run without one

    @property
    def language(self) -> Language:
        return _language_of(self.path)

    @property
    def is_code(self) -> bool:
        """False for a prompt or a coding agent's instructions."""
        return not self.path.lower().endswith((".md", ".txt"))

    @property
    def lines(self) -> list[str]:
        return [yaml_line(key, value) for key, value in self.entry.items()]


def _language_of(path: str) -> Language:
    return "node" if path.endswith(("js", "ts", "sx")) else "python"


def yaml_line(key: str, value: Any) -> str:
    """The key and its value as one line of YAML."""
    if isinstance(value, str):
        return yaml.safe_dump({key: value}, width=10_000, allow_unicode=True).strip()
    inline = yaml.safe_dump(value, default_flow_style=True, width=10_000, sort_keys=False, allow_unicode=True)
    return f"{key}: {inline.strip()}"


class Code:
    """The repository's source files, without tests, docs, skills and vendored code. Each is parsed once."""

    def __init__(self, files: Tree) -> None:
        self.files = files
        self._sources = Sources(files)
        self.skills = [path for path in files.paths if posixpath.basename(path) == "SKILL.md"]
        of_skills = tuple(f"{posixpath.dirname(path) or 'scripts'}/" for path in self.skills)
        self.paths = [
            path
            for path in files.paths
            if re.fullmatch(r"[\w./()\[\]@-]+", path)
            and not _IGNORED_PATH.search(path)
            and files.is_file(path)
            and not path.startswith(of_skills)
        ]
        self.python = [path for path in self.paths if re.fullmatch(r"[\w./-]+\.py", path)]
        self.node = [path for path in self.paths if re.search(r"(?<!\.d)\.[cm]?[jt]sx?$", path)]
        self._sources.load(self.python + self.node)
        self.text = cache(self._text)
        self.body = cache(self._body)
        self.top_level_names = cache(lambda path: {name for name, _ in assignments(self.body(path))})
        self.uses_a_model = cache(self._uses_a_model)
        self._imports = cache(self._find_imports)
        self._has_sdk = cache(lambda path: bool(_SDK_IN_TEXT.search(self.text(path))))

    def _text(self, path: str) -> str:
        return self._sources.read(path).decode("utf-8-sig", errors="replace")

    def _body(self, path: str) -> list[ast.stmt]:
        try:
            return self._sources.syntax(path).body
        except (SyntaxError, ValueError, RecursionError):
            return []

    def named(self, name: str) -> Iterator[str]:
        return (path for path in self.paths if posixpath.basename(path) == name)

    def json(self, path: str) -> dict[str, Any]:
        return (decode_object(self._sources.read(path)) if path in self.files.paths else None) or {}

    def home(self, path: str) -> str:
        """The nearest folder with a manifest of the file's language. "" is the project's own."""
        return manifest_folder(self.files.paths, _language_of(path), path)

    def module(self, path: str) -> tuple[str, str]:
        """The folder from which a Python file is imported, and its name there."""
        return module_of(path, self.text(path), self.files.paths.__contains__)

    def python_entry(self, path: str, name: str) -> dict[str, Any]:
        """The `python:` entry for `name` in this file: by module if the project's root can import it, else by path."""
        parts = path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__").split("/")
        in_package = f"{posixpath.dirname(path)}/__init__.py" in self.files.paths
        loose = len(parts) > 1 and not path.startswith("src/") and not in_package
        by_path = loose or self.home(path) or not all(map(str.isidentifier, parts))
        return {"python": f"{path if by_path else '.'.join(parts)}:{name}"}

    def reached_from(self, path: str) -> list[str]:
        """The file, and every file of the repository that it imports, directly or not."""
        found = [path]
        for one in found:
            found += self._imports(one) - set(found)
        return found

    def _uses_a_model(self, path: str) -> bool:
        """Whether the file, or one that it imports, uses a model's SDK."""
        return any(map(self._has_sdk, self.reached_from(path)))

    def any_uses_a_model(self, paths: Iterable[str]) -> bool:
        """Whether any of these files itself uses a model's SDK."""
        return any(map(self._has_sdk, paths))

    @cached_property
    def _by_stem(self) -> dict[str, str]:
        return {_stem(path): path for path in (*self.node, *self.python)}

    def _find_imports(self, path: str) -> set[str]:
        folder, home = posixpath.dirname(path), self.home(path)
        roots = [home, posixpath.join(home, "src")]
        stems = []
        if not path.endswith(".py"):
            for name in _NODE_IMPORT.findall(self.text(path)):
                starts, rest = ([folder], name) if name[0] == "." else (roots, name[2:])
                stems += [posixpath.join(start, _stem(rest)) for start in starts]
        for node in walk(self.body(path)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level = getattr(node, "level", 0)
                module = getattr(node, "module", None) or ""
                starts = [posixpath.join(folder, "../" * (level - 1))] if level else [*roots, self.module(path)[0]]
                names = [module, *(f"{module}.{alias.name}".lstrip(".") for alias in node.names)]
                for start in starts:
                    stems += [posixpath.join(start, name.replace(".", "/")) for name in names if name]
        return {self._by_stem[stem] for stem in map(posixpath.normpath, stems) if stem in self._by_stem}


def _stem(path: str) -> str:
    return re.sub(r"(/(__init__|index))?\.(py|[cm]?[jt]sx?)$", "", path)


def walk(body: list[ast.stmt]) -> Iterator[ast.AST]:
    """Every node of these statements, at any depth."""
    for statement in body:
        yield from ast.walk(statement)


def run_at_import(body: list[ast.stmt]) -> list[ast.stmt]:
    """The statements, with those inside `if`, `try` and `with` in their place. A `__main__` block is left out."""
    found = []
    for node in body:
        if isinstance(node, ast.If):
            found += run_at_import(node.orelse if "__main__" in ast.unparse(node.test) else node.body + node.orelse)
        elif isinstance(node, ast.Try | ast.With):
            found += run_at_import(node.body)
        else:
            found.append(node)
    return found


def last_name(node: ast.AST | None) -> str:
    """`client` for both `client` and `self.client`. Empty for anything but a name or an attribute."""
    return getattr(node, "attr", None) or getattr(node, "id", "")


def names_in(node: ast.AST) -> frozenset[str]:
    return frozenset(name.id for name in ast.walk(node) if isinstance(name, ast.Name))


def assignments(body: list[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    for node in body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name):
                yield target.id, node.value


def callee(node: ast.AST | None) -> str:
    """The last name of what is called: `Agent` for `agents.Agent[Context](…)`. Empty for anything but a call."""
    called = node.func if isinstance(node, ast.Call) else None
    called = called.value if isinstance(called, ast.Subscript) else called
    return last_name(called)


def string_arguments(call: ast.Call, keyword: str | None = None) -> list[str]:
    """The string literals among a call's positional arguments or, with `keyword`, in that argument."""
    given = [one.value for one in call.keywords if one.arg == keyword] if keyword else call.args
    return [one.value for one in given if isinstance(one, ast.Constant) and isinstance(one.value, str)]


def parameters(function: FunctionNode) -> list[tuple[ast.arg, ast.expr | None]]:
    """Each parameter of the function, with its default or None."""
    arguments = function.args
    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
    return list(zip([*positional, *arguments.kwonlyargs], defaults, strict=True))


def in_folder(folder: str, command: str) -> str:
    return f"cd {folder} && {command}" if folder else command
