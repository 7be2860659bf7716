"""Keeps the processes that an agent starts on its version's code, even if their environment is cleared.

A worker's variables send imports to its checkout, but a child may start without them. Three things cover that. Python
and Node parents put the variables back (worker/spawning.py, watch.cjs). The `python` on PATH belongs to a wrapper
virtualenv that needs no variable. And a monitor thread detects the real Python starting without them.

Only Python and Node are watched. The monitor works only on Linux, only for the agent's interpreter, and only if the
process lives for about 15 ms.
"""

import json
import os
import re
import shlex
import shutil
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from agenteval.core.errors import AgentevalError
from agenteval.versions.version import WORKER_DIR

_SITE = str(WORKER_DIR / "site")
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_IGNORES_VARIABLES = re.compile(r"-[bBdOPqsuv]*[IE]")
# Both a shell script and a Python program, as the console script that it wraps may be run either way.
_SCRIPT = """\
#!/bin/sh
'''exec' {command} "$@"
' '''
__import__("runpy").run_path({script!r}, run_name="__main__")
"""
_POLL_SECONDS = 0.015  # about what Python takes to start
# A new process is checked repeatedly for this long, since a shell may still exec another program.
_RECHECK_SECONDS = 1


def make_wrapper_venv(folder: Path, python: Mapping[str, Any], layout: str) -> None:
    """Makes an empty virtualenv whose Python sets the checkout's layout, then uses the real one's packages."""
    shutil.rmtree(folder, ignore_errors=True)
    programs, site = folder / "bin", folder / "lib" / python["library"] / "site-packages"
    programs.mkdir(parents=True)
    site.mkdir(parents=True)
    # System packages are left out, or they would come before the project's.
    settings = f"home = {python['home']}\ninclude-system-site-packages = false\n"
    (folder / "pyvenv.cfg").write_text(settings, encoding="utf-8")
    (folder / "files").touch()
    start = f"import os, sys; os.environ['AGENTEVAL_LAYOUT'] = {layout!a}; sys.path.insert(0, {_SITE!a})\n"
    (site / "agenteval.pth").write_text(start)
    real = Path(python["executable"])
    for name in {real.name, *filter(_PYTHON.fullmatch, os.listdir(real.parent))}:
        if (real.parent / name).resolve() == real.resolve() or Path(python["prefix"], "pyvenv.cfg").exists():
            (programs / name).symlink_to(real.resolve())
    for script in _console_scripts(Path(python["scripts"]), real.parent):
        wrapper = programs / script.name
        if not wrapper.exists():  # an existing one may be a link to the user's file, which must not be overwritten
            command = shlex.join([str(programs / real.name), str(script)])
            wrapper.write_bytes(os.fsencode(_SCRIPT.format(command=command, script=str(script))))
            wrapper.chmod(0o755)


def _console_scripts(folder: Path, interpreters: Path) -> Iterator[Path]:
    # Installers write the second form where the path is long or has a space.
    start = re.compile(rb"""#!(/bin/sh\n'''exec' ["']?)?%s/python""" % re.escape(os.fsencode(interpreters)))
    for path in filter(Path.is_file, folder.glob("*")):
        with suppress(OSError), path.open("rb") as file:
            if start.match(file.read(1000)):
                yield path


def _read_process(pid: int, name: str) -> str:
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return os.fsdecode(file.read())
    return ""


def _processes() -> set[int]:
    with suppress(OSError):
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}
    return set()


def _ancestors(pid: int) -> Iterator[int]:
    while status := _read_process(pid, "stat"):
        pid = int(status.rpartition(")")[2].split()[1])
        if not pid:
            return
        yield pid


def descendants(pid: int) -> list[int]:
    return [other for other in _processes() if pid in _ancestors(other)]


class Children:
    """Keeps one version's child processes on its code, and detects a Python that started without that isolation."""

    def __init__(self) -> None:
        self._wrapper_venvs: set[Path] = set()
        self._escaped: str | None = None
        self._monitor: threading.Thread | None = None
        self._closed = threading.Event()

    def variables(self, layout: Mapping[str, Any], probe: Mapping[str, Any], path: str) -> dict[str, str]:
        """The environment variables for a worker with this layout and search path."""
        top = Path(layout["checkout"])
        python, folder = _moved(probe["interpreter"], top), top.with_name("python")
        text = json.dumps({**layout, "interpreter": python, "wrapper_venv": str(folder)})
        if folder not in self._wrapper_venvs or not folder.exists():
            make_wrapper_venv(folder, python, text)
            self._wrapper_venvs = self._wrapper_venvs | {folder}
        if not self._monitor and _leads_to(probe["roots"], layout["others"]) and os.path.isdir("/proc"):
            self._monitor = threading.Thread(
                target=self._monitor_processes, args=[python["executable"], _processes()], daemon=True
            )
            self._monitor.start()
        return {"AGENTEVAL_LAYOUT": text, "PATH": os.pathsep.join([str(folder / "bin"), path])}

    def _monitor_processes(self, executable: str, known: set[int]) -> None:
        programs = os.path.realpath(os.path.dirname(executable))
        first_seen = dict.fromkeys(known, 0.0)
        while not self._closed.wait(_POLL_SECONDS) and not self._escaped:
            now = time.monotonic()
            first_seen = {pid: first_seen.get(pid, now) for pid in _processes()}
            for pid in (pid for pid, at in first_seen.items() if now - at < _RECHECK_SECONDS):
                if (command := _unwatched_python(pid, programs)) and self._is_ours(pid):
                    self._escaped = command

    def _is_ours(self, pid: int) -> bool:
        environments = (_read_process(ancestor, "environ") for ancestor in _ancestors(pid))
        return any(json.dumps(str(folder)) in found for found in environments for folder in self._wrapper_venvs)

    def require_none_escaped(self) -> None:
        if self._escaped:
            raise AgentevalError(
                f"The agent started `{self._escaped}` without agenteval's variables. That Python imports the project "
                "from the working tree, so both sides would run the same code.\nStart it as `python` from PATH or as "
                "sys.executable, or give each version a virtualenv of its own with agent.setup."
            )

    def close(self) -> None:
        self._closed.set()


def _moved(python: Mapping[str, Any], top: Path) -> dict[str, Any]:
    """The interpreter's description, with its paths moved to the checkout at `top`.

    A virtualenv that `setup` made is copied with its checkout.
    """

    def moved(path: str) -> str:
        if not Path(path).is_relative_to(checkouts := top.parent.parent):
            return path
        return str(top.joinpath(*Path(path).relative_to(checkouts).parts[2:]))

    paths = {key: moved(python[key]) for key in ("executable", "prefix", "scripts")}
    return {**python, **paths, "sites": list(map(moved, python["sites"]))}


def _leads_to(roots: Sequence[str], working_trees: Sequence[str]) -> bool:
    return any(Path(root).is_relative_to(top) for root in roots for top in working_trees)


def _unwatched_python(pid: int, programs: str) -> str | None:
    """The process's program, if that is a Python in this folder which will not load worker/site."""
    line = _read_process(pid, "cmdline")
    program, option, *_ = [*line.split("\0"), ""]
    if "/" not in program or not _PYTHON.fullmatch(os.path.basename(program)):
        return None
    try:
        if os.path.realpath(os.path.join(f"/proc/{pid}/cwd", os.path.dirname(program))) != programs:
            return None
    except OSError:  # it has ended, or is another user's
        return None
    environment = _read_process(pid, "environ")
    watched = _SITE in environment and "AGENTEVAL_LAYOUT=" in environment and not _IGNORES_VARIABLES.match(option)
    return None if watched or line != _read_process(pid, "cmdline") else program  # it may have ended meanwhile
