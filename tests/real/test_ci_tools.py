"""The files that other tools read, tried with those tools."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.harness import ROOT
from tests.harness.git_hosts import FakeGitHub, FakeGitLab
from tests.harness.project import Project
from tests.harness.samples import break_agent, push
from tests.real.installs import kept, virtualenv_with

OUR_BIN = Path(sys.executable).parent
NEEDS_ITS_LIBRARY = f'#!/bin/sh\ncase $LD_LIBRARY_PATH in */../lib) exec {sys.executable} "$@" ;; esac\nexit 127\n'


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
    for name in ("hooks", "agenteval/ui/hook"):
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


def test_pre_commit_keeps_the_hook_through_its_own_installs(tested, pre_commit, tmp_path, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "pre-commit"))
    config = tested.write(".pre-commit-config.yaml", "# ours\nrepos: []\n")
    tested.cli("hook", "install")
    tested.commit()
    push(tested, "main")
    tested.git("branch", "harmless")
    run(pre_commit, "install", "-t", "pre-push", cwd=tested.path)
    tested.cli("hook", "install")
    break_agent(tested)
    assert push(tested, "harmless", "feature").err.count("Push blocked") == 1
    run(pre_commit, "install", "--overwrite", "-t", "pre-push", cwd=tested.path)
    assert "Push blocked" in push(tested, "feature").out and hook_item(tested) == ("ok", "through pre-commit")
    tested.cli("hook", "uninstall")
    tested.commit()
    assert push(tested, "feature").code == 0 and config.read_text() == "# ours\nrepos: []\n"


def hook_item(project):
    *_, item = project.json("check").json["items"]
    return item["status"], item["detail"]


@pytest.fixture
def node_tools(monkeypatch):
    def install(folder):
        (folder / "package.json").write_text("{}")
        yield ["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts", "husky", "lefthook"]

    monkeypatch.setenv("PATH", f"{kept('hooks', 'husky lefthook', install)}/node_modules/.bin:{os.environ['PATH']}")


THEIRS = "cat > ../their-input"  # the team's own hook, which reads git's input too


@pytest.mark.parametrize(
    ("reinstall", "path", "text"),
    [
        (["husky"], ".husky/pre-push", f"{THEIRS}\nexit 0\n"),
        (["lefthook", "install"], "lefthook.yml", "# ours\npre-commit:\n  commands:\n    lint: {run: 'true'}\n"),
        (["lefthook", "install"], "lefthook.yml", "pre-push:   # ours\n    commands:\n        a: {run: 'true'}\n"),
    ],
)
def test_a_manager_keeps_the_hook_through_its_own_install(tested, node_tools, reinstall, path, text):
    config = tested.write(path, text)
    tested.cli("hook", "install")
    assert reinstall[0] in tested.cli("hook", "install").out
    tested.commit()
    shutil.rmtree(tested.path / ".git/hooks", ignore_errors=True)
    assert hook_item(tested)[0] == "failed"
    run(*reinstall, cwd=tested.path)
    assert push(tested, "-u", "main").code == 0 and hook_item(tested) == ("ok", f"through {reinstall[0]}")
    assert THEIRS not in text or "refs/heads/main" in (tested.path / "../their-input").read_text()
    break_agent(tested)
    tested.git("switch", "-q", "main")
    blocked = push(tested, "feature")
    assert blocked.code == 1 and (blocked.out + blocked.err).count("Push blocked") == 1
    tested.cli("hook", "uninstall")
    assert config.read_text() == text and push(tested, "feature").code == 0


def test_lefthook_without_use_stdin_checks_the_branch_and_says_so(tested, node_tools):
    command = {"run": f"{OUR_BIN}/agenteval hook run {{0}}"}
    tested.write("lefthook.yml", {"pre-push": {"commands": {"agenteval": command}}})
    tested.commit()
    push(tested, "main")
    run("lefthook", "install", cwd=tested.path)
    break_agent(tested)
    done = push(tested, "feature")
    assert done.code == 1 and "use_stdin: true" in done.out + done.err


def test_workflows_pass_actionlint(empty, actionlint):
    empty.cli("init", "--ci", "github")
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    empty.write("action/action.yml", action)
    template = (empty.path / ".github/workflows/agenteval.yml").read_text()
    recipe = (ROOT / "examples/github/forks.yml").read_text()
    empty.write(".github/workflows/forks.yml", recipe)
    drift = (empty.path / ".github/workflows/agenteval-drift.yml").read_text()
    # A local action has its inputs checked.
    for name, text in (("template", template), ("recipe", recipe), ("drift", drift)):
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
        github.setenv(RUNNER_TEMP=tmp_path, GITHUB_OUTPUT=tmp_path / "outputs")
        github.setenv(INPUT_NAME="default", INPUT_ARGS="--sets core")
        (python := tmp_path / "python").write_text(NEEDS_ITS_LIBRARY)
        python.chmod(0o755)
        assert shell(install, tested.path, PYTHON=python, GITHUB_ACTION_PATH=ROOT) == 0
        assert shell(main, tested.path, GITHUB_EVENT_NAME="push") == 0 and not github.comments

        assert (tmp_path / "agenteval-cache/default/salt").exists()
        github.pull_request(tested.git("rev-parse", "main"), break_agent(tested))
        assert shell(main, tested.path) == 1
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


def test_the_drift_jobs_wait_for_a_baseline_and_fail_on_a_worse_model(tested, upstream, tmp_path):
    for service in ("github", "gitlab"):
        tested.cli("init", "--ci", service)
    jobs = yaml.safe_load((tested.path / ".github/workflows/agenteval-drift.yml").read_text())["jobs"]
    gitlab = yaml.safe_load((tested.path / ".gitlab/agenteval.yml").read_text())["agenteval-drift"]
    look, outputs = jobs["baseline"]["steps"][-1]["run"], tmp_path / "outputs"
    [pattern] = gitlab["rules"][0]["exists"]
    assert shell(look, tested.path, GITHUB_OUTPUT=outputs) == 0
    assert not outputs.exists() and not list(tested.path.glob(pattern))

    tested.cli("baseline", "save")
    tested.commit()
    assert shell(look, tested.path, GITHUB_OUTPUT=outputs) == 0
    assert outputs.read_text() == "exists=true\n" and list(tested.path.glob(pattern))

    upstream.reply = lambda body: "no"
    _, main, _ = (
        step["run"] for step in yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"] if "run" in step
    )
    (tmp_path / "agenteval-python").write_text(f'#!/bin/sh\nexec {sys.executable} "$@"\n')
    (tmp_path / "agenteval-python").chmod(0o755)
    inputs = {f"INPUT_{name.upper()}": value for name, value in jobs["drift"]["steps"][-1]["with"].items()}
    assert shell(main, tested.path, RUNNER_TEMP=tmp_path, GITHUB_EVENT_NAME="schedule", **inputs) == 1
    script = "\n".join(gitlab["script"]).replace("/tmp/agenteval/bin", str(OUR_BIN))
    assert shell(script, tested.path, CI_PROJECT_DIR=tmp_path, **gitlab["variables"]) == 1
    for reports in ("agenteval-reports/drift", "agenteval-reports"):
        assert "on unchanged code" in (tmp_path / reports / "report.html").read_text()


def test_a_gitlab_branch_pipeline_is_judged_with_or_without_an_open_request(tested, tmp_path, monkeypatch):
    tested.write(".gitlab-ci.yml", "stages: [build, verify]\nunit: {stage: verify, script: [make]}\n")
    tested.cli("init", "--ci", "gitlab")
    job = yaml.safe_load((tested.path / ".gitlab/agenteval.yml").read_text())["agenteval"]
    assert (job["stage"], job["rules"]) == ("verify", [{"if": "$CI_COMMIT_BRANCH"}])
    tested.commit()
    push(tested, "main")
    main = "\n".join(job["script"]).replace("/tmp/agenteval/bin", str(OUR_BIN))
    with FakeGitLab(monkeypatch, tmp_path) as gitlab:
        request = f"{os.environ['CI_MERGE_REQUEST_PROJECT_ID']}!{os.environ['CI_MERGE_REQUEST_IID']}"
        gitlab.setenv(CI_MERGE_REQUEST_IID="", CI_PROJECT_DIR=tmp_path, CI_DEFAULT_BRANCH="main")
        gitlab.setenv(CI_COMMIT_BRANCH="feature", CI_COMMIT_SHA=break_agent(tested))
        assert shell(main, tested.path) == 1 and not gitlab.bodies
        assert shell(main, tested.path, CI_OPEN_MERGE_REQUESTS=request) == 1 and "REGRESSED" in gitlab.bodies[0]


PYPROJECT = '[project]\nname = "shop"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["six"]\n'
IN_PYTHON = {
    "agent.py": "import os, six\nKEY = os.environ['SHOP_API_KEY']\ndef answer(message): return 'Paris'\n",
    "other.py": "",
}
IN_NODE = {
    "agent.js": "require('is-number'); exports.answer = () => process.env.SHOP_API_KEY && 'Paris';",
    "package.json": '{"name": "shop", "dependencies": {"is-number": "7"}}',
}
# Each kind's files, and the command that makes its lock file.
KINDS = {
    "pip": (IN_PYTHON | {"requirements.txt": "six\n"}, "true"),
    "pyproject": (IN_PYTHON | {"pyproject.toml": PYPROJECT}, "true"),
    "uv": (IN_PYTHON | {"pyproject.toml": PYPROJECT}, "uv lock -q"),
    "poetry": (IN_PYTHON | {"pyproject.toml": PYPROJECT}, "poetry lock -q"),
    "npm": (IN_NODE, "npm install --package-lock-only --no-audit"),
    "pnpm": (IN_NODE, "npx --yes pnpm@10 install --lockfile-only"),
}


@pytest.fixture(scope="session")
def python_tools():
    return virtualenv_with("ci-tools", ["uv", "poetry", "check-jsonschema"]) / "bin"


@pytest.mark.parametrize("kind", KINDS)
def test_a_workflow_installs_its_kind_of_project(empty, kind, python_tools, actionlint, tmp_path):
    files, lock = KINDS[kind]
    for path, text in (files | {".gitignore": ".venv\nnode_modules\n__pycache__"}).items():
        empty.write(path, text)
    assert shell(lock, empty.path, PATH=f"{os.environ['PATH']}:{python_tools}") == 0
    empty.configure(agent={"node": "agent.js:answer"} if "agent.js" in files else {"python": "agent:answer"})
    empty.task("first", "Paris")
    for forge in ("github", "gitlab"):
        empty.cli("init", "--ci", forge)
    empty.commit()
    run(actionlint, cwd=empty.path)
    run(python_tools / "check-jsonschema", "--builtin-schema", "gitlab-ci", empty.path / ".gitlab/agenteval.yml")

    *_, install, action = yaml.safe_load((empty.path / ".github/workflows/agenteval.yml").read_text())["jobs"][
        "agenteval"
    ]["steps"]
    gitlab = yaml.safe_load((empty.path / ".gitlab/agenteval.yml").read_text())["agenteval"]["before_script"][-1]
    assert list(action["env"]) == ["SHOP_API_KEY"]
    runner = {"RUNNER_TEMP": tmp_path, "GITHUB_PATH": tmp_path / "path", "SHOP_API_KEY": "stand-in"}
    for script in (install["run"], gitlab):
        empty.git("clean", "-qfdx")
        assert shell(f"{script}\n{OUR_BIN}/agenteval run HEAD --no-cache --threshold 1", empty.path, **runner) == 0


@pytest.fixture
def new_git(monkeypatch):
    """A git that has hooks in its config, with Git LFS."""
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba to install a new git")
    packages = ["git>=2.56", "git-lfs"]
    create = ["micromamba", "create", "-y", "-q", "-c", "conda-forge", *packages]
    folder = kept("git", packages, lambda folder: [[*create, "-p", folder / "env"]])
    monkeypatch.setenv("PATH", f"{folder / 'env/bin'}:{os.environ['PATH']}")


def test_hooks_in_gits_config_run_for_the_user_and_not_for_agenteval(tested, new_git, tmp_path):
    log = tmp_path / "hooks.log"
    for event in ("pre-push", "reference-transaction", "post-index-change"):
        tested.git("config", f"hook.my-{event}.event", event)
        tested.git("config", f"hook.my-{event}.command", f"echo {event} >> {log}; true")
    for command in (["run", "HEAD"], ["notes", "push"], ["notes", "fetch"]):
        done = tested.cli(*command)
        assert done.code == 0, done.err
    assert "refs/notes/" in tested.git("ls-remote", "origin") and not log.exists()
    tested.git("push", "-q", "origin", "main")
    assert "pre-push" in log.read_text()


def test_the_jobs_get_both_sides_submodules_and_lfs_files(tested, new_git, actionlint, python_tools, tmp_path):
    library, local = Project(tmp_path / "library"), ("-c", "protocol.file.allow=always")
    library.write("word.txt", "go")
    library.commit()
    tested.git("lfs", "install", "--local")
    tested.git("lfs", "track", "*.bin")
    tested.git(*local, "submodule", "add", "-q", str(library.path), "library")
    tested.write("rest.bin", "od")
    tested.write(
        "agent.py", "def answer(message):\n    return open('library/word.txt').read() + open('rest.bin').read()"
    )
    for forge in ("github", "gitlab"):
        tested.cli("init", "--ci", forge)
    base = tested.commit()
    library.write("word.txt", "ba")
    library.commit()
    tested.git(*local, "submodule", "update", "-q", "--remote")
    tested.write("rest.bin", "d")
    tested.commit()
    tested.git("push", "-q", "origin", "main")

    run(actionlint, cwd=tested.path)
    run(python_tools / "check-jsonschema", "--builtin-schema", "gitlab-ci", tested.path / ".gitlab/agenteval.yml")
    for name, job in (("agenteval", "agenteval"), ("agenteval-drift", "drift")):
        steps = yaml.safe_load((tested.path / f".github/workflows/{name}.yml").read_text())["jobs"][job]["steps"]
        assert steps[0]["with"] == {
            "fetch-depth": 0,
            "submodules": "recursive",
            "lfs": True,
            "persist-credentials": False,
        }
    job = yaml.safe_load((tested.path / ".gitlab/agenteval.yml").read_text())["agenteval"]
    assert (job["variables"]["GIT_SUBMODULE_STRATEGY"], job["variables"]["GIT_SUBMODULE_DEPTH"]) == ("recursive", "0")

    # As a runner's clone, this one does not have base's LFS files.
    clone, remote = tmp_path / "clone", (tmp_path / "remote.git").as_uri()
    run("git", *local, "clone", "-q", "--recurse-submodules", "-b", "main", remote, clone)
    script = [line for line in job["before_script"] if line.startswith("git lfs install")]
    script.append(f"{OUR_BIN}/agenteval diff {base}..HEAD")
    assert shell("\n".join(script), clone, GIT_CONFIG_GLOBAL=tmp_path / "gitconfig") == 1

    # On GitHub, only the step that has the token can reach the remote.
    clone, settings = tmp_path / "github-clone", {"GIT_CONFIG_GLOBAL": tmp_path / "gitconfig"}
    assert (
        shell(f"git {' '.join(local)} clone -q --recurse-submodules -b main {remote} {clone}", tmp_path, **settings)
        == 0
    )
    event = {"BASE_SHA": base, "HEAD_SHA": "", "LFS_TOKEN": "the-jobs-token", "GITHUB_SERVER_URL": "http://127.0.0.1"}
    assert shell(steps[1]["run"], clone, **settings, **event) == 0
    (tmp_path / "remote.git").rename(tmp_path / "out-of-reach")
    assert shell(f"{OUR_BIN}/agenteval diff {base}..HEAD --no-cache", clone, **settings) == 1
    assert shell(f"grep -rq the-jobs-token .git {settings['GIT_CONFIG_GLOBAL']}", clone) == 1
