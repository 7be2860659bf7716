"""A worker's own home and temporary folders: making them, and putting them back after each trial.

Their paths stay the same for the worker's life, since a library may have computed one while it was imported.
runner/environments/homes.py says what is passed through to them.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import re
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterator, Mapping
from typing import Any

PREFIX = "agenteval-home-"  # then 8 digits that name the launcher, and 8 that name the worker
PLAN_FILE = "plan.json"
PARTS = ("home", "tmp")
XDG_FOLDERS = {
    "XDG_CONFIG_HOME": "home/.config",
    "XDG_CACHE_HOME": "home/.cache",
    "XDG_DATA_HOME": "home/.local/share",
    "XDG_STATE_HOME": "home/.local/state",
}

# `variables` maps each variable to a path in the new folder, and `real` maps such paths to the user's own.
# `entries` lists how each path is made ("copy", "link", "token" or "text"), the path, and its source.
Plan = Mapping[str, Any]


def furnish(top: str, plan: Plan) -> dict[str, str]:
    """Fills an empty folder, and returns the variables that lead to it."""
    for path in plan["variables"].values():
        os.makedirs(os.path.join(top, path), 0o700, exist_ok=True)
    for how, path, source in plan["entries"]:
        target = os.path.join(top, path)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if how == "text":
            with open(target, "w", encoding="utf-8") as file:
                file.write(source)
        elif how == "copy":
            with contextlib.suppress(FileNotFoundError, PermissionError):  # the agent could not have read it either
                _copy(source, target)
        else:
            os.symlink(source, target)
    return {name: os.path.join(top, path) for name, path in plan["variables"].items()}


def _copy(source: str, target: str) -> None:
    """Copies one file, or makes one folder. A link is followed, so that nothing can be written through it."""
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    else:
        shutil.copy2(source, target)


def keep_refreshed_tokens(top: str, plan: Plan) -> None:
    """Saves a token that a program wrote in place of its link. The user's old one may no longer be valid."""
    for how, path, real in plan["entries"]:
        if how == "token":
            with contextlib.suppress(OSError):
                new = os.lstat(os.path.join(top, path))
                if stat.S_ISREG(new.st_mode) and new.st_size and new.st_mtime_ns >= os.stat(real).st_mtime_ns:
                    draft = f"{real}.{os.getpid()}"
                    with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb"):
                        shutil.copyfile(os.path.join(top, path), draft)
                    os.replace(draft, real)
                    os.unlink(os.path.join(top, path))
                    os.symlink(real, os.path.join(top, path))


def remove(path: str) -> None:
    """Removes a file or folder, also one that an agent made read-only. No link is followed."""
    with contextlib.suppress(OSError):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            return
        os.chmod(path, 0o700)
        for name in os.listdir(path):
            remove(os.path.join(path, name))
        os.rmdir(path)


def remove_all(launcher_top: str) -> None:
    """Removes the homes and workspaces of a launcher's workers, and then its own folder."""
    plan: Plan = {"entries": []}
    with contextlib.suppress(OSError, ValueError):
        plan = read_plan(launcher_top)
    pattern = f"agenteval-*-{launcher_name(launcher_top)}????????"
    removals = []  # side by side, since some disks make each removal of a folder wait for milliseconds
    for path in glob.glob(os.path.join(glob.escape(os.path.dirname(launcher_top)), pattern)):
        with contextlib.suppress(OSError):
            if path != launcher_top and os.lstat(path).st_uid == os.getuid():
                keep_refreshed_tokens(path, plan)
                removals.append(threading.Thread(target=remove, args=[path]))
                removals[-1].start()
    for removal in removals:
        removal.join()
    remove(launcher_top)


def launcher_name(top: str) -> str:
    return top[-16:-8]


def read_plan(launcher_top: str) -> Plan:
    with open(os.path.join(launcher_top, PLAN_FILE), encoding="utf-8") as file:
        return dict(json.load(file))


def _entries(top: str, path: str) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each path, parents first, with values that change when it does. A folder's do not depend on its content."""
    with contextlib.suppress(OSError):
        status = os.lstat(f"{top}/{path}")
        if not stat.S_ISDIR(status.st_mode):
            yield path, (status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            return
        yield path, (status.st_mode,)
        for name in os.listdir(f"{top}/{path}"):
            yield from _entries(top, f"{path}/{name}")


def _duplicate(source: str, target: str) -> None:
    """Makes one file, link or empty folder like another. Sockets and pipes are left out."""
    if os.path.islink(source):
        os.symlink(os.readlink(source), target)
    elif os.path.isdir(source):
        os.mkdir(target, stat.S_IMODE(os.stat(source).st_mode) | 0o700)
    elif os.path.isfile(source):
        shutil.copy2(source, target)


class Home:
    """The home and temporary folders of this process and its children, from the moment that it is made."""

    def __init__(self, launcher_top: str, plan: Plan) -> None:
        self.top = launcher_top[:-8] + os.urandom(4).hex()
        self.plan = plan
        self._saved: dict[str, str] = {}  # where a copy of each file and link is kept
        self._aside = os.path.join(self.top, "aside")
        self._at_start: dict[str, tuple[int, ...]] = {}
        os.mkdir(self.top, 0o700)
        os.environ.update(furnish(self.top, plan))
        tempfile.tempdir = os.environ["TMPDIR"]

    def _scan(self) -> dict[str, tuple[int, ...]]:
        return {path: stamp for part in PARTS for path, stamp in _entries(self.top, part)}

    def remember(self, *, for_reset: bool) -> None:
        """Notes what the folders hold once the agent is loaded. Each trial must start with that."""
        self._at_start = self._scan()
        if for_reset:
            for path, (mode, *_) in self._at_start.items():
                if not stat.S_ISDIR(mode):  # a folder is slow to make and to remove, and its mode says all
                    self._saved[path] = f"{self.top}/at-start-{len(self._saved)}"
                    _duplicate(f"{self.top}/{path}", self._saved[path])

    def is_unchanged(self) -> bool:
        keep_refreshed_tokens(self.top, self.plan)
        return self._scan() == self._at_start

    def reset(self) -> bool:
        """Undoes what a trial did. False if that failed, so that no other trial may run here."""
        try:
            if os.path.isdir(self._aside):
                for part in PARTS:
                    remove(f"{self.top}/{part}")
                    os.rename(f"{self._aside}/{part}", f"{self.top}/{part}")
                os.rmdir(self._aside)
            if self.is_unchanged():
                return True
            for path, stamp in self._scan().items():
                if self._at_start.get(path) != stamp:
                    remove(f"{self.top}/{path}")
            for path, (mode, *_) in self._at_start.items():
                if os.path.lexists(f"{self.top}/{path}"):
                    continue
                if path in self._saved:
                    _duplicate(self._saved[path], f"{self.top}/{path}")
                else:
                    os.mkdir(f"{self.top}/{path}", stat.S_IMODE(mode) | 0o700)
        except OSError:
            return False
        expected, self._at_start = self._at_start, self._scan()
        return expected.keys() == self._at_start.keys()

    def join(self, agent_top: str) -> None:
        """Makes these folders lead to the agent's until the next reset, so that tools and hooks see its files.

        What their import wrote is added there.
        """
        if os.path.isdir(self._aside) or not os.path.isdir(agent_top):
            return
        for path in self._at_start:
            target = f"{agent_top}/{path}"
            parent = os.path.dirname(target)
            if not os.path.lexists(target) and os.path.isdir(parent) and os.path.realpath(parent) == parent:
                _duplicate(f"{self.top}/{path}", target)
        os.mkdir(self._aside)
        for part in PARTS:
            os.rename(f"{self.top}/{part}", f"{self._aside}/{part}")
            os.symlink(f"{agent_top}/{part}", f"{self.top}/{part}")

    def close(self) -> None:
        keep_refreshed_tokens(self.top, self.plan)
        remove(self.top)


def paths_named_in(text: str, top: str) -> list[str]:
    """The paths in the home at `top` that an error message names."""
    found = re.findall(rf"(?:{re.escape(top)}/home|~|\$HOME)/([\w./@+-]*\w)", text)
    return [f"{top}/home/{path}" for path in found]


def left_in_real_home(path: str, top: str, plan: Plan) -> str | None:
    """The path as `agent.home` would list it, if the home at `top` lacks it and the user's own has it."""
    if not path.startswith(f"{top}/home/") or os.path.lexists(path):
        return None
    if path.endswith(".md"):  # a coding CLI's global instructions, which are left out on purpose
        return None
    inside = os.path.relpath(path, top)
    is_passed = any(inside == entry[1] for entry in plan["entries"])
    return os.path.relpath(inside, "home") if not is_passed and find_real(inside, plan["real"]) else None


def _real_places(path: str, real: Mapping[str, str]) -> list[str]:
    """Where the user may keep what a trial has at `path`, the most likely place first."""
    above = sorted((folder for folder in real if f"{path}/".startswith(f"{folder}/")), reverse=True)
    return [real[folder] + path[len(folder) :] for folder in above]


def find_real(path: str, real: Mapping[str, str]) -> str | None:
    return next(filter(os.path.exists, _real_places(path, real)), None)
