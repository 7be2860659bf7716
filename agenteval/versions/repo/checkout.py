"""Checkouts are folders that hold a version's files, away from the user's tree.

They lie in `$XDG_CACHE_HOME/agenteval/`, or else in `~/agenteval-cache/` (`~/Library/Caches/agenteval/` on macOS), or
else in the temporary folder. Programs look for rules, settings and packages in parent folders, so no working tree may
lie above a checkout. Nor may a folder whose name starts with a dot, since some libraries skip all below one. A few
numbered slots are reused, so that switching version rewrites only the files that differ, and what `agent.setup`
installed stays at the path that it was installed for.
"""

import fcntl
import itertools
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import digest
from agenteval.versions.repo.git import Repo, split_paths
from agenteval.versions.repo.tree import Tree
from agenteval.versions.repo.working_tree import Folder

KEPT_CHECKOUTS = 3
_SETUP_TAINTED = "distrusted"  # a marker file in a slot: an agent may have changed what `setup` made
KEPT_SECONDS = 30 * 86400
# A file beside the checkouts. It names their git directory, and its modification time is their last use.
_OWNER = "repository"
# Package managers search parent folders for a project. These files end that search, so that nothing is installed
# into a project of the user's.
_STOP_FILES = {"package.json": "{}", "pyproject.toml": ""}
_PACKAGE_FOLDERS = ("node_modules", "vendor", ".yarn", ".pixi", ".gradle", ".next")
_MARKS_OF_PACKAGES = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def checkouts_dir(repo: Repo) -> Path:
    """The folder for this repository's checkouts, outside its working trees."""
    working_trees = [repo.top]
    if repo.common_dir.name == ".git":
        working_trees.append(repo.common_dir.parent)  # the main working tree, if this is a linked one
    for home in _cache_folders():
        if not is_hidden(home) and _is_usable(home) and not any(map(home.is_relative_to, working_trees)):
            return home / digest(str(repo.common_dir))[:16] / "checkouts"
    raise AgentevalError(
        "There is no place for checkouts. Set XDG_CACHE_HOME to a folder of yours outside the repository, "
        "with no name in its path that starts with a dot."
    )


def is_hidden(path: Path) -> bool:
    """Whether a part of the path starts with a dot. Some libraries skip every file below such a folder."""
    return any(part.startswith(".") for part in path.parts)


def _cache_folders() -> Iterator[Path]:
    """The places for checkouts, best first. A CI job may have no home folder, or one inside the working tree.

    The temporary folder comes last, since other users can put files there that a search of parent folders finds.
    """
    in_home = "~/Library/Caches/agenteval" if sys.platform == "darwin" else "~/agenteval-cache"
    for folder in (os.path.join(os.environ.get("XDG_CACHE_HOME", ""), "agenteval"), os.path.expanduser(in_home)):
        if os.path.isabs(folder):
            yield Path(os.path.realpath(folder))
    for temporary in (tempfile.gettempdir(), "/tmp"):
        yield Path(temporary).resolve() / f"agenteval-{os.getuid()}"


def _is_usable(folder: Path) -> bool:
    """Whether the folder is this user's own and writable, or can be created."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    return writable and (nearest != folder or folder.lstat().st_uid == os.getuid())


def _prepare_checkouts_dir(repo: Repo) -> Path:
    folder = checkouts_dir(repo)
    for level in (folder.parent.parent, folder.parent, folder):
        level.mkdir(mode=0o700, parents=True, exist_ok=True)
        if level.lstat().st_uid != os.getuid():  # another user made it since it was chosen
            raise AgentevalError(f"{level} belongs to another user. Set XDG_CACHE_HOME to a folder of yours.")
    folder.with_name(_OWNER).write_bytes(os.fsencode(repo.common_dir))
    return folder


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


def _slots(folder: Path) -> list[Path]:
    return sorted((slot for slot in folder.glob("*") if slot.name.isdigit()), key=_last_used)


def _last_used(slot: Path) -> float:
    with suppress(OSError):
        return (slot / "state.json").stat().st_mtime
    return 0


def remove_idle_checkouts(repo: Repo, keep: int = 0) -> int:
    """Removes the checkouts that no command holds, except the `keep` used last, and says how many.

    It also removes those of repositories that were deleted or have long been unused.
    """
    folder = checkouts_dir(repo)
    for owner in folder.parent.parent.glob(f"*/{_OWNER}"):
        if _is_abandoned(owner):
            shutil.rmtree(owner.parent, ignore_errors=True)
    slots = _slots(folder)
    return _remove_idle(slots[:-keep] if keep else slots)


def _is_abandoned(owner: Path) -> bool:
    with suppress(OSError):
        git_dir = owner.read_bytes()  # empty while another command writes it
        return bool(git_dir) and (not os.path.exists(git_dir) or owner.stat().st_mtime < time.time() - KEPT_SECONDS)
    return False


def _remove_idle(slots: list[Path]) -> int:
    removed = 0
    for slot in slots:
        if lock := _try_lock(slot):
            with lock:
                (slot / "state.json").unlink(missing_ok=True)  # first, so that a partly removed slot is not reused
                shutil.rmtree(slot, ignore_errors=True)
                shutil.rmtree(_setup_home(slot), ignore_errors=True)
                _remove_copies(slot)
            removed += 1
    return removed


def _setup_home(slot: Path) -> Path:
    return slot.parent.with_name("homes") / slot.name


def _remove_copies(slot: Path) -> None:
    for copy in slot.parent.glob(f"{slot.name}-*"):
        shutil.rmtree(copy, ignore_errors=True)


def _lock_a_slot(folder: Path, tree_id: str) -> tuple[Path, IO[bytes]]:
    """Prefers a slot that already holds this tree, then the least recently used if there are enough, then a new one."""
    existing = _slots(folder)
    same_tree = [slot for slot in existing if _read_state(slot).get("tree") == tree_id]
    reusable = existing if len(existing) >= KEPT_CHECKOUTS else []
    numbered = (folder / str(number) for number in itertools.count())
    candidates = itertools.chain(same_tree, reusable, (slot for slot in numbered if slot not in existing))
    while True:
        slot = next(candidates)
        if lock := _try_lock(slot):
            return slot, lock


def _suits_any_version(made: Path) -> bool:
    """Whether `setup` made this by installing packages, or it is the cache of a build tool that checks its sources."""
    is_marked = any((made / name).exists() for name in _MARKS_OF_PACKAGES)
    return is_marked or made.name in _PACKAGE_FOLDERS or any(made.glob("*.dist-info"))


class Checkout:
    """A folder with one tree's files. It locks its slot, also against other commands, until it is closed."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._repo = tree.repo
        self._slot, self._lock = _lock_a_slot(_prepare_checkouts_dir(self._repo), tree.id)
        self.top = self._slot / "tree"
        self.project = self.top / self._repo.prefix
        self.setup_home = _setup_home(self._slot)  # holds the home and temporary folders of `setup`
        self.downloads = self._slot.parent.with_name("downloads")  # the download caches that the user lacks
        self.setup_outputs: list[str] = []  # the paths that `setup` made
        self._filled = False

    def fill(
        self,
        dependencies: str = "",
        version: str = "",
        setup: Callable[[], None] | None = None,
        needed: Callable[[str], bool] = lambda _: True,
    ) -> None:
        """Make the folder hold exactly this tree, plus what `setup` makes.

        What `setup` installed is kept while `dependencies` is unchanged. It still runs for each new `version`,
        because it may also build the code. `needed` says which submodules and LFS files must be there.
        """
        self._filled = False
        state = _read_state(self._slot)
        if not state:
            shutil.rmtree(self._slot, ignore_errors=True)  # new, or left half-made by a killed command
        self.top.mkdir(parents=True, exist_ok=True)
        for stale in (self._slot / "state.json", *self._slot.glob("*.files")):  # the latter are workers' logs
            stale.unlink(missing_ok=True)
        for name, content in _STOP_FILES.items():
            (self._slot / name).write_text(content)
        reusable = setup is not None and state.get("dependencies") == dependencies
        reusable = reusable and not (self._slot / _SETUP_TAINTED).exists()
        self.trust_setup_outputs()
        products: list[str] = state["products"] if reusable else []
        if reusable and state["version"] != version:
            # A script may skip its work where its output exists, which would leave another version's index in place.
            products = [path for path in products if _suits_any_version(self.top / path)]
        repo = self._repo
        folders = Folder(self.top, repo.git_dir, self._slot / "index", repo.top, object_store=repo.object_store).reset(
            self.tree.id, products, lambda path: needed(self._repo.from_project(path))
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
        self.setup_outputs = products
        # The next reset undoes any edit that setup made to a tracked file, so it would have to run again.
        in_place = not setup or not any(folder.git("ls-files", "--modified") for folder in folders)
        state = {"dependencies": dependencies, "version": version, "products": products, "in_place": in_place}
        (self._slot / "state.json").write_text(json.dumps({"tree": self.tree.id, **state}))
        self._filled = True

    def require_intact(self) -> None:
        """Raises AgentevalError if the checkout was deleted, so that the agent is not blamed for missing files."""
        if self._lock.closed:
            return
        if not os.fstat(self._lock.fileno()).st_nlink or (self._filled and not self.top.exists()):
            raise AgentevalError(f"The checkout {self.top} was deleted while it was in use. Run the command again.")

    def distrust_setup_outputs(self) -> None:
        """Marks what `setup` made as possibly changed. The next `fill` remakes it, even if this command is killed."""
        (self._slot / _SETUP_TAINTED).touch()

    def trust_setup_outputs(self) -> None:
        (self._slot / _SETUP_TAINTED).unlink(missing_ok=True)

    def make_room_for_copy(self, number: int) -> Path:
        """Returns a path for a copy of `top`. The copy is removed when this checkout is closed."""
        room = self._slot.with_name(f"{self._slot.name}-{number}")
        room.mkdir(exist_ok=True)
        for name, content in _STOP_FILES.items():
            (room / name).write_text(content)
        return room / self.top.name

    def close(self) -> None:
        if not self._lock.closed:
            _remove_copies(self._slot)
        self._lock.close()
