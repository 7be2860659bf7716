import ast
import graphlib
import importlib.util
import sys
from collections import defaultdict
from functools import cache

from tests.harness import ROOT

MAY_IMPORT = {
    "core": "",
    "suite": "core",
    "stats": "core",
    "versions": "core suite",
    "gateway": "core suite",
    "runner": "core suite stats versions gateway worker",
    "commands": "core suite stats versions gateway runner worker",
    "ui": "core suite versions commands",
    "worker": "",
}
# Users' programs and CI jobs name these, so they stay at the top. They count as the user interface.
ENTRY_POINTS = ("__init__", "__main__", "ci")


@cache
def parsed(path):
    return ast.parse(path.read_bytes())


def imports(path):
    for node in ast.walk(parsed(path)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def sources():
    for path in (ROOT / "agenteval").rglob("*.py"):
        yield path.relative_to(ROOT).parts[1].removesuffix(".py"), path


def test_each_part_imports_only_what_the_parts_below_it_offer():
    for top, path in sources():
        part = "ui" if top in ENTRY_POINTS else top
        for package, other, *rest in (module for module in imports(path) if len(module) > 1):
            if package == "agenteval" and other != part:
                assert other in MAY_IMPORT[part].split(), f"{path} imports {other}"
                offered = getattr(importlib.import_module(f"agenteval.{other}"), "__all__", ())
                assert rest[0] in offered, f"{path} imports {other}.{rest[0]}"


def import_graph():
    """Each module, with those that it imports anywhere: also inside a function, or only for type checking."""
    paths = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for _, path in sources()}
    graph = {name.removesuffix(".__init__"): set() for name in paths}
    for name, path in paths.items():
        imported = graph[name.removesuffix(".__init__")]
        for node in ast.walk(parsed(path)):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = importlib.util.resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                members = (f"{source}.{alias.name}" for alias in node.names)
                imported.update(member if member in graph else source for member in members)
    return graph


def test_no_module_is_in_an_import_cycle():
    graphlib.TopologicalSorter(import_graph()).prepare()  # raises CycleError, which names the modules


def test_only_environments_knows_of_the_cluster():
    hidden = ("dask", "distributed", "agenteval.runner.environments.cluster")
    users = {name for name, imported in import_graph().items() if any(other.startswith(hidden) for other in imported)}
    assert {name.split(".")[2] for name in users} == {"environments"}


def test_the_worker_needs_only_python_3_9_and_its_standard_library():
    for layer, path in sources():
        if layer == "worker" and path.name != "builtin.py":
            ast.parse(path.read_bytes(), feature_version=(3, 9))
            assert {module[0] for module in imports(path)} <= sys.stdlib_module_names, path


def test_only_repo_runs_git():
    importers = {path for _, path in sources() if any(module[0] == "git" for module in imports(path))}
    starters = {path for _, path in sources() if '["git", ' in path.read_text()}
    assert importers == starters == {ROOT / "agenteval/versions/repo/git.py"}


def defined_names(statement):
    if isinstance(statement, ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Assign):
        return [target.id for target in statement.targets if isinstance(target, ast.Name)]
    if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
        return [statement.target.id]
    return []


def test_no_public_type_name_is_defined_in_two_modules():
    """The worker is left out: it runs in the agent's process, and cannot import the other parts."""
    modules = defaultdict(set)
    for part, path in sources():
        for statement in parsed(path).body:
            for name in defined_names(statement):
                if part != "worker" and name[0].isupper() and not name.isupper():
                    modules[name].add(str(path.relative_to(ROOT)))
    assert {name: paths for name, paths in modules.items() if len(paths) > 1} == {}


def test_every_module_and_class_has_a_docstring():
    missing = []
    for _, path in sources():
        for node in ast.walk(parsed(path)):
            if isinstance(node, ast.Module | ast.ClassDef) and not ast.get_docstring(node):
                missing.append(f"{path.relative_to(ROOT)} {getattr(node, 'name', '')}")
    assert missing == []
