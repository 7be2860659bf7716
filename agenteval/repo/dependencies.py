"""What a version's dependency files ask for, without the settings, comments and own version around it."""

import ast
import configparser
import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterator
from typing import Any

from agenteval.jsondata import digest
from agenteval.repo.tree import LeftOut, Tree

_PYTHON_FILE = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|(uv|poetry|pdm|pixi)\.lock|Pipfile.*|pylock.*|environment.*)$|\.(txt|in)$"
)
_NODE_FILE = re.compile(r"(^|/)(package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|(yarn|bun)\.lockb?)$")
_PYPROJECT_KEYS = (
    "project.dependencies project.optional-dependencies dependency-groups tool.uv.sources tool.uv.dev-dependencies "
    "tool.uv.override-dependencies tool.uv.constraint-dependencies tool.poetry.dependencies tool.poetry.group "
    "tool.poetry.dev-dependencies tool.pdm.dev-dependencies"
)
_PACKAGE_KEYS = (
    "dependencies devDependencies optionalDependencies peerDependencies overrides resolutions pnpm.overrides"
)
_SETUP_KEYS = ("install_requires", "extras_require")


def is_python_file(path: str) -> bool:
    return _PYTHON_FILE.search(path) is not None


def is_node_file(path: str) -> bool:
    return _NODE_FILE.search(path) is not None


def changed_dependencies(base: Tree, head: Tree, left_out: LeftOut) -> list[str]:
    """The files that ask for other packages in head than in base."""
    paths = sorted(base.dependency_files.keys() | head.dependency_files.keys())
    edited = [path for path in paths if path not in left_out and base.stamp(path) != head.stamp(path)]
    return [path for path in edited if _asked_for(base, path) != _asked_for(head, path)]


def _asked_for(tree: Tree, path: str) -> set[str]:
    if (content := tree.read_if_present(path)) is None:
        return set()
    try:
        return set(_READERS.get(posixpath.basename(path), _lines)(content.decode("utf-8-sig")))
    except (ValueError, SyntaxError, LookupError, TypeError, AttributeError, configparser.Error):
        return {content.hex()}  # unreadable, so any edit may matter


def _lines(text: str) -> Iterator[str]:
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        if words := "".join(re.sub(r"(^|\s)(#|//\s).*|--hash[= ]\S+", "", line).split()):
            yield words


def _in_order(text: str) -> Iterator[str]:
    """For nested formats, where a line means nothing alone."""
    return (f"{number} {line}" for number, line in enumerate(_lines(text)))


def _leaves(value: Any, path: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, child in value.items():
            yield from _leaves(child, f"{path}.{key}")
    elif isinstance(value, list):
        for child in value:
            yield from _leaves(child, path)
    else:
        yield f"{path} {''.join(str(value).split())}"


def _under(document: dict[str, Any], keys: str) -> Iterator[str]:
    for key in keys.split():
        value = document
        for part in key.split("."):
            value = value.get(part, {})
        yield from _leaves(value, key)


def _toml_lock(text: str) -> Iterator[str]:
    for package in tomllib.loads(text)["package"]:
        source = package.get("source", {})
        if not {"editable", "virtual", "directory"} & {*source, source.get("type")}:  # the repository's own
            yield digest([package["name"], package.get("version"), source, package.get("revision")])


def _npm_lock(text: str) -> Iterator[str]:
    lock = json.loads(text)
    if "packages" not in lock:
        yield from _under(lock, "dependencies")
    for path, package in lock.get("packages", {}).items():
        if "node_modules/" in path and not package.get("link"):
            yield f"{path} {package.get('version')} {package.get('integrity') or package.get('resolved')}"


def _setup_py(text: str) -> Iterator[str]:
    nodes = list(ast.walk(ast.parse(text)))
    values = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg in _SETUP_KEYS]
    if all(isinstance(value, ast.List | ast.Dict) and "Name(" not in ast.dump(value) for value in values) and values:
        return (leaf for value in values for leaf in _leaves(ast.literal_eval(value), ""))
    # They are computed, or passed some other way, so all but the version counts.
    return _lines(re.sub(r"version\w*\s*=\s*['\"].*?['\"]", "", text)) if "require" in text else iter(())


def _setup_cfg(text: str) -> Iterator[str]:
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    for section in parser.sections():
        for key, value in parser[section].items():
            if section == "options.extras_require" or (section, key) == ("options", "install_requires"):
                yield from (f"{key} {line}" for line in _lines(value))


_READERS: dict[str, Callable[[str], Iterator[str]]] = {
    "pyproject.toml": lambda text: _under(tomllib.loads(text), _PYPROJECT_KEYS),
    "package.json": lambda text: _under(json.loads(text), _PACKAGE_KEYS),
    "setup.py": _setup_py,
    "setup.cfg": _setup_cfg,
    **dict.fromkeys(("uv.lock", "poetry.lock", "pdm.lock"), _toml_lock),
    **dict.fromkeys(("package-lock.json", "npm-shrinkwrap.json"), _npm_lock),
    **dict.fromkeys(("pnpm-lock.yaml", "yarn.lock", "Pipfile.lock", "pylock.toml"), _in_order),
}
