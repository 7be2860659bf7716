"""Putting the pre-push script in place, and taking it away again."""

import os
import sys
from importlib.resources import files
from pathlib import Path

from agenteval.config import CONFIG_PATH
from agenteval.errors import AgentevalError
from agenteval.repo import hooks
from agenteval.repo.git import Repo
from agenteval.store.files import write_whole

_MARKER = b"# agenteval's pre-push hook."
_KEPT = "pre-push.before-agenteval"


def _ours(folder: Path) -> Path | None:
    # `pre-commit install` moves a hook to the second name, and goes on running it.
    places = (folder / name for name in ("pre-push", "pre-push.legacy"))
    return next((path for path in places if path.is_file() and _MARKER in path.read_bytes()), None)


def install(repo: Repo) -> list[str]:
    """Returns what to tell the user."""
    if not (repo.project / CONFIG_PATH).exists():
        raise AgentevalError(f"There is no {CONFIG_PATH} here. Run `agenteval init`, or go to the folder that has it.")
    folder = hooks.hooks_dir(repo)
    if folder.exists() and not folder.is_dir():
        raise AgentevalError(f"core.hooksPath is {folder}, which turns hooks off. Unset it, or name a folder.")
    script, kept = _ours(folder), folder / _KEPT
    if script is None:
        script = folder / "pre-push"
        if os.path.lexists(script):
            if os.path.lexists(kept) and kept.read_bytes() != script.read_bytes():
                raise AgentevalError(f"Both {script} and {kept} exist. Merge the second into the first, and delete it.")
            script.replace(kept)
    write_whole(script, (files("agenteval.hook") / "pre-push").read_bytes())
    script.chmod(0o755)
    hooks.register(repo, sys.executable)
    told = [f"Installed {script}"]
    if os.access(kept, os.X_OK):
        told.append(f"The hook that was there still runs first, from {kept.name}")
    if not folder.is_relative_to(repo.common_dir):
        told.append("That folder is core.hooksPath: whoever shares it gets the hook too.")
    return told


def uninstall(repo: Repo) -> str:
    folder = hooks.hooks_dir(repo)
    hooks.unregister(repo)
    if (script := _ours(folder)) is None:
        return f"agenteval has no hook in {folder}, so nothing was removed."
    if os.path.lexists(kept := folder / _KEPT):
        kept.replace(script)
        return f"Put the earlier hook back at {script}"
    script.unlink()
    return f"Removed {script}"
