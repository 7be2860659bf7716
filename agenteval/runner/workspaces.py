"""A trial's workspace. A support worker keeps it, so that it lies on the machine where the agent runs.

Each trial gets a fresh copy of the folder, which is removed afterwards, also when agenteval is killed. Its files are
never loaded as tools, and its path is not in the cache's key, so a prompt may name it.

A `command` starts in it, though its program and script are still those of the checkout. A Python or Node function, a
`before` hook and a server's request get it as `workspace`. Programs, tools and MCP servers find it in
`AGENTEVAL_WORKSPACE`.

Changes are read before the commands of `run` start, and `__pycache__` folders are removed. New files under `.git`,
`.venv`, `node_modules` and Python's cache folders do not count. The patch is in the trace, and a rubric's judge reads
it.
"""

import base64
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from agenteval.core.trace.steps import CommandStep, WorkspaceStep
from agenteval.gateway.budget import Outage
from agenteval.gateway.recorder import Recorder
from agenteval.runner.environments.host import Host
from agenteval.runner.tools.support import InlineScript, SupportSession
from agenteval.suite.library.loading import Entry
from agenteval.suite.library.sources import VersionFiles

_SECONDS_FOR_FILES = 300


@dataclass(frozen=True)
class Workspace:
    """The folder of files that the agent works on in one trial."""

    path: str
    files: dict[str, str]  # as worker/workspace.py takes them
    entry: Entry
    support: SupportSession

    async def record_changes(self, recorder: Recorder) -> None:
        changes = await _ask(self.support, self.entry, "changes", path=self.path, files=self.files)
        recorder.add(WorkspaceStep(**changes))

    async def run_commands(self, recorder: Recorder, usual_seconds: float) -> None:
        for one in self.entry.task.evaluation.run:
            seconds = one.timeout or usual_seconds
            ran = await _ask(self.support, self.entry, "run", path=self.path, command=one.command, seconds=seconds)
            recorder.add(CommandStep(command=one.command, timeout=seconds, **ran))


@asynccontextmanager
async def workspace_of(entry: Entry, host: Host, support: SupportSession) -> AsyncIterator[Workspace | None]:
    """If the command is killed meanwhile, the worker's launcher removes the folder. Raises Outage."""
    if not host.version.gives_a_workspace(entry.task):
        yield None
        return
    own = host.version.workspace_files.sources
    support.seen.include(frozenset(one for path in own.values() for one in host.reading(path)))
    files = _packed(entry.sources.files, entry.workspace_sources) | _packed(host.version.revision.tree, own)
    support.workspace = path = (await _ask(support, entry, "create", files=files))["path"]
    try:
        yield Workspace(path, files, entry, support)
    except Exception:
        await _remove(support, entry, path)
        raise
    await _remove(support, entry, path)


async def _remove(support: SupportSession, entry: Entry, path: str) -> None:
    with suppress(Outage):
        await _ask(support, entry, "remove", path=path)


def _packed(files: VersionFiles, sources: Mapping[str, str]) -> dict[str, str]:
    read = files.read_with_modes(list(sources.values()))
    encoded = {source: f"{mode} {base64.b64encode(data).decode()}" for source, (mode, data) in read.items()}
    return {path: encoded[source] for path, source in sources.items()}


async def _ask(support: SupportSession, entry: Entry, step: str, **offered: Any) -> dict[str, Any]:
    limit = offered.get("seconds", 0) + _SECONDS_FOR_FILES
    reply = await support.run("workspace", InlineScript("the workspace", entry.path), offered, step=step, limit=limit)
    return dict(reply["result"])
