"""Copies a checkout's files, and puts back those that were written. A copy shares no file with its source."""

import errno
import os
import shutil
import subprocess
from pathlib import Path

from agenteval.runner.environments.writes import WriteWatcher
from agenteval.worker import home


def outermost(paths: set[str]) -> list[str]:
    if "" in paths:
        return [""]
    return [path for path in paths if not any(str(parent) in paths for parent in Path(path).parents)]


def restore(source_top: Path, target_top: Path, writes: WriteWatcher) -> None:
    """Puts back all that was written in `target_top`."""
    for path in outermost(writes.paths()):
        discard(target_top / path)
        copy(source_top, target_top, path)
    writes.forget()


def discard(path: Path) -> None:
    """Removes a file or folder, and any bytecode that was made from it. Raises OSError.

    Python trusts bytecode if its source has the same size and was changed in the same second, as one that is put back
    may be.
    """
    home.remove(str(path))
    if os.path.lexists(path):
        raise OSError(f"{path} cannot be removed")
    if path.suffix == ".py":
        shutil.rmtree(path.with_name("__pycache__"), ignore_errors=True)


def copy(source_top: Path, target_top: Path, path: str) -> None:
    """Links into the checkout are pointed at the copy. Sockets and pipes are left out."""
    source, target = source_top / path, target_top / path
    if source.is_symlink():
        target.symlink_to(_destination(source, source_top, target_top))
    elif source.is_dir():
        _copy_folder(source, target)
        _adapt(target, source_top, target_top)
    elif source.is_file():
        shutil.copy2(source, target)


def _copy_folder(source: Path, target: Path) -> None:
    """Uses cp, which takes a fraction of shutil's time for many small files. Raises OSError."""
    env = {**os.environ, "LC_ALL": "C"}
    done = subprocess.run(["cp", "-RPp", source, target], env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        errors = done.stderr.decode(errors="replace").splitlines() or [f"cp exited with code {done.returncode}"]
        for error in errors:
            # A service that `setup` started may remove a file between its listing and its copy.
            if not (error.endswith(os.strerror(errno.ENOENT)) and target.is_dir()):
                raise OSError(error)


def _adapt(folder: Path, source_top: Path, target_top: Path) -> None:
    """Repoints the links in a folder that cp made, and removes its sockets and pipes."""
    folder.chmod(folder.stat().st_mode | 0o700)  # so that it can be reset and removed
    for entry in list(os.scandir(folder)):
        if entry.is_symlink():
            link = Path(entry.path)
            destination = _destination(link, source_top, target_top)
            if destination != link.readlink():
                link.unlink()
                link.symlink_to(destination)
        elif entry.is_dir():
            _adapt(Path(entry.path), source_top, target_top)
        elif not entry.is_file():
            os.unlink(entry.path)


def _destination(link: Path, source_top: Path, target_top: Path) -> Path:
    destination = link.readlink()
    return target_top / destination.relative_to(source_top) if destination.is_relative_to(source_top) else destination
