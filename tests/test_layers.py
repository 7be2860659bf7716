import ast
import sys

from tests.harness import ROOT

LAYERS = """
    worker errors findings jsondata patterns datamodel agent documents checks config library results trace wire
    checks.judge+checks.score gate
    search repo store gateway environments agents tools project engine importers diffing commands report hook forges
    ci demo cli api __init__ __main__
"""


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")


def sources():
    for path in (ROOT / "agenteval").rglob("*.py"):
        yield path.relative_to(ROOT).parts[1].removesuffix(".py"), path


def test_imports_point_one_way():
    ranks = {name: rank for rank, names in enumerate(LAYERS.split()) for name in names.split("+")}

    def rank(parts):
        """A module stands with its package, unless it is listed itself."""
        return ranks.get(".".join(parts[1:3]), ranks[parts[1]])

    for _, path in sources():
        own = rank(path.relative_to(ROOT).with_suffix("").parts)
        for module in imports(path):
            assert module[0] != "agenteval" or rank(module) <= own, f"{path} imports {module}"


def test_the_worker_needs_only_python_3_9_and_its_standard_library():
    for layer, path in sources():
        if layer == "worker" and path.name != "builtin.py":
            ast.parse(path.read_bytes(), feature_version=(3, 9))
            assert {module[0] for module in imports(path)} <= sys.stdlib_module_names, path


def test_only_repo_runs_git():
    assert {layer for layer, path in sources() if '["git", ' in path.read_text()} == {"repo"}
