"""Runs one case as a whole process, checks its model calls, and measures its time, memory and disk."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.cases import Case
from benchmarks.speed.repository import HERE, Repository
from tests.real.installs import node_modules_with, virtualenv_with

PACKAGES = ["openai", "pydantic-evals", "langgraph", "langchain-openai", "litellm", "fastapi", "uvicorn"]
CONCURRENCY = "10"
KEY = f"sk-{os.urandom(24).hex()}"  # long enough for agenteval to look for it in all that it stores


class CaseFailed(Exception):
    """A case did not do its work, so its time means nothing."""


class Sample(NamedTuple):
    """One measurement. A figure that was not taken is 0."""

    seconds: float
    cpu_seconds: float = 0
    memory_mb: float = 0  # the peak of the largest process
    disk_mb: float = 0
    calls: int = 0


class Timer:
    """Measures cases in a scratch folder, against the mock model at `mock`."""

    def __init__(self, scratch: Path, mock: str) -> None:
        self._scratch, self._mock = scratch, mock
        self._virtualenv = virtualenv_with("speed", PACKAGES)
        self._folders: dict[Repository, Path] = {}
        self._in_cache: dict[Repository, tuple[str, int, int]] = {}  # what last ran to its end there

    def measure(self, case: Case) -> Sample:
        if case.program in ("floor", "pydantic-evals"):
            self._compile_imports(case)
            return self._timed(case)
        work = (case.program, case.latency_ms, case.padding)
        if case.cached:
            if self._in_cache.get(case.repository) != work:
                self.measure(replace(case, cached=False))
            return self._timed(case)
        self._compile_imports(replace(case, program="floor"))
        self._forget(case.repository)
        if case.interrupted:
            return self._interrupted(case)
        sample = self._timed(case)
        self._in_cache[case.repository] = work
        return sample

    def _compile_imports(self, case: Case) -> None:
        """The packages are installed with no bytecode, and writing it must not be part of anyone's time."""
        done = self._virtualenv / f"compiled-{case.program}-{case.repository.shape}"
        if not done.exists():
            self._timed(Case(case.name, Repository(case.repository.shape, tasks=1), case.program))
            done.touch()

    def _folder(self, repository: Repository) -> Path:
        if repository not in self._folders:
            folder = self._scratch / str(len(self._folders)) / "project"
            repository.create(folder)
            if repository.shape == "node":
                shutil.copytree(node_modules_with("speed-node", ["openai"]), folder / "node_modules", symlinks=True)
            self._folders[repository] = folder
        return self._folders[repository]

    def _forget(self, repository: Repository) -> None:
        """Makes the next command the repository's first: it has no cache, checkout or history."""
        folder = self._folder(repository)
        self._in_cache.pop(repository, None)
        for stored in (".git/agenteval", ".agenteval/runs", "../cache"):
            shutil.rmtree(folder / stored, ignore_errors=True)
        subprocess.run(["git", "update-ref", "-d", "refs/notes/agenteval"], cwd=folder, check=True)

    def _command(self, case: Case) -> list[str]:
        agenteval = [sys.executable, "-m", "agenteval"]
        shape, tasks = case.repository.shape, str(case.repository.tasks)
        if case.program == "run":
            return [*agenteval, "run", "--threshold", "1", "--concurrency", CONCURRENCY]
        if case.program == "diff":
            return [*agenteval, "diff", "HEAD~1..HEAD", "--concurrency", CONCURRENCY]
        if shape == "node":
            return ["node", str(HERE / "floor.mjs"), tasks, CONCURRENCY]
        python = str(self._virtualenv / "bin/python")
        return [python, str(HERE / "contenders.py"), case.program, shape, tasks, CONCURRENCY]

    def _start(self, case: Case, prefix: list[str]) -> subprocess.Popen[bytes]:
        folder = self._folder(case.repository)
        env = os.environ | {
            "OPENAI_BASE_URL": f"{self._mock}/{case.latency_ms}/{case.padding}/v1",
            "OPENAI_API_KEY": KEY,
            "VIRTUAL_ENV": str(self._virtualenv),
            "XDG_CACHE_HOME": str(folder.parent / "cache"),
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or its import downloads a list
        }
        for name in ("PYTHONDONTWRITEBYTECODE", "AGENTEVAL_CACHE_DIR"):
            env.pop(name, None)
        with (self._scratch / "output").open("w") as output:
            return subprocess.Popen([*prefix, *self._command(case)], cwd=folder, env=env, stdout=output, stderr=output)

    def _calls_so_far(self) -> int:
        with urllib.request.urlopen(f"{self._mock}/count") as reply:
            return json.load(reply)

    def _timed(self, case: Case) -> Sample:
        self._folder(case.repository)  # it is made before the clock starts
        # `getrusage` leaves out the CPU time of forks that are killed with their worker, and those call the model.
        cpu_log = self._scratch / "cpu"
        perf = ["perf", "stat", "-x,", "-e", "task-clock", "-o", str(cpu_log)] if shutil.which("perf") else []
        before = self._calls_so_far()
        with _free_space(self._scratch) as free:
            began = time.perf_counter()
            with self._start(case, perf) as process:
                _, status, usage = os.wait4(process.pid, 0)
                process.returncode = os.waitstatus_to_exitcode(status)
            seconds = time.perf_counter() - began
        if process.returncode:
            raise CaseFailed(f"It exited {process.returncode}:\n{(self._scratch / 'output').read_text()[-3000:]}")
        calls = self._calls_so_far() - before
        if calls not in case.allowed_calls:
            raise CaseFailed(f"It made {calls} model calls for {case.repository.tasks} tasks.")
        cpu_seconds = float(cpu_log.read_text().splitlines()[-1].split(",")[0]) / 1000 if perf else 0
        memory_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        disk_bytes = free[0] - min(free) if case.repository.other_files and not case.cached else 0
        return Sample(seconds, cpu_seconds, memory_bytes / 1e6, disk_bytes / 1e6, calls)

    def _interrupted(self, case: Case) -> Sample:
        before = self._calls_so_far()
        enough = before + max(1, case.repository.tasks // 10)
        with self._start(case, []) as process:
            while process.poll() is None and self._calls_so_far() < enough:
                time.sleep(0.05)
            began = time.perf_counter()
            process.send_signal(signal.SIGINT)
        if process.returncode != 130:
            raise CaseFailed(f"It exited {process.returncode}, and not 130.")
        return Sample(time.perf_counter() - began, calls=self._calls_so_far() - before)


@contextmanager
def _free_space(folder: Path) -> Iterator[list[int]]:
    """The free bytes on the folder's disk, at the start and then 20 times a second. Copies that are removed show."""
    free = [shutil.disk_usage(folder).free]
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(0.05):
            free.append(shutil.disk_usage(folder).free)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield free
    finally:
        stop.set()
        watcher.join()
