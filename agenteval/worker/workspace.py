"""A trial's copy of a task's folder: making it, telling what changed, and running commands in it."""

from __future__ import annotations

import base64
import contextlib
import difflib
import os
import shutil
import signal
import stat
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from . import home

VARIABLE = "AGENTEVAL_WORKSPACE"
_prefix = ""  # the start of each workspace's path
_GENERATED_FOLDERS = {".git", ".venv", "node_modules", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_MODIFIED = 1_600_000_000  # a fixed time, or a listing of the folder would defeat the cache
LONGEST_PATCH = 50_000
LARGEST_SHOWN = 200_000
LONGEST_OUTPUT = 2000
MOST_ADDED = 5000

EncodedFiles = dict[str, str]  # each one's mode as git writes it, a space, and its content in base64


def place_beside(launcher_top: str) -> None:
    """Workspaces get their launcher's name, so that they are removed with its folder."""
    global _prefix
    _prefix = os.path.join(os.path.dirname(launcher_top), f"agenteval-workspace-{home.launcher_name(launcher_top)}")


def enter(path: str | None) -> None:
    if path:
        os.environ[VARIABLE] = path
    else:
        os.environ.pop(VARIABLE, None)


def create(files: EncodedFiles) -> dict[str, Any]:
    top = Path(_prefix + os.urandom(4).hex())
    top.mkdir(mode=0o700)
    # Links come last, so that nothing is written through one.
    for name, (mode, content) in sorted(_decoded(files).items(), key=lambda file: file[1][0] == "120000"):
        path = top / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode == "120000":
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(int(mode[-3:], 8))
    for path in (*top.rglob("*"), top):
        os.utime(path, (_MODIFIED, _MODIFIED), follow_symlinks=False)
    return {"path": str(top)}


def changes(path: str, files: EncodedFiles) -> dict[str, Any]:
    before, top = _decoded(files), Path(path)
    added = sorted(set(_paths_in(path)) - set(before))
    changed: dict[str, str] = {}
    patch, size = [], 0
    for name in sorted({*before, *added[:MOST_ADDED]}):
        old = before.get(name)
        new = _read(top / name, max(LARGEST_SHOWN, len(old[1]) if old else 0) + 1)
        if old != new:
            if old and new:
                changed[name] = "modified"
            else:
                changed[name] = "deleted" if old else "added"
            if size <= LONGEST_PATCH:
                patch.append(_patch(name, old, new))
                size += len(patch[-1])
    text, cut = "".join(patch), size > LONGEST_PATCH
    return {"changes": changed, "unlisted": len(added[MOST_ADDED:]), "patch": text[:LONGEST_PATCH], "patch_cut": cut}


def run(path: str, command: str, seconds: float) -> dict[str, Any]:
    """Runs a shell command in the workspace.

    `exit_code` is null where time ran out.
    """
    os.makedirs(path, exist_ok=True)  # the agent may have removed it
    _remove_bytecode(path)
    code, env = None, {**os.environ, VARIABLE: path, "PWD": path}
    env.pop("PYTHONPYCACHEPREFIX", None)  # bytecode that is kept there cannot be removed
    with tempfile.TemporaryFile() as out:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
        with subprocess.Popen(["sh", "-c", command], cwd=path, env=env, start_new_session=True, **streams) as process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                code = process.wait(seconds)
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
        out.seek(max(0, out.seek(0, os.SEEK_END) - LONGEST_OUTPUT))
        return {"exit_code": code, "output": out.read().decode(errors="replace").replace(path + os.sep, "")}


def _remove_bytecode(top: str) -> None:
    """Python trusts bytecode while its source has the same size and second, so it can miss the agent's last edit."""
    for parent, folders, _ in os.walk(top):
        if "__pycache__" in folders:
            shutil.rmtree(os.path.join(parent, "__pycache__"), ignore_errors=True)
        folders[:] = [name for name in folders if name not in _GENERATED_FOLDERS]


def remove(path: str) -> dict[str, Any]:
    home.remove(path)
    return {}


def _decoded(files: EncodedFiles) -> dict[str, tuple[str, bytes]]:
    return {name: (file[:6], base64.b64decode(file[7:])) for name, file in files.items()}


def _paths_in(top: str) -> list[str]:
    found = []
    for parent, folders, names in os.walk(top):
        folders[:] = [name for name in folders if name not in _GENERATED_FOLDERS]
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        found += [os.path.relpath(os.path.join(parent, name), top) for name in (*names, *links)]
    return found


def _read(path: Path, most: int) -> tuple[str, bytes] | None:
    """None for what is absent, or is no file or link."""
    with contextlib.suppress(OSError):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return "120000", os.fsencode(os.readlink(path))
        if stat.S_ISREG(mode):
            with path.open("rb") as file:
                return "100755" if mode & stat.S_IXUSR else "100644", file.read(most)
    return None


def _patch(name: str, old: tuple[str, bytes] | None, new: tuple[str, bytes] | None) -> str:
    header = f"--- {f'a/{name}' if old else '/dev/null'}\n+++ {f'b/{name}' if new else '/dev/null'}\n"
    contents = [file[1] if file else b"" for file in (old, new)]
    if any(b"\0" in content or len(content) > LARGEST_SHOWN for content in contents):
        return f"{header}(binary, or too large to show)\n"
    was, now = (content.decode(errors="replace").splitlines() for content in contents)
    return header + "".join(f"{line}\n" for line in list(difflib.unified_diff(was, now, lineterm=""))[2:])
