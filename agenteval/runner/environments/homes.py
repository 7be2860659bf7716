"""Each trial has its own home and temporary folders, which its tools and hooks share.

`HOME`, `TMPDIR`, the `XDG_` folders and, if they are set, `CODEX_HOME` and `CLAUDE_CONFIG_DIR` lead there. They start
with what `setup` and the agent's import wrote. From the user's home, credentials are copied, while logins that get
renewed, tool installs and download caches are shared. Nothing is passed that holds instructions, history or a model's
replies, since that would carry one version's behaviour into the other's trials. If a trial fails after it looked for a
file that only the user's home has, its message gives the `agent.home` line to add.
"""

import fcntl
import glob
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from agenteval.core.errors import AgentevalError
from agenteval.suite.config.agent import AgentConfig
from agenteval.versions.repo.checkout import is_hidden
from agenteval.versions.version import folder_stamp
from agenteval.worker import home
from agenteval.worker.home import Plan

# Credentials, and the settings that say which to use. They are copied, so a trial cannot change the user's.
CREDENTIALS = [
    ".aws/config",
    ".aws/credentials",
    ".azure/azureProfile.json",
    ".azure/config",
    ".databrickscfg",
    ".netrc",
    ".kube/config",
    ".config/gcloud/application_default_credentials.json",
    ".config/gcloud/active_config",
    ".config/gcloud/configurations",
    ".config/gcloud/credentials.db",
    ".config/gcloud/access_tokens.db",
    ".cache/huggingface/token",
    ".docker/config.json",
    ".docker/contexts",
    ".gemini/settings.json",
    ".gemini/google_accounts.json",
    ".config/gh/hosts.yml",
    ".config/gh/config.yml",
    ".gitconfig",
    ".config/git/config",
    ".git-credentials",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".condarc",
    ".pip/pip.conf",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".config/pypoetry",
    ".tool-versions",
    ".config/mise/config.toml",
]
# Logins that a program renews. They are linked, since renewing one may end the old one.
TOKENS = [
    ".aws/sso/cache",
    ".aws/cli/cache",
    ".aws/login/cache",
    ".azure/msal_token_cache.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".gemini/oauth_creds.json",
    ".qwen/oauth_creds.json",
    ".local/share/opencode/auth.json",
    ".config/github-copilot/apps.json",
    "Library/Keychains",
    ".run/bus",
    ".run/keyring",
    ".run/docker.sock",
    ".run/podman",
]
_INSTALLS = [
    ".pyenv",
    ".nvm",
    ".asdf",
    ".volta",
    ".rbenv",
    ".rustup",
    ".cargo",
    ".bun",
    ".deno",
    ".sdkman",
    ".conda",
    "miniconda3",
    "anaconda3",
    "miniforge3",
    ".local/bin/*",
    ".local/share/mise",
    ".local/state/mise",
    ".local/share/fnm",
    ".local/share/pipx",
    ".local/pipx",
    ".local/share/uv/tools",
    ".local/share/claude",
    ".claude/local",
    ".docker/cli-plugins",
]
# Where the user has no such cache yet, one beside the checkouts takes its place, so that a download happens once.
_DOWNLOADS = [
    ".cache/huggingface/hub",
    ".cache/torch",
    ".cache/chroma/onnx_models",
    ".cache/llama_index",
    "nltk_data",
    ".cache/pip",
    ".cache/uv",
    ".local/share/uv/python",
    ".npm",
    ".cache/ms-playwright",
]
_RARER_DOWNLOADS = [
    ".cache/huggingface/xet",
    ".cache/whisper",
    ".cache/puppeteer",
    ".cache/node/corepack",
    ".cache/yarn",
    ".yarn/berry",
    ".local/share/pnpm",
    ".cache/pnpm",
    ".cache/deno",
    ".cache/pypoetry/cache",
    ".cache/pypoetry/artifacts",
    ".cache/go-build",
    "go/pkg/mod",
    ".m2/repository",
    ".gradle/caches",
    ".gradle/wrapper",
    "Library/pnpm",
    "Library/Caches/pip",
    "Library/Caches/ms-playwright",
    "Library/Caches/llama_index",
    "Library/Caches/Yarn",
]
# tiktoken and FastEmbed download to the temporary folder. Node and tsx keep compiled code there, by its content.
_IN_TEMPORARY = ["data-gym-cache", "fastembed_cache", "node-compile-cache", f"tsx-{os.getuid()}"]
_USER_PACKAGES = [".local/lib/python*/site-packages", "Library/Python/*/lib/python/site-packages"]
# These variables are redirected only if the user has set them.
_OTHER_FOLDERS = {"CLAUDE_CONFIG_DIR": "home/.claude", "CODEX_HOME": "home/.codex", "XDG_RUNTIME_DIR": "home/.run"}
_MOST_COPIED_BYTES, _MOST_COPIED_FILES = 50_000_000, 2000
_SECONDS_TO_LOCK = 60  # a folder younger than this may be about to be locked

_Entry = tuple[str, str, str]


def _real_folders(env: Mapping[str, str]) -> dict[str, str]:
    moved = {path: env.get(name, "") for name, path in (home.XDG_FOLDERS | _OTHER_FOLDERS).items()}
    real = {"home": env.get("HOME") or os.path.expanduser("~"), "tmp": tempfile.gettempdir(), **moved}
    return {path: os.path.normpath(folder) for path, folder in real.items() if os.path.isabs(folder)}


def _found(patterns: list[str], real: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each path in a trial's folder that the user has, with the place of the user's."""
    for pattern in patterns:
        if "*" in pattern and "home" in real:
            names = sorted(glob.glob(pattern, root_dir=real["home"]))
            yield from ((f"home/{name}", f"{real['home']}/{name}") for name in names)
        elif source := home.find_real(f"home/{pattern}", real):
            yield f"home/{pattern}", source


def _copies(path: str, source: str) -> list[_Entry] | None:
    """The entries that copy a file or folder, or None if it is too large to copy for each trial."""
    entries: list[_Entry] = []
    size, waiting = 0, [(path, source)]
    while waiting:
        path, source = waiting.pop()
        with suppress(OSError):
            entries.append(("copy" if os.path.isdir(source) or os.path.isfile(source) else "link", path, source))
            if os.path.isdir(source):
                waiting += [(f"{path}/{name}", f"{source}/{name}") for name in os.listdir(source)]
            else:
                size += os.path.getsize(source)
        if size > _MOST_COPIED_BYTES or len(entries) > _MOST_COPIED_FILES:
            return None
    return entries


def _passed_through(agent: AgentConfig, real: Mapping[str, str], downloads: Path) -> Iterator[_Entry]:
    for path, source in _found(agent.home_shared + TOKENS, real):
        yield "token" if os.path.isfile(source) else "link", path, os.path.realpath(source)
    for path, source in _found(_INSTALLS + _RARER_DOWNLOADS, real):
        yield "link", path, source
    for path in [*(f"home/{name}" for name in _DOWNLOADS), *(f"tmp/{name}" for name in _IN_TEMPORARY)]:
        cache = home.find_real(path, real)
        if not cache or (path.startswith("tmp/") and os.lstat(cache).st_uid != os.getuid()):
            cache = str(downloads / path.replace("/.", "/"))
            os.makedirs(cache, exist_ok=True)
        yield "link", path, cache
    # Python reads the user's packages through this file, while `pip install --user` stays in the trial.
    for path, source in _found(_USER_PACKAGES, real):
        yield "text", f"{path}/agenteval-user.pth", f"import site; site.addsitedir({source!a})\n"
    for path, source in _found(CREDENTIALS, real):
        yield from _copies(path, source) or []
    for path, source in _found(agent.home, real):
        copies = _copies(path, source)
        if copies is None:
            raise AgentevalError(
                f"agent.home: {source} has over {_MOST_COPIED_BYTES // 10**6} MB or {_MOST_COPIED_FILES} files, too "
                "much to copy for each trial. List only the files that the agent needs, or move it to "
                "agent.home_shared, where trials can change it."
            )
        yield from copies


def _made_by_setup(top: Path, path: str, above_passed: set[str], passed: set[str]) -> Iterator[_Entry]:
    """What is too large to copy is an install or a download, and is linked."""
    source = top / path
    if path in above_passed:
        for name in os.listdir(source) if source.is_dir() else ():
            yield from _made_by_setup(top, f"{path}/{name}", above_passed, passed)
    elif path not in passed or (source.is_file() and not source.is_symlink()):
        yield from _copies(path, str(source)) or [("link", path, str(source))]


def _parents(path: str) -> list[str]:
    return [str(parent) for parent in Path(path).parents]


def plan_home(agent: AgentConfig, env: Mapping[str, str], downloads: Path, of_setup: Path | None = None) -> Plan:
    """How to fill a new home. `of_setup` is the folder that `setup` had, whose files trials start with."""
    real = _real_folders(env)
    variables = {"HOME": "home", **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), "tmp"), **home.XDG_FOLDERS}
    variables |= {name: path for name, path in _OTHER_FOLDERS.items() if path in real}
    entries: dict[str, _Entry] = {}
    for entry in _passed_through(agent, real, downloads):
        entries.setdefault(entry[1], entry)
    if of_setup:
        linked = {path for how, path, _ in entries.values() if how != "copy"}
        above = {parent for path in (*entries, *variables.values()) for parent in _parents(path)}
        above = (above | set(variables.values())) - linked
        for part in home.PARTS:
            made = list(_made_by_setup(of_setup, part, above, set(entries)))
            entries |= {entry[1]: entry for entry in made if entry[1] not in linked}
    # Nothing is made below a link, since it would land in the user's own folder.
    links = {path for how, path, _ in entries.values() if how in ("link", "token")}
    kept = [entry for path, entry in sorted(entries.items()) if links.isdisjoint(_parents(path))]
    return {"variables": variables, "real": real, "entries": kept}


def stamps_of_copied(agent: AgentConfig, env: Mapping[str, str]) -> list[object]:
    """Values that change when a file under `agent.home` does, so that cached trials run again."""
    return [folder_stamp(Path(source)) for _, source in _found(agent.home, _real_folders(env))]


def remove_unchanged_copies(top: Path, plan: Plan) -> None:
    """Takes the user's files out of the home that `setup` had, since that home stays on disk."""
    home.keep_refreshed_tokens(str(top), plan)
    for how, path, source in plan["entries"]:
        with suppress(OSError):
            if how == "copy" and (top / path).read_bytes() == Path(source).read_bytes():
                (top / path).unlink()


def _temporary_folder() -> Path:
    """On macOS the usual one has so long a path that a socket below it could not be named."""
    usual = Path(tempfile.gettempdir()).resolve()
    return Path("/tmp").resolve() if is_hidden(usual) or sys.platform == "darwin" else usual


class LauncherHome:
    """A launcher's home, whose name its workers' homes and workspaces share.

    It is locked while in use. So if a command is killed along with its launchers, the next one removes what is left.
    """

    def __init__(self, plan: Plan) -> None:
        folder = _temporary_folder()
        _remove_abandoned(folder)
        self.top = str(folder / f"{home.PREFIX}{os.urandom(4).hex()}00000000")
        os.mkdir(self.top, 0o700)
        self._lock = os.open(self.top, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_SH)
        Path(self.top, home.PLAN_FILE).write_text(json.dumps(plan))
        self.variables = home.furnish(self.top, plan)

    def close(self) -> None:
        home.remove_all(self.top)
        os.close(self._lock)


def _remove_abandoned(folder: Path) -> None:
    for top in folder.glob(f"{home.PREFIX}????????00000000"):
        with suppress(OSError):
            status = top.lstat()
            if status.st_uid == os.getuid() and status.st_mtime < time.time() - _SECONDS_TO_LOCK:
                lock = os.open(top, os.O_RDONLY | os.O_NOFOLLOW)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    home.remove_all(str(top))
                finally:
                    os.close(lock)
