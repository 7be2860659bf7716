"""`dask scheduler` and `dask worker` processes on loopback."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.harness.processes import eventually

WORKER_KEY = "sk-only-the-workers-have-this"
_QUIET = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class DaskCluster:
    def __init__(self, folder):
        self.folder = folder
        self.workers = []
        self._processes = []
        details = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", ["scheduler", "--port", "0", "--scheduler-file", details], {})
        assert eventually(lambda: details.exists() and details.read_text().endswith("}"))
        self.address = json.loads(details.read_text())["address"]

    def add_workers(self, *environments, threads=4):
        """Each has a folder of its own, and only the variables given here."""
        names = [f"worker{len(self.workers) + offset}" for offset in range(len(environments))]
        for name, env in zip(names, environments, strict=True):
            arguments = ["worker", self.address, "--nthreads", threads, "--no-nanny", "--local-directory", "."]
            self.workers.append(self._start(name, arguments, {"OPENAI_API_KEY": WORKER_KEY, "WORKER": name, **env}))
        assert eventually(lambda: all("Registered to" in self.log(name) for name in names))

    def _start(self, name, arguments, env):
        (home := self.folder / name).mkdir()
        command = [Path(sys.executable).with_name("dask"), *map(str, arguments), *_QUIET]
        env = {"PATH": os.environ["PATH"], "HOME": str(home), **env}
        with (self.folder / f"{name}.log").open("w") as log:
            self._processes.append(
                subprocess.Popen(command, cwd=home, env=env, stdout=log, stderr=log, start_new_session=True)
            )
        return self._processes[-1]

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def close(self):
        for process in self._processes:
            with suppress(ProcessLookupError):
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()
