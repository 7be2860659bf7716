"""Submodules, LFS files, and files that come from the working tree."""

import pytest

from tests.harness.project import Project

DELTA = {"method": "delta"}
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "0" * 64 + "\nsize 4\n"


def add_submodule(owner, module, path):
    owner.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(module.path), path)


@pytest.fixture
def with_module(project, tmp_path):
    module = Project(tmp_path / "module")
    module.write("word.txt", "good")
    module.commit()
    add_submodule(project, module, "vendor/words")
    project.configure(agent={"command": "cat vendor/words/word.txt"}, gate=DELTA)
    project.task("kind", "good")
    project.branch()
    return project


def test_each_side_gets_its_own_commit_of_a_submodule(with_module):
    with_module.write("vendor/words/word.txt", "poor")
    done = with_module.cli("diff")
    assert done.code == 2 and "vendor/words has uncommitted edits" in done.err
    with_module.git("-C", "vendor/words", "commit", "-qam", "Worse")
    assert with_module.json("diff").statuses == {"kind": "regressed"}
    assert with_module.git("-C", "vendor/words", "status", "--porcelain") == ""


def test_a_submodule_that_the_branch_removed_is_still_found(with_module):
    with_module.git("rm", "-q", "vendor/words")
    assert with_module.only_trial("main")["passed"]


def test_a_submodule_inside_a_submodule(project, tmp_path):
    inner, outer = Project(tmp_path / "inner"), Project(tmp_path / "outer")
    inner.write("word.txt", "deep")
    inner.commit()
    add_submodule(outer, inner, "inner")
    outer.commit()
    add_submodule(project, outer, "outer")
    project.git("-c", "protocol.file.allow=always", "submodule", "update", "-q", "--init", "--recursive")
    project.configure(agent={"command": "cat outer/inner/word.txt"})
    project.task("kind", "deep")
    assert project.only_trial()["passed"]


def test_a_submodule_that_is_not_here_is_refused_by_name_unless_ignored(project):
    project.task("kind", "good")
    project.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},theme")
    (project.path / "theme").mkdir()
    done = project.cli("run")
    assert done.code == 2 and "submodule theme is needed at 1111111" in done.err
    project.configure(agent={"command": "cat prompt.txt", "ignore": "theme"})
    assert project.only_trial()["passed"]


def test_an_lfs_pointer_is_refused_by_name_until_it_can_be_smudged(project):
    project.write(".gitattributes", "prompt.txt filter=lfs\n*.png filter=lfs")
    project.write("prompt.txt", POINTER)
    project.write("docs/logo.png", POINTER)
    project.configure(agent={"command": "cat prompt.txt", "ignore": "docs"})
    project.task("kind", "good")
    project.commit()
    done = project.cli("run", "HEAD")
    assert done.code == 2 and "pointer in place of prompt.txt. Run `git lfs install`" in done.err
    project.git("config", "filter.lfs.smudge", "cat >/dev/null; echo good")
    assert project.only_trial("HEAD")["passed"]


def test_a_committed_env_file_or_included_file_is_the_versions_own(project):
    command = ["sh", "-c", "echo $TONE $(cat data/x data/y)"]
    project.configure(agent={"command": command, "env_file": "settings.cfg", "include": "data"})
    project.write("settings.cfg", "TONE=good")
    project.write("data/x", "1")
    project.task("kind", "good")
    project.commit()
    for name, content in {"settings.cfg": "TONE=poor", "data/x": "2", "data/y": "3"}.items():
        project.write(name, content)
    assert project.only_trial("HEAD")["answer"] == "good 13"


def test_a_missing_include_is_named(project):
    project.configure(agent={"python": "agent:answer", "include": "index.db"})
    project.task("kind", "good")
    done = project.cli("run")
    assert done.code == 2 and "agent.include: index.db is not in the working tree" in done.err
