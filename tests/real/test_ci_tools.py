"""The files that other tools read, tried with those tools."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.harness import ROOT
from tests.harness.forges import FakeGitHub, FakeGitLab
from tests.harness.project import Project
from tests.harness.samples import break_agent, push

OUR_BIN = Path(sys.executable).parent


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="session")
def pre_commit(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pre-commit")
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "-q", "pre-commit")
    return folder / "bin/pre-commit"


@pytest.fixture(scope="session")
def actionlint(tmp_path_factory):
    if found := shutil.which("actionlint"):
        return found
    if not shutil.which("micromamba"):
        pytest.skip("needs actionlint, or micromamba to install it")
    folder = tmp_path_factory.mktemp("actionlint") / "env"
    run("micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge", "actionlint")
    return folder / "bin/actionlint"


@pytest.fixture
def tested(project, tmp_path):
    project.configure(gate={"method": "delta"})
    project.task("kind", "good")
    project.commit()
    project.git("init", "-q", "--bare", str(tmp_path / "remote.git"))
    project.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    return project


def test_the_hook_under_pre_commit(tested, pre_commit, tmp_path, monkeypatch):
    source = Project(tmp_path / "source")
    for name in ("hooks", "agenteval/hook"):
        shutil.copytree(ROOT / name, source.path / name, symlinks=True)
    shutil.copy(ROOT / ".pre-commit-hooks.yaml", source.path)
    entry = {"repo": str(source.path), "rev": source.commit(), "hooks": [{"id": "agenteval"}]}
    tested.write(".pre-commit-config.yaml", {"repos": [entry]})
    tested.commit()
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "pre-commit"))
    monkeypatch.setenv("PATH", f"{OUR_BIN}{os.pathsep}{os.environ['PATH']}")
    run(pre_commit, "install", "-t", "pre-push", cwd=tested.path)

    first = push(tested, "main")
    assert first.code == 0 and "main is new on the remote" in first.out
    break_agent(tested)
    tested.git("switch", "-q", "main")
    for target in ("feature", "feature:main"):
        done = push(tested, target)
        assert done.code == 1 and "is worse than origin/main" in done.out
    tested.git("tag", "v1", "feature")
    assert push(tested, "v1").code == 0


def test_pre_commit_installed_over_our_hook(tested, pre_commit, tmp_path, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "pre-commit"))
    tested.write(".pre-commit-config.yaml", {"repos": []})
    tested.commit()
    push(tested, "main")
    tested.cli("hook", "install")
    run(pre_commit, "install", "-t", "pre-push", cwd=tested.path)
    tested.cli("hook", "install")
    break_agent(tested)
    assert push(tested, "feature").err.count("Push blocked") == 1
    tested.cli("hook", "uninstall")
    assert push(tested, "feature").code == 0 and os.listdir(tested.path / ".git/hooks") == ["pre-push"]


def test_workflows_pass_actionlint(empty, actionlint):
    empty.cli("init", "--ci", "github")
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    empty.write("action/action.yml", action)
    template = (empty.path / ".github/workflows/agenteval.yml").read_text()
    [recipe] = re.findall(r"```yaml\n(name: .*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)
    empty.write(".github/workflows/forks.yml", recipe)
    for name, text in (("template", template), ("recipe", recipe)):  # a local action has its inputs checked
        empty.write(f".github/workflows/local-{name}.yml", text.replace("YOUR_ORG/agenteval@main", "./action"))
    # actionlint reads the steps of workflows only.
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}
    empty.write(".github/workflows/steps.yml", {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}})
    run(actionlint, cwd=empty.path, env=os.environ | {"PATH": f"{Path(actionlint).parent}:{os.environ['PATH']}"})


def shell(script, folder, **variables):
    env = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=folder, env=env).returncode


def test_the_actions_scripts_warm_the_cache_and_comment(tested, upstream, tmp_path, monkeypatch):
    steps = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"]
    install, main, guard = (step["run"] for step in steps if "run" in step)
    with FakeGitHub(monkeypatch, tmp_path) as github:
        github.setenv(RUNNER_TEMP=tmp_path, GITHUB_OUTPUT=tmp_path / "outputs", AGENTEVAL_CACHE_DIR=tmp_path / "first")
        github.setenv(INPUT_NAME="default", INPUT_ARGS="--sets core")
        assert shell(install, tested.path, PYTHON=sys.executable, GITHUB_ACTION_PATH=ROOT) == 0
        assert shell(main, tested.path, GITHUB_EVENT_NAME="push") == 0 and not github.comments

        shutil.copytree(tmp_path / "first/cache", tmp_path / "second/cache")
        shutil.copy(tmp_path / "first/salt", tmp_path / "second")
        github.pull_request(tested.git("rev-parse", "main"), break_agent(tested))
        assert shell(main, tested.path, AGENTEVAL_CACHE_DIR=tmp_path / "second") == 1
        assert len(upstream.requests) == 2 and "REGRESSED" in github.bodies[0]
        reports = tmp_path / "agenteval-reports/default"
        assert sorted(os.listdir(reports)) == ["junit.xml", "report.html", "result.json"]
        assert shell(main, tmp_path, INPUT_FROM=reports / "result.json") == 1 and len(github.comments) == 1
        assert shell(guard, tested.path) == 0 and (tmp_path / "outputs").read_text() == "keep=true\n"


def test_the_gitlab_jobs_scripts_comment_and_drop_a_cache_with_private_text(tested, tmp_path, monkeypatch):
    tested.cli("init", "--ci", "gitlab")
    tested.task("kind", "good", redact=[{"field": "email"}])
    job = yaml.safe_load((tested.path / ".gitlab/agenteval.yml").read_text())["agenteval"]
    main, after = (
        "\n".join(job[key]).replace("/tmp/agenteval/bin", str(OUR_BIN)) for key in ("script", "after_script")
    )
    cache = tested.path / ".agenteval-cache"
    with FakeGitLab(monkeypatch, tmp_path) as gitlab:
        gitlab.setenv(**job["variables"] | {"AGENTEVAL_CACHE_DIR": cache, "CI_PROJECT_DIR": tested.path})
        gitlab.setenv(CI_MERGE_REQUEST_DIFF_BASE_SHA=tested.commit(), CI_COMMIT_SHA=break_agent(tested))
        assert shell(main, tested.path) == 1 and "REGRESSED" in gitlab.bodies[0]
        assert (tested.path / job["artifacts"]["reports"]["junit"]).exists()
        assert shell(after, tested.path, KEEP_CACHE="true") == 0
        assert all((tested.path / path).exists() for path in job["cache"]["paths"])
        assert shell(after, tested.path) == 0 and not cache.exists()
