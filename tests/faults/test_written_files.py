"""An agent that writes in its checkout gets clean files for each trial, with few copies and few restarts."""

import asyncio
import os
import shutil
import threading
import time
from contextlib import closing

import pytest

from agenteval.runner.environments import copying
from agenteval.runner.environments.folders import WorkFolders
from agenteval.runner.environments.preparation import Preparation
from agenteval.versions.project import Project
from tests.faults.test_independent_trials import answers, run

EDITS = {
    "append": "open('prompt.txt', 'a').write('+')",
    "in place": "open('prompt.txt', 'r+').write('f')",
    "child": "os.system('echo more >> prompt.txt')",
    "sqlite": "import sqlite3; open('prompt.txt', 'w'); sqlite3.connect('prompt.txt').execute('create table t (a)')",
    "node": """os.system("node -e 'fs.appendFileSync(`prompt.txt`, `+`)'")""",
    "mmap": "import mmap; global m; f = open('prompt.txt', 'r+'); m = mmap.mmap(f.fileno(), 0); m[0] = 102",
}


def counts_loads(tmp_path):
    return f"with open({str(tmp_path / 'loads')!r}, 'a') as log: log.write('x')"


@pytest.mark.parametrize("edit", EDITS)
def test_a_worker_stays_after_a_write_and_its_next_trial_finds_clean_files(project, tmp_path, edit):
    if edit == "node" and not shutil.which("node"):
        pytest.skip("Node is not installed")
    body = f"""\
before = open("prompt.txt").read()
open("agent.log", "x").close()
{EDITS[edit]}
return before + " " + str(open("prompt.txt", "rb").read() != b"good")"""
    assert answers(run(project, counts_loads(tmp_path), body, names="abcd")) == ["good True"] * 4
    assert (tmp_path / "loads").read_text() == "xx"  # once in the checkout, and once in its copy
    assert (project.path / "prompt.txt").read_text() == "good"


MAPS_A_FILE = """\
import ctypes, mmap
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
with open("prompt.txt") as file:
    address = libc.mmap(None, ctypes.c_size_t(4), mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), ctypes.c_long(0))"""


@pytest.mark.parametrize(
    ("loading", "read", "write"),
    [
        ("os.makedirs('output')", "open('prompt.txt').read()", "open('output/report', 'x')"),
        ("os.chdir('data')", "open('word').read()", "os.chmod('.', 0o700)"),
        (MAPS_A_FILE, "ctypes.string_at(address, 4).decode()", "open('prompt.txt', 'r+').write('poor')"),
    ],
    ids=["wrote as it loaded", "its working folder is replaced", "maps the file"],
)
def test_a_worker_that_a_reset_would_harm_is_replaced(project, loading, read, write):
    project.write("data/word", "good")
    assert answers(run(project, loading, f"said = {read}\n{write}\nreturn said")) == ["good"] * 3


def test_a_reused_process_is_replaced_after_a_write(project):
    body = "seen.append(open('agent.log', 'x'))\nreturn str(len(seen))"
    assert answers(run(project, "seen = []", body, {"python": "agent:answer", "reuse": True})) == ["1"] * 3


@pytest.mark.parametrize(("given_back", "copies"), [(True, 1), (False, 3)])
def test_another_copy_is_made_only_if_none_comes_free(project, monkeypatch, given_back, copies):
    opened, new_copy = Project(project.path), WorkFolders._new_copy
    preparation = Preparation(opened.version(opened.revisions.resolve("HEAD")), dict(os.environ), b"")
    folders = WorkFolders(preparation)
    monkeypatch.setattr(WorkFolders, "_new_copy", lambda *given: time.sleep(0.3) or new_copy(*given))

    async def trial():
        folder = await folders.take()
        (folder.top / "tally").touch(exist_ok=False)
        if given_back:
            folders.give_back(folder)
        return folder

    async def three_at_once():
        await trial()
        return await asyncio.gather(trial(), trial(), trial())

    with closing(preparation), closing(folders):
        assert len(set(asyncio.run(three_at_once()))) == copies


def test_a_copy_keeps_modes_and_times_and_leads_nowhere_into_its_source(tmp_path):
    source, target = tmp_path / "source", tmp_path / "target"
    (source / "deep").mkdir(parents=True)
    (source / "deep/run").touch(0o750)
    os.utime(source / "deep/run", (1, 1))
    (source / "deep/absolute").symlink_to(source / "deep/run")
    (source / "relative").symlink_to("deep")
    (source / "outside").symlink_to(tmp_path)
    os.mkfifo(source / "deep/pipe")
    (source / "deep").chmod(0o555)
    copying.copy(source, target, "")
    copied = (target / "deep/run").stat()
    assert (copied.st_mode & 0o777, copied.st_mtime, copied.st_nlink) == (0o750, 1, 1)
    assert sorted(os.listdir(target / "deep")) == ["absolute", "run"]
    assert (target / "deep").stat().st_mode & 0o200
    links = [os.readlink(target / name) for name in ("deep/absolute", "relative", "outside")]
    assert links == [str(target / "deep/run"), "deep", str(tmp_path)]
    with pytest.raises(OSError, match="missing"):
        copying.copy(source, tmp_path / "missing/target", "")


def test_a_folder_is_copied_while_a_service_makes_and_removes_files_in_it(tmp_path):
    source, stop = tmp_path / "source", threading.Event()
    source.mkdir()
    for number in range(100):
        (source / str(number)).touch()

    def serve():
        while not stop.is_set():
            (source / "journal").touch()
            (source / "journal").unlink()

    service = threading.Thread(target=serve)
    service.start()
    try:
        for number in range(10):
            copying.copy(source, tmp_path / str(number), "")
            assert len(set(os.listdir(tmp_path / str(number))) - {"journal"}) == 100
    finally:
        stop.set()
        service.join()
