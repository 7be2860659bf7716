"""A Node agent's own code and workspace packages come from its checkout."""

import json
import shutil

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs node")
DELTA = {"method": "delta"}
NODE = {"command": "node agent.mjs"}


@pytest.fixture
def workspace(empty):
    empty.write(".gitignore", "node_modules\ndist")
    empty.write("package.json", json.dumps({"workspaces": ["packages/*"]}))
    empty.write("packages/words/package.json", json.dumps({"name": "@shop/words"}))
    empty.write("packages/words/index.js", "module.exports = 'good'")
    empty.write("agent.mjs", "import word from '@shop/words'; import say from 'say'; say(word)")
    empty.write("node_modules/say/index.js", "module.exports = console.log")
    (empty.path / "node_modules/@shop").mkdir()
    (empty.path / "node_modules/@shop/words").symlink_to("../../packages/words")
    empty.configure(agent=NODE, gate=DELTA)
    empty.task("kind", "good")
    return empty


def answer_at_base(workspace):
    workspace.commit()
    workspace.write("packages/words/index.js", "module.exports = 'poor'")
    return workspace.only_trial("HEAD")["answer"]


def test_a_build_gets_the_refs_own_workspace_packages(workspace):
    workspace.configure(agent={"command": "cat dist/out", "setup": "mkdir dist && node agent.mjs >dist/out"})
    assert answer_at_base(workspace) == "good"


def test_a_copied_local_package_and_a_cache_outside_the_repository(workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("AGENTEVAL_CACHE_DIR", str(tmp_path / "cache dir"))
    workspace.write("package.json", json.dumps({"dependencies": {"@shop/words": "file:packages/words"}}))
    (workspace.path / "node_modules/@shop/words").unlink()
    workspace.write("node_modules/@shop/words/index.js", "module.exports = 'stale'")
    assert answer_at_base(workspace) == "good"


@pytest.mark.parametrize("loads", ["require('@shop/words')", "import('@shop/words').then(m => m.default)"])
def test_stops_where_a_library_reaches_the_working_trees_package(workspace, loads):
    workspace.write("node_modules/say/index.js", f"module.exports = async () => console.log(await {loads})")
    workspace.commit()
    done = workspace.cli("run")
    assert done.code == 2 and "packages/words/index.js, which is not in that version's checkout" in done.err


def test_a_ref_gets_its_own_workspace_packages_and_an_install_redraws_its_trials(workspace):
    workspace.configure(agent=NODE | {"include": "node_modules"})
    assert answer_at_base(workspace) == "good"
    workspace.write("node_modules/.package-lock.json", "{}")
    assert workspace.json("run", "HEAD", "--dry-run").json["sides"][0]["to_run"] == 1


def test_a_setup_that_only_builds_does_not_test_new_packages(workspace):
    workspace.configure(agent={"command": "echo good", "setup": "mkdir -p dist"}, gate=DELTA)
    workspace.branch()
    workspace.write("package.json", json.dumps({"dependencies": {"say": "2"}}))
    done = workspace.json("diff")
    assert done.code == 4 and "setup: npm install" in done.reasons
