"""Each side runs its own code, and the user's files are left alone."""

import shutil
import subprocess
import sys
import venv

import pytest

from tests.harness.project import Project

DELTA = {"method": "delta"}
FINDER = """\
import importlib.util, sys
class Finder:
    def find_spec(self, name, path=None, target=None):
        if name == "words":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.append(Finder())
"""


def scores(project, *args, **options):
    done = project.json("diff", *args, **options)
    return done.json["base"]["score"], done.json["head"]["score"]


def virtualenv(folder):
    venv.create(folder, symlinks=True)
    return next(folder.glob("lib/*/site-packages"))


@pytest.mark.parametrize("agent", [{"python": "agent:answer"}, {"command": ".venv/bin/python agent.py"}])
@pytest.mark.parametrize("route", ["pth", "finder", "pythonpath"])
def test_base_runs_base_code_however_the_project_is_installed(empty, monkeypatch, agent, route):
    package = empty.write("lib/words/__init__.py", "from .inner import WORD")
    empty.write("lib/words/inner.py", "WORD = 'good'")
    empty.write("agent.py", "from words import WORD\nprint(WORD)\ndef answer(message): return WORD")
    empty.write(".gitignore", ".venv")
    empty.configure(agent=agent, gate=DELTA)
    empty.task("kind", "good")
    empty.branch()
    site = virtualenv(empty.path / ".venv")
    if route == "pythonpath":
        monkeypatch.setenv("PYTHONPATH", "lib")
    else:
        (site / "finder.py").write_text(FINDER.format(str(package)))
        (site / "project.pth").write_text("import finder" if route == "finder" else str(empty.path / "lib"))
    empty.write("lib/words/inner.py", "WORD = 'poor'")
    assert scores(empty) == (1, 0)


def test_a_real_editable_install_with_a_src_layout(empty):
    empty.write(
        "pyproject.toml",
        "[project]\nname='shop'\nversion='1'\n[build-system]\nbuild-backend='hatchling.build'\nrequires=[]",
    )
    empty.write("src/shop/__init__.py", "def answer(message): return 'good'")
    empty.write(".gitignore", ".venv")
    empty.configure(agent={"python": "shop:answer"}, gate=DELTA)
    empty.task("kind", "good")
    empty.branch()
    install = ["install", "-q", "--no-index", "--no-build-isolation", "--target", virtualenv(empty.path / ".venv")]
    subprocess.run([sys.executable, "-m", "pip", *install, "-e", empty.path], check=True)
    empty.write("src/shop/__init__.py", "def answer(message): return 'poor'")
    assert scores(empty) == (1, 0)


def test_stops_where_the_agent_is_not_the_checkouts(project, monkeypatch):
    project.task("kind", "good")
    project.write("agent.py", f"def answer(message): return open({str(project.path / 'prompt.txt')!r}).read()")
    done = project.cli("run")
    assert done.code == 2 and "prompt.txt, which is not in that version's checkout" in done.err
    shutil.move(project.write("agent.py", "def answer(message): return 'good'"), project.path.parent)
    monkeypatch.setenv("PYTHONPATH", str(project.path.parent))
    assert project.cli("run").code == 2


def test_the_users_files_index_and_stash_are_untouched(project):
    project.task("kind", "good")
    project.write("agent.py", "def answer(message):\n    open('litter', 'w')\n    return open('prompt.txt').read()")
    project.branch()
    project.write("prompt.txt", "stashed")
    project.git("stash")
    project.write("prompt.txt", "staged")
    project.git("add", "prompt.txt")
    project.write("prompt.txt", "good, edited")
    project.write("untracked.py", "")
    project.write(".git/hooks/post-checkout", "#!/bin/sh\nexit 1").chmod(0o755)

    def state():
        asked = [project.git(*command.split()) for command in ("status -s", "stash list", "worktree list", "diff")]
        return asked, (project.path / ".git/index").read_bytes()

    before = state()
    done = project.json("diff")
    assert (done.code, done.json["head"]["dirty"], done.json["base"]["dirty"], state()) == (0, True, False, before)


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_hides_is_seen(project, flag):
    project.task("kind", "good")
    project.git("update-index", flag, "prompt.txt")
    project.write("prompt.txt", "poor")
    assert project.only_trial()["score"] == 0


def test_a_reused_checkout_holds_nothing_of_the_last_run(project):
    project.task("kind", "good False")
    project.write(
        "agent.py",
        """\
        import os
        def answer(message):
            said = f"{open('prompt.txt').read()} {os.path.exists('litter')}"
            open('litter', 'w'), open('prompt.txt', 'w').write('poor')
            return said
        """,
    )
    assert [project.only_trial("--no-cache")["score"] for _ in range(2)] == [1, 1]


def test_the_fingerprint_survives_an_amend_and_ignores_what_it_is_told_to(project):
    project.configure(agent={"python": "agent:answer", "ignore": ["docs/", "*.md"]})
    project.task("kind", "good")
    before = project.json("run").json
    project.task("other", "good")
    project.write("docs/a.txt", "")
    project.write("README.md", "")
    project.commit()
    project.git("commit", "--amend", "-m", "Reworded")
    after = project.json("run").json
    assert (after["fingerprint"], after["usage"]["cached_trials"]) == (before["fingerprint"], 1)


def test_monorepo_sha256_and_a_hooks_environment(tmp_path, upstream, monkeypatch):
    top = Project(tmp_path / "mono", "--object-format=sha256")
    top.write("shared/word.txt", "good")
    top.write("bot/agent.py", "def answer(message): return open('../shared/word.txt').read()")
    top.write("bot/.agenteval/config.yaml", {"agent": {"python": "agent:answer"}, "gate": DELTA})
    top.write("bot/tasks/a.yaml", {"id": "a", "description": "hi", "evaluation": {"must_contain": "good"}})
    top.commit()
    top.git("worktree", "add", "-q", "-b", "feature", "../linked")
    top.write("../linked/shared/word.txt", "poor")
    monkeypatch.setenv("GIT_DIR", str(top.path / ".git"))
    assert scores(top, cwd="../linked/bot/tasks") == (1, 0)


def test_setup_runs_once_a_version_and_never_leaves_stale_code(project, tmp_path):
    setup = f"echo ran >> {tmp_path}/log; mkdir -p built; cp prompt.txt built/"
    project.configure(agent={"command": "cat built/prompt.txt", "setup": setup}, gate=DELTA)
    project.task("kind", "good")
    project.branch()
    for word in ("poor", "poor", "weak", "sour"):
        project.write("prompt.txt", word)
        assert scores(project, "--no-cache") == (1, 0)
    assert (tmp_path / "log").read_text().count("ran") == 4


def test_env_file_and_include_come_from_the_working_tree(project):
    project.configure(agent={"python": "agent:answer", "env_file": "local.cfg", "include": ["data"]})
    project.write("agent.py", "import os\ndef answer(m): return os.environ['REGION'] + open('data/x').read()")
    project.write(".gitignore", "data")
    project.task("kind", "eu1")
    project.commit()
    project.write("local.cfg", "\ufeffexport REGION='eu'\r\n")
    project.write("data/x", "1")
    done = project.json("run")
    assert (done.tasks["kind"]["score"], done.json["dirty"]) == (1, False)
    project.write("data/x", "22")
    assert project.only_trial("HEAD")["answer"] == "eu22"
    project.write("local.cfg", "REGION=us")
    assert project.only_trial("HEAD")["answer"] == "us22"
