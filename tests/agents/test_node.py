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


def assert_a_change_to_the_package_is_seen(workspace):
    workspace.branch()
    workspace.write("packages/words/index.js", "module.exports = 'poor'")
    done = workspace.json("diff").json
    assert (done["base"]["score"], done["head"]["score"]) == (1, 0)


@pytest.mark.parametrize(
    "agent",
    [
        NODE,
        NODE | {"include": "node_modules"},
        {"command": "cat dist/out", "setup": "mkdir -p dist && node agent.mjs > dist/out"},
    ],
)
def test_base_gets_its_own_workspace_packages(workspace, agent):
    workspace.configure(agent=agent, gate=DELTA)
    assert_a_change_to_the_package_is_seen(workspace)


def test_a_copied_local_package_and_a_cache_outside_the_repository(workspace, monkeypatch, tmp_path):
    monkeypatch.setenv("AGENTEVAL_CACHE_DIR", str(tmp_path / "cache dir"))
    workspace.write("package.json", json.dumps({"dependencies": {"@shop/words": "file:packages/words"}}))
    (workspace.path / "node_modules/@shop/words").unlink()
    workspace.write("node_modules/@shop/words/index.js", "module.exports = 'stale'")
    assert_a_change_to_the_package_is_seen(workspace)


@pytest.mark.parametrize("loads", ["require('@shop/words')", "import('@shop/words').then(m => m.default)"])
def test_stops_where_a_library_reaches_the_working_trees_package(workspace, loads):
    workspace.write("node_modules/say/index.js", f"module.exports = async () => console.log(await {loads})")
    workspace.commit()
    done = workspace.cli("run")
    assert done.code == 2 and "packages/words/index.js, which is not in that version's checkout" in done.err


def test_an_install_redraws_cached_trials(workspace):
    workspace.commit()
    assert workspace.only_trial()["answer"] == "good"
    workspace.write("node_modules/say/index.js", "module.exports = () => console.log('new')")
    workspace.write("node_modules/.package-lock.json", "{}")
    assert workspace.only_trial()["answer"] == "new"


def test_a_setup_that_only_builds_does_not_test_new_packages(workspace):
    workspace.configure(agent=NODE | {"setup": "mkdir -p dist"}, gate=DELTA)
    workspace.branch()
    workspace.write("package.json", json.dumps({"dependencies": {"say": "2"}}))
    done = workspace.json("diff")
    assert done.code == 4 and "setup: npm install" in done.reasons
