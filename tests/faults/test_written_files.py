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
from agenteval.runner.environments.writes import NotifiedWrites, ScannedWrites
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


@pytest.fixture
def folders(project, monkeypatch):
    """A copy takes 0.3 s, so the pause after one is 0.6 s or a little more."""
    opened, new_copy = Project(project.path), WorkFolders._new_copy
    preparation = Preparation(opened.version(opened.revisions.resolve("HEAD")), dict(os.environ), b"")
    monkeypatch.setattr(WorkFolders, "_new_copy", lambda *given: time.sleep(0.3) or new_copy(*given))
    with closing(preparation), closing(WorkFolders(preparation)) as folders:
        yield folders


async def write_in_a_folder(folders, gives_back):
    folder = await folders.take()
    (folder.top / "tally").touch(exist_ok=False)
    if gives_back:
        folders.give_back(folder)
    return folder


@pytest.mark.parametrize(("given_back", "copies"), [(True, 1), (False, 3)])
def test_another_copy_is_made_only_if_none_comes_free(folders, given_back, copies):
    async def three_at_once():
        await write_in_a_folder(folders, given_back)
        return await asyncio.gather(*(write_in_a_folder(folders, given_back) for _ in range(3)))

    assert len(set(asyncio.run(three_at_once()))) == copies


def test_a_copy_is_put_off_while_the_queue_shortens_fast(folders):
    served = []

    async def trial():
        folder = await folders.take()
        served.append((folder, time.monotonic(), folders._pause))
        if len(served) < 3:  # the third keeps it, and so the fourth needs another
            folders.give_back(folder)

    async def four_at_once():
        await write_in_a_folder(folders, gives_back=True)
        await asyncio.gather(*(trial() for _ in range(4)))

    asyncio.run(four_at_once())
    used, times, pauses = zip(*served, strict=True)
    assert used[0] is used[1] is used[2] is not used[3]
    assert times[3] - times[0] > 2 * pauses[0]  # three waited as the first pause began, and one as it ended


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


def write_through_a_link(top):
    os.link(top / "old", top / "link")
    (top / "link").write_text("new")


def replace_by_a_new_file(top):
    (top / "old").unlink()
    (top / "old").touch()


@pytest.mark.parametrize("kind", [NotifiedWrites, ScannedWrites])
@pytest.mark.parametrize(
    ("write", "undone"),
    [
        (lambda top: (top / "logs/today").mkdir(parents=True), True),
        (lambda top: (top / "old").write_text("new"), False),
        (lambda top: (top / "agent.log").rename(top / "old"), False),
        (replace_by_a_new_file, False),
        (write_through_a_link, False),
    ],
)
def test_removing_what_was_written_undoes_only_additions(tmp_path, kind, write, undone):
    (tmp_path / "old").write_text("old")
    with closing(kind(tmp_path)) as writes:
        time.sleep(0.02)  # a file's times come from a coarse clock
        (tmp_path / "agent.log").write_text("a line")
        write(tmp_path)
        assert not writes.is_undone()
        for path in copying.outermost(writes.paths()):
            copying.discard(tmp_path / path)
        assert writes.is_undone() == undone


@pytest.mark.parametrize(("written", "setups"), [("built/agent.log", 1), ("built/index", 2)])
def test_setup_runs_again_only_if_a_file_that_was_there_is_changed(project, tmp_path, written, setups):
    setup = f"printf x >> {tmp_path}/setups; mkdir -p built; printf made > built/index"
    body = f"""\
found = " ".join([*os.listdir("built"), open("built/index").read()])
open({written!r}, "a").write("+")
return found"""
    assert answers(run(project, "", body, {"python": "agent:answer", "setup": setup})) == ["index made"] * 3
    assert (tmp_path / "setups").read_text() == "x" * setups
