"""A temporary project folder, with an environment of its own, and the processes started in it."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import venv
from collections.abc import Iterator
from pathlib import Path

from benchmarks.changes.case import Files
from benchmarks.changes.provider import KEY

TIME_LIMIT = 180
interrupted = threading.Event()  # set it to end the commands of every thread


class Folder:
    def __init__(self, home: Path, provider_url: str) -> None:
        self.home, self.root = home, home / "shop"
        self.root.mkdir()
        self._files: Files = {}
        self.env = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "HOME": str(home),
            "TMPDIR": str(home),
            "XDG_CACHE_HOME": str(home / "cache"),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_AUTHOR_NAME": "Benchmark",
            "GIT_AUTHOR_EMAIL": "benchmark@example.invalid",
            "GIT_COMMITTER_NAME": "Benchmark",
            "GIT_COMMITTER_EMAIL": "benchmark@example.invalid",
            "OPENAI_BASE_URL": f"{provider_url}/v1",
            "ANTHROPIC_BASE_URL": provider_url,
            "OPENAI_API_KEY": KEY,
        }

    def write(self, files: Files) -> None:
        """Replaces the files that were written last."""
        if any(name.startswith(".venv/") for name in files) and not (self.root / ".venv").exists():
            venv.create(self.root / ".venv", symlinks=True)
            self.env["PATH"] = os.pathsep.join([str(self.root / ".venv/bin"), self.env["PATH"]])
        for name in self._files.keys() - files.keys():
            (self.root / name).unlink()
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text.replace("<root>", str(self.root)), encoding="utf-8")
        self._files = files

    @contextlib.contextmanager
    def start(self, *command: str, stderr: int = subprocess.STDOUT) -> Iterator[subprocess.Popen[str]]:
        """The process's whole group is ended on leaving."""
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, cwd=self.root, env=self.env, stdin=pipe, stdout=pipe, stderr=stderr, text=True, process_group=0
        ) as process:
            try:
                yield process
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def run(self, *command: str, stdin: str | None = None, stderr: int = subprocess.STDOUT) -> tuple[int, str]:
        with self.start(*command, stderr=stderr) as process:
            for _ in range(TIME_LIMIT):
                if interrupted.is_set():
                    raise KeyboardInterrupt
                try:
                    output, _ = process.communicate(stdin, timeout=1)
                except subprocess.TimeoutExpired:
                    stdin = None
                else:
                    return process.returncode, output
        raise TimeoutError(f"`{' '.join(command)}` took over {TIME_LIMIT} s.")

    def must(self, *command: str) -> None:
        code, output = self.run(*command)
        if code:
            raise ChildProcessError(f"`{' '.join(command)}` exited {code}: {output}")


@contextlib.contextmanager
def temporary_folder(provider_url: str) -> Iterator[Folder]:
    home = Path(tempfile.mkdtemp(prefix="changes-")).resolve()
    try:
        yield Folder(home, provider_url)
    finally:
        shutil.rmtree(home, ignore_errors=True)
