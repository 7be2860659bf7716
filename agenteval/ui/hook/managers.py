"""Adds the hook to husky, lefthook or pre-commit.

These managers rewrite git's hooks from files in the repository, so the hook must be named in those files.

`hook install` edits the manager's file and writes a script. Commit both, and each clone has the hook once agenteval
is installed and the manager is turned on. If a file cannot be edited safely, the command prints the entry to add.
With any other manager, call `agenteval hook run` with git's arguments, and git's input on stdin. Without that input
it checks the current branch, which may not be the one pushed.
"""

import os
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import decode_object
from agenteval.suite.documents.editing import with_entry, without_entry
from agenteval.versions.repo import hooks
from agenteval.versions.repo.git import Repo
from agenteval.versions.store.files import write_atomically


def text_of(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape") if path.is_file() else ""


def _write(path: Path, text: str) -> None:
    write_atomically(path, text.encode(errors="surrogateescape"))


@dataclass
class Manager(ABC):
    """A hook manager, as one repository uses it."""

    repo: Repo
    name = ""
    activation = ""  # the command that makes git call it before a push

    @property
    @abstractmethod
    def config(self) -> Path | None:
        """The file that says what runs before a push, or None if the repository does not use this manager."""

    @property
    @abstractmethod
    def script(self) -> Path:
        """Where our script is committed."""

    @abstractmethod
    def added(self, text: str) -> str:
        """The config's text with our hook added."""

    @abstractmethod
    def removed(self, text: str) -> str:
        """The config's text with our hook removed."""

    @property
    def calls_us(self) -> bool:
        lines = text_of(self.config).splitlines() if self.config else []
        return any("agenteval" in line.partition("#")[0] for line in lines)

    @property
    def is_active(self) -> bool:
        hook = hooks.hooks_dir(self.repo) / "pre-push"
        return os.access(hook, os.X_OK) and self.name in text_of(hook)

    def activate(self) -> None:  # noqa: B027 (doing nothing is the default)
        """Makes git call the manager, if that is safe to do unasked. Otherwise the user is told to run `activation`."""

    def add(self, script: bytes) -> None:
        assert self.config
        if not self.calls_us:
            mode = self.config.stat().st_mode if self.config.exists() else 0o755
            _write(self.config, self.added(text_of(self.config)))
            self.config.chmod(mode)
        write_atomically(self.script, script)
        self.script.chmod(0o755)

    def remove(self) -> None:
        assert self.config
        before = text_of(self.config)
        text = self.removed(before)
        if text != before:
            mode = self.config.stat().st_mode
            _write(self.config, text)
            self.config.chmod(mode)
        if not self.calls_us:
            self.script.unlink(missing_ok=True)

    def _with_entry(self, text: str, path: Sequence[str], entry: Any) -> str:
        assert self.config
        edited = with_entry(text, path, entry) if self.config.suffix in (".yml", ".yaml") else None
        if edited is None:
            wanted = yaml.safe_dump(entry, default_flow_style=True, width=200).strip()
            raise AgentevalError(
                f"{self.config.name} could not be edited safely. Add this under `{'.'.join(path)}`, and run "
                f"`agenteval hook install` again:\n  {wanted}"
            )
        return edited


class Husky(Manager):
    """husky runs the shell script `.husky/pre-push`, which calls `.husky/agenteval`."""

    name, activation = "husky", "npm run prepare"
    # This goes first in the script, so that no `exit` can skip it. It passes git's input on to the commands after it.
    _BLOCK = (
        'pushed_refs=$(cat) # for agenteval\necho "$pushed_refs" | sh "$(dirname "$0")/agenteval" "$@" || exit\n'
        "exec <<END\n$pushed_refs\nEND\n"
    )

    @property
    def _folder(self) -> Path:
        in_use = hooks.hooks_dir(self.repo)
        return in_use.parent if in_use.name == "_" and (in_use / "h").exists() else self.repo.top / ".husky"

    @property
    def config(self) -> Path | None:
        package = decode_object(text_of(self.repo.top / "package.json").encode(errors="replace")) or {}
        return self._folder / "pre-push" if self._folder.is_dir() or "husky" in str(package.get("scripts")) else None

    @property
    def script(self) -> Path:
        return self._folder / "agenteval"

    @property
    def is_active(self) -> bool:
        in_use = hooks.hooks_dir(self.repo)
        return in_use in (self._folder, self._folder / "_") and os.access(in_use / "pre-push", os.X_OK)

    def added(self, text: str) -> str:
        # Before version 9, sourcing husky.sh runs the file a second time, so our block must come after that line.
        head = re.match(r"(?:#!.*\n)?(?:\s*\. .*husky\.sh.*\n)?", text)
        assert head
        return text[: head.end()] + self._BLOCK + text[head.end() :]

    def removed(self, text: str) -> str:
        return text.replace(self._BLOCK, "")


class Lefthook(Manager):
    """lefthook runs the scripts that `lefthook.yml` lists, here `.lefthook/pre-push/agenteval`."""

    name, activation = "lefthook", "lefthook install"
    _PLACE = ("pre-push", "scripts")  # lefthook skips `commands` when the current branch has nothing to push

    @property
    def config(self) -> Path | None:
        stems, kinds = ("lefthook", ".lefthook", ".config/lefthook"), ("yml", "yaml", "toml", "json", "jsonc")
        return next(filter(Path.is_file, (self.repo.top / f"{stem}.{kind}" for stem in stems for kind in kinds)), None)

    @property
    def script(self) -> Path:
        named = re.search(r"""^source_dir\s*[:=]\s*["']?([^"'\s]+)""", text_of(self.config or Path()), re.MULTILINE)
        return self.repo.top / (named[1] if named else ".lefthook") / "pre-push/agenteval"

    def added(self, text: str) -> str:
        return self._with_entry(text, self._PLACE, {"agenteval": {"runner": "sh", "use_stdin": True}})

    def removed(self, text: str) -> str:
        return without_entry(text, self._PLACE, lambda key: "agenteval" in key) if "pre-push:" in text else text

    def activate(self) -> None:
        places = os.pathsep.join([str(self.repo.top / "node_modules/.bin"), os.environ.get("PATH", os.defpath)])
        if program := shutil.which("lefthook", path=places):
            subprocess.run([program, "install"], cwd=self.repo.top, stdin=subprocess.DEVNULL, capture_output=True)


class PreCommit(Manager):
    """pre-commit runs `.agenteval/pre-push` as a local hook in `.pre-commit-config.yaml`.

    It passes on only the first ref of a push. So `hook install` also gives this clone agenteval's own git hook,
    which sees every ref, and which only `pre-commit install --overwrite` removes. You can instead name agenteval's
    repository under `repos`, with the hook `id: agenteval` and the same limit. Install agenteval in `.venv` or on
    `PATH` for that.
    """

    name, activation = "pre-commit", "pre-commit install -t pre-push"

    @property
    def config(self) -> Path | None:
        path = self.repo.top / ".pre-commit-config.yaml"
        return path if path.is_file() else None

    @property
    def script(self) -> Path:
        return self.repo.project / ".agenteval/pre-push"

    def added(self, text: str) -> str:
        hook = {"id": "agenteval", "name": "agenteval", "entry": f"{self.repo.prefix}.agenteval/pre-push"}
        once = {"stages": ["pre-push"], "pass_filenames": False, "always_run": True, "verbose": True}
        return self._with_entry(text, ["repos"], [{"repo": "local", "hooks": [hook | {"language": "script"} | once]}])

    def removed(self, text: str) -> str:
        return without_entry(text, ["repos"], lambda item: re.findall(r"\bid: (\S+)", item) == ["agenteval"])


def manager_of(repo: Repo) -> Manager | None:
    """The repository's hook manager. If it has the files of several, this is the one that git calls."""
    found = [manager for manager in (Husky(repo), Lefthook(repo), PreCommit(repo)) if manager.config]
    return max(found, key=lambda manager: manager.is_active, default=None)
