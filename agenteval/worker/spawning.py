"""Gives each process that this one starts the variables that keep it on this version, also in a cleared environment.

It wraps the three calls that all others end in, so that `subprocess` need not be imported. watch.cjs does it for Node.
"""

from __future__ import annotations

import _posixsubprocess
import json
import os
import sys
from collections.abc import Mapping
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_SITE = os.path.join(_HERE, "site")
_REQUIRE = f"--require {json.dumps(os.path.join(_HERE, 'watch.cjs'), ensure_ascii=False)}"
_OURS = ("AGENTEVAL_LAYOUT", "AGENTEVAL_FILE_LOG", "AGENTEVAL_GATEWAY", "AGENTEVAL_OWNER_")  # none of them holds a key
_at_start: dict[str, str] = {}


def _ours(env: Mapping[str, str]) -> dict[str, str]:
    return {name: env[name] for name in env if name.startswith(_OURS) or name in ("HOME", "TMPDIR")}


def remember_variables() -> None:
    """Notes the values that children get even after this process has cleared its own environment."""
    _at_start.clear()
    _at_start.update(_ours(os.environ))


def pass_on_isolation(real_folders: list[str], wrapper_folder: str) -> None:
    """Patches the calls that start processes, so that each child gets agenteval's variables.

    A program in one of `real_folders` is replaced by that of its name in `wrapper_folder`, if there is one.
    """
    remember_variables()

    def restored(given: Mapping[Any, Any] | None) -> dict[str, str] | None:
        """None, where the child can inherit this process's own."""
        env = dict(os.environ) if given is None else {os.fsdecode(k): os.fsdecode(v) for k, v in given.items()}
        whole = {**_at_start, **_ours(os.environ), **env}
        for name, ours, separator in (("PYTHONPATH", _SITE, os.pathsep), ("NODE_OPTIONS", _REQUIRE, " ")):
            if ours not in env.get(name, ""):
                whole[name] = separator.join(filter(None, [ours, env.get(name)]))
        return None if given is None and whole == env else whole

    def replaced(word: Any) -> Any:
        if isinstance(word, int):  # os.execve also takes a descriptor
            return word
        folder, name = os.path.split(os.fsdecode(word))
        wrapper = os.path.join(wrapper_folder, name)
        return os.fsencode(wrapper) if folder in real_folders and os.path.isfile(wrapper) else word

    def wrap(start: Any) -> Any:
        def started(path: Any, argv: Any, env: Any, **options: Any) -> Any:
            env = restored(env) or os.environ
            return start(replaced(path), list(map(replaced, argv)), env, **options)

        return started

    real_fork_exec: Any = _posixsubprocess.fork_exec

    def fork_exec(argv: Any, programs: Any, close: Any, keep: Any, cwd: Any, pairs: Any, *rest: Any) -> Any:
        env = restored(None if pairs is None else dict(pair.split(b"=", 1) for pair in pairs))
        pairs = env and [os.fsencode(f"{name}={value}") for name, value in env.items()]
        return real_fork_exec(list(map(replaced, argv)), tuple(map(replaced, programs)), close, keep, cwd, pairs, *rest)

    for name in ("execve", "posix_spawn", "posix_spawnp"):
        setattr(os, name, wrap(getattr(os, name)))
    for module, name in ((_posixsubprocess, "fork_exec"), (sys.modules.get("subprocess"), "_fork_exec")):
        if hasattr(module, name):
            setattr(module, name, fork_exec)
