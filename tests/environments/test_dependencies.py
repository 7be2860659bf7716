"""Sides that ask for different packages must each get their own."""

import json
import venv

import pytest

from agenteval.repo.dependencies import changed_dependencies
from agenteval.repo.git import Repo
from agenteval.repo.revisions import Revisions
from agenteval.repo.tree import LeftOut

DELTA = {"method": "delta"}
PYPROJECT = "[project]\nname='a'\nversion='1'\ndependencies=['x>=1', 'y']\n[tool.ruff]\nline-length=80\n"
UV_LOCK = "[[package]]\nname='a'\nversion='1'\nsource={editable='.'}\n[[package]]\nname='x'\nversion='5'\n"
PACKAGE = json.dumps({"version": "1", "scripts": {"test": "jest"}, "dependencies": {"x": "5"}})
NPM_LOCK = json.dumps({"version": "1", "packages": {"": {"version": "1"}, "node_modules/x": {"version": "5"}}})
SETUP = "setup(version='1', install_requires=['x==5'])"
SETUP_CFG = "[flake8]\nmax-line-length = 80\n[options]\ninstall_requires =\n  x==5\n"
# file, its content, an edit that changes no dependency, and one that does
EDITS = [
    ("pyproject.toml", PYPROJECT, ("version='1'", "version='2'"), ("x>=1", "x>=2")),
    ("tool/pyproject.toml", PYPROJECT, ("80", "120"), (", 'y'", "")),
    ("order/pyproject.toml", PYPROJECT, ("'x>=1', 'y'", "'y', 'x >= 1'"), ("[project]", "[project")),
    ("uv.lock", UV_LOCK, ("'1'", "'2'"), ("5", "6")),
    ("package.json", PACKAGE, ('"1"', '"2"'), ("5", "6")),
    ("package-lock.json", NPM_LOCK, ('"1"', '"2"'), ("5", "6")),
    ("requirements.txt", "# pins\nx==5  # why\n", ("why", "because"), ("5", "6")),
    ("dev-requirements.txt", "x==5\ny\n", ("x==5\ny", "y\r\n\nx==5"), ("y", "z")),
    ("deps/base.txt", "x==5  # why\n", ("why", "because"), ("5", "6")),  # named only by the next
    ("api/requirements.txt", "-r ../deps/base.txt\ny==1  # why\n", ("why", "because"), ("1", "2")),
    ("setup.py", SETUP, ("'1'", "'2'"), ("5", "6")),
    ("computed/setup.py", "X = ['x==5']\nsetup(version='1', install_requires=X)", ("'1'", "'2'"), ("5", "6")),
    ("setup.cfg", SETUP_CFG, ("80", "120"), ("5", "6")),
    (
        "yarn.lock",
        "# v1\nx:\n  version 5\ny:\n  version 6\n",
        ("v1", "v2"),
        ("5\ny:\n  version 6", "6\ny:\n  version 5"),
    ),
]


def test_only_edits_to_dependencies_count(empty):
    revisions, trees = Revisions(Repo.discover(empty.path)), []
    for step in range(3):
        for name, content, *edits in EDITS:
            empty.write(name, content.replace(*edits[step - 1]) if step else content)
        if step:
            empty.write("docs/requirements.txt", "sphinx")
            empty.write("new/pyproject.toml", "[tool.ruff]")
        trees.append(revisions.working_files())
    assert changed_dependencies(trees[0], trees[1], LeftOut(["docs/"])) == []
    assert changed_dependencies(trees[0], trees[2], LeftOut(["docs/"])) == sorted(name for name, *_ in EDITS)


def test_shared_packages_make_the_verdict_incomplete_until_the_branch_adds_setup(project):
    agent = {"command": ["sh", "-c", "cat installed || echo good"]}
    project.write("requirements.txt", "good")
    project.configure(agent=agent, gate=DELTA)
    project.task("kind", "good")
    project.branch()
    project.write("requirements.txt", "poor")
    done = project.json("diff")
    assert done.code == 4 and "(requirements.txt)" in done.reasons and "setup: python3 -m venv" in done.reasons
    project.configure(agent=agent | {"setup": "cp requirements.txt installed"}, gate=DELTA)
    done = project.json("diff")
    assert (done.code, done.json["base"]["score"]) == (1, 1) and "different packages" not in done.reasons


def test_a_setup_that_leaves_python_shared_is_not_enough_and_a_front_end_does_not_count(project):
    project.configure(agent={"python": "agent:answer", "setup": "true"}, gate=DELTA)
    project.task("kind", "good")
    project.branch()
    project.write("requirements.txt", "x")
    project.write("web/package.json", PACKAGE)
    project.write("web/node_modules/x/index.js", "")
    done = project.json("diff")
    assert done.code == 4 and "different packages (requirements.txt)" in done.reasons


@pytest.fixture
def installed_copy(empty):
    """What `pip install .` leaves in the project's virtualenv."""
    empty.write(".gitignore", ".venv")
    empty.task("kind", "good")
    venv.create(empty.path / ".venv", symlinks=True)
    site = next(empty.path.glob(".venv/lib/*/site-packages"))
    empty.write(site / "shop/__init__.py", "print('good')")
    empty.write(site / "shop-1.dist-info/RECORD", "shop/__init__.py,sha256=x,1\n")
    empty.write(site / "shop-1.dist-info/direct_url.json", json.dumps({"url": empty.path.as_uri(), "dir_info": {}}))
    empty.configure(agent={"command": "python -c 'import shop'"}, gate=DELTA)
    return empty


def test_a_command_runs_the_checkout_and_not_an_installed_copy(installed_copy):
    installed_copy.write("src/shop/__init__.py", "print('poor')")
    installed_copy.commit()
    assert installed_copy.only_trial()["answer"] == "poor"


def test_an_installed_copy_that_cannot_be_replaced_stops_the_run(installed_copy):
    installed_copy.write("unusual/shop/__init__.py", "print('poor')")
    installed_copy.commit()
    done = installed_copy.cli("run")
    assert done.code == 2 and "site-packages/shop/__init__.py, which is not in" in done.err
