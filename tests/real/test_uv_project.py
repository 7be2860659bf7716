"""Real installers, with agenteval outside the project's environment. They need PyPI."""

import os
import subprocess
import sys
import venv

import pytest

DELTA = {"method": "delta"}
PYPROJECT = """\
[project]
name = "shop"
version = "{version}"
requires-python = ">=3.9"
dependencies = ["six=={six}"]

[project.scripts]
shop = "shop:main"

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
"""
SHOP = """\
import importlib.util
import six

assert not importlib.util.find_spec("agenteval")

def answer(message):
    return "{word} " + six.__version__

def main():
    print(answer(""))
"""


@pytest.fixture(scope="module")
def uv_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("uv")
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", folder, "uv"], check=True)
    return folder / "bin"


@pytest.fixture
def shop(empty, uv_folder, monkeypatch):
    monkeypatch.setenv("PATH", f"{uv_folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("UV_PYTHON", os.path.realpath(sys.executable))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    empty.write("pyproject.toml", PYPROJECT.format(version=1, six="1.16.0"))
    empty.write("src/shop/__init__.py", SHOP.format(word="good"))
    empty.write(".gitignore", ".venv\n__pycache__")
    empty.task("kind", "good 1.16.0")
    return empty


def uv(shop, *args):
    subprocess.run(["uv", "-q", *args], cwd=shop.path, check=True)


def answers(done):
    return [done.tasks["kind"][side]["runs"][0]["answer"] for side in ("base", "head")]


def test_an_editable_uv_project_from_shared_packages_to_its_own(shop):
    shop.configure(agent={"python": "shop:answer"}, gate=DELTA)
    uv(shop, "sync")
    shop.branch()
    shop.write("src/shop/__init__.py", SHOP.format(word="poor"))
    assert answers(shop.json("diff")) == ["good 1.16.0", "poor 1.16.0"]
    shop.git("checkout", "src")

    shop.write("pyproject.toml", PYPROJECT.format(version=2, six="1.16.0"))
    uv(shop, "lock")
    assert shop.cli("diff").code == 0

    shop.write("pyproject.toml", PYPROJECT.format(version=2, six="1.17.0"))
    uv(shop, "lock")
    done = shop.json("diff")
    assert done.code == 4 and "setup: uv sync --frozen" in done.reasons

    shop.configure(agent={"python": "shop:answer", "setup": "mkdir -p built; uv pip install --dry-run six"}, gate=DELTA)
    assert "different packages" in shop.json("diff").reasons

    shop.configure(agent={"python": "shop:answer", "setup": "uv sync --frozen"}, gate=DELTA)
    done = shop.json("diff")
    assert (done.code, answers(done)) == (1, ["good 1.16.0", "good 1.17.0"]) and "packages" not in done.reasons
    assert [path.name for path in shop.path.glob(".venv/lib/*/site-packages/six-*")] == ["six-1.16.0.dist-info"]


def test_a_kept_virtualenv_never_serves_the_code_that_it_was_built_from(shop):
    shop.configure(agent={"command": "shop", "setup": "uv sync --frozen --no-editable"}, gate=DELTA)
    uv(shop, "lock")
    shop.branch()
    for word in ("poor", "weak", "sour", "thin"):  # more versions than there are checkouts
        shop.write("src/shop/__init__.py", SHOP.format(word=word))
        assert answers(shop.json("diff")) == ["good 1.16.0", f"{word} 1.16.0"]


@pytest.mark.parametrize("agent", [{"python": "shop:answer"}, {"command": ".venv/bin/shop"}])
def test_a_project_that_pip_copied_into_its_virtualenv(shop, agent):
    shop.configure(agent=agent, gate=DELTA)
    shop.branch()
    shop.write("src/shop/__init__.py", SHOP.format(word="poor"))
    venv.create(shop.path / ".venv", symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", shop.path / ".venv/bin/python"]
    subprocess.run([*pip, "install", "-q", shop.path], check=True)
    assert answers(shop.json("diff")) == ["good 1.16.0", "poor 1.16.0"]
