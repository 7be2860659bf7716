"""What agenteval needs from the machine: declared packages, and a POSIX system."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

from tests.harness import ROOT


def normalized(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported_packages():
    for path in (ROOT / "agenteval").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_third_party_import_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = set(map(normalized, project["dependencies"] + extras["dask"] + extras["pytest"]))
    providers = packages_distributions()
    third_party = set(imported_packages()) - sys.stdlib_module_names - {"agenteval"}
    undeclared = {name for name in third_party if declared.isdisjoint(map(normalized, providers.get(name, [name])))}
    assert "yaml" in third_party and undeclared == set()


def without_fcntl(project, code):
    script = f"import sys\nsys.modules['fcntl'] = None\n{code}"
    return subprocess.run([sys.executable, "-c", script], cwd=project.path, capture_output=True, text=True)


def test_without_fcntl_a_command_points_to_wsl_and_help_still_works(empty):
    code = "from agenteval.ui.cli import exit_code_of\n"
    code += "print(*(exit_code_of([word]) for word in ('--help', 'run', 'demo')))"
    done = without_fcntl(empty, code)
    assert done.stdout.endswith("0 2 2\n") and done.stderr.count("inside WSL") == 2 and "bug" not in done.stderr


def test_without_fcntl_the_python_api_points_to_wsl_and_an_agent_still_imports(empty):
    code = """
import agenteval
from agenteval import AgentevalError, BaseAgent
for call in (lambda: agenteval.run(), lambda: agenteval.diff()):
    try:
        call()
    except AgentevalError as error:
        print(error)
"""
    done = without_fcntl(empty, code)
    assert done.stdout.count("inside WSL") == 2, done.stderr
