"""Folders that hold a version's files, away from the user's tree.

A few numbered slots are reused, so that switching version rewrites only the files that differ, and what
`agent.setup` installed stays at the path that it was installed for.
"""

import fcntl
import itertools
import json
import posixpath
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from agenteval.repo.folder import Folder
from agenteval.repo.git import Repo, split_paths
from agenteval.repo.tree import Tree

KEPT_CHECKOUTS = 3
# Package managers search upwards for a project. These stop them before they reach the user's, and install into it.
_FENCES = {"package.json": "{}", "pyproject.toml": ""}


def checkouts_dir(repo: Repo) -> Path:
    return repo.private_dir / "checkouts"


def _try_lock(slot: Path) -> IO[bytes] | None:
    lock = slot.with_suffix(".lock").open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def _read_state(slot: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict(json.loads((slot / "state.json").read_bytes()))
    return {}


def _slots(repo: Repo) -> list[Path]:
    return sorted((slot for slot in checkouts_dir(repo).glob("*") if slot.name.isdigit()), key=_last_used)


def _last_used(slot: Path) -> float:
    with suppress(OSError):
        return (slot / "state.json").stat().st_mtime
    return 0


def remove_idle_checkouts(repo: Repo, keep: int = 0) -> int:
    """Leaves the `keep` that were used last."""
    removed = 0
    for slot in _slots(repo)[: -keep or None]:
        if lock := _try_lock(slot):
            with lock:
                (slot / "state.json").unlink(missing_ok=True)  # first, so that half a slot is never believed
                shutil.rmtree(slot, ignore_errors=True)
            removed += 1
    return removed


class Checkout:
    """Holds its slot, against other commands too, until it is closed."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._repo = tree.repo
        folder = checkouts_dir(self._repo)
        folder.mkdir(parents=True, exist_ok=True)
        existing = _slots(self._repo)
        candidates = itertools.chain(
            (slot for slot in existing if _read_state(slot).get("tree") == tree.id),
            existing if len(existing) >= KEPT_CHECKOUTS else (),
            (slot for number in itertools.count() if (slot := folder / str(number)) not in existing),
        )
        self._slot, self._lock = next((slot, lock) for slot in candidates if (lock := _try_lock(slot)))
        self.top = self._slot / "tree"
        self.project = self.top / self._repo.prefix
        self.products: list[str] = []  # the paths that `setup` made

    def fill(
        self,
        dependencies: str = "",
        version: str = "",
        setup: Callable[[], None] | None = None,
        needed: Callable[[str], bool] = lambda _: True,
    ) -> None:
        """Make the folder hold exactly this tree, plus what `setup` makes.

        Its products are kept while `dependencies` is unchanged. It still runs for each new `version`,
        because it may also build the code. `needed` says which submodules and LFS files must be there.
        """
        state = _read_state(self._slot)
        if not state:
            shutil.rmtree(self._slot, ignore_errors=True)  # new, or left half-made by a killed command
        self.top.mkdir(parents=True, exist_ok=True)
        for stale in (self._slot / "state.json", *self._slot.glob("*.files")):  # the latter are workers' logs
            stale.unlink(missing_ok=True)
        for name, content in _FENCES.items():
            (self._slot / name).write_text(content)
        reusable = setup is not None and state.get("dependencies") == dependencies
        products: list[str] = state["products"] if reusable else []
        folders = Folder(self.top, self._repo.git_dir, self._slot / "index", self._repo.top).reset(
            self.tree.id, products, lambda path: needed(posixpath.relpath(f"/{path}", f"/{self._repo.prefix}"))
        )
        self.project.mkdir(parents=True, exist_ok=True)
        if setup and not (reusable and state["version"] == version and state["in_place"]):
            setup()
            products = [
                folder.name + path
                for folder in folders
                for path in split_paths(folder.git("ls-files", "--others", "--directory", "-z"))
                if "__pycache__" not in path
            ]
        self.products = products
        # The next reset undoes any edit that setup made to a tracked file, so it would have to run again.
        in_place = not setup or not any(folder.git("ls-files", "--modified") for folder in folders)
        state = {"dependencies": dependencies, "version": version, "products": products, "in_place": in_place}
        (self._slot / "state.json").write_text(json.dumps({"tree": self.tree.id, **state}))

    def close(self) -> None:
        self._lock.close()
