"""Makes tasks from what a team already has: logs, traces, a promptfoo suite, or a conversation with the agent.

`agenteval record -- COMMAND` gives the command your terminal, and watches its model calls, which are live and paid for.
When it ends, also by Ctrl-C, its conversations become drafts. It needs no config. A tool call is seen only if its
result is sent to the model.
"""

import asyncio
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from pathlib import Path

from agenteval.commands.importers import recording
from agenteval.commands.importers.chat_logs import NO_MESSAGES
from agenteval.commands.importers.conversation import LoggedConversation, PendingImport, Skipped
from agenteval.commands.importers.drafts import drafts_of
from agenteval.commands.importers.promptfoo.tasks import is_suite, read_suite
from agenteval.commands.importers.registry import EXPECTED, read_conversations, read_text
from agenteval.commands.importers.writing import require_set_name, write
from agenteval.core.cache import Cache
from agenteval.core.errors import AgentevalError
from agenteval.core.results.listings import ImportResult
from agenteval.core.results.reports import Usage
from agenteval.core.trace.records import Trace
from agenteval.core.trace.secrets import Secrets
from agenteval.gateway.addresses import placeholder_keys
from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Budget, Clock
from agenteval.gateway.call_cache import CachePolicy, CallCache
from agenteval.gateway.network import DirectNetwork
from agenteval.gateway.recorder import Recorder
from agenteval.gateway.server import Gateway
from agenteval.suite.config.agent import AgentConfig
from agenteval.suite.config.file import Config
from agenteval.suite.config.models import Model
from agenteval.versions.project import Project
from agenteval.versions.version import agent_environment, hook_variables


def import_files(project: Project, cache: Cache, paths: Sequence[Path], task_set: str) -> ImportResult:
    """Reads every file, and then writes the tasks.

    The format is told from the content. Tasks go to `tasks/regression/`, or the folder that `--set` names. No file is
    overwritten: to renew a task, delete it and import again. Whatever is skipped is listed, with its place and reason.
    A file that is unknown, cut or too large stops the import before anything is written.
    """
    require_set_name(task_set)
    config, harvest = project.config_on_disk(), PendingImport()
    logged: list[LoggedConversation] = []
    for path in dict.fromkeys(paths):
        text = read_text(path)
        if is_suite(text):
            config = read_suite(path, project.root, config, harvest)
            continue
        found = list(read_conversations(text, str(path)))
        skipped = [one for one in found if isinstance(one, Skipped)]
        if len(skipped) == len(found):
            first = f" {skipped[0].where} {skipped[0].reason}." if skipped else ""
            advice = f" {EXPECTED}" if not skipped or skipped[0].reason == NO_MESSAGES else ""
            raise AgentevalError(f"No conversation was found in {path}.{first}{advice} Nothing was imported.")
        logged += (one for one in found if isinstance(one, LoggedConversation))
        harvest.skipped += skipped
    harvest.drafts += drafts_of(logged, config.redact if config else [], cache.salt())
    return write(project.root, harvest, task_set)


def record(project: Project, cache: Cache, command: Sequence[str], task_set: str) -> tuple[ImportResult, int]:
    """Runs `command` on the terminal with live model calls, and makes drafts of its conversations.

    Also returns the command's exit code.
    """
    require_set_name(task_set)
    config = project.config_on_disk()
    trace, code = asyncio.run(_run_through_the_gateway(project, config, command, cache))
    if not (found := list(recording.conversations(trace))):
        cause = "No model call had a user message and a reply" if trace.model_calls else "No model call was seen"
        raise AgentevalError(
            f"{cause}, so there is no draft. The command exited with code {code}. "
            "Check that it got an answer from its model, and that its client reads OPENAI_BASE_URL or the like."
        )
    drafts = drafts_of(found, config.redact if config else [], cache.salt())
    return write(project.root, PendingImport(drafts), task_set), code


async def _run_through_the_gateway(
    project: Project, config: Config | None, command: Sequence[str], cache: Cache
) -> tuple[Trace, int]:
    agent, model = (config.agent, config.choose_model(None)) if config else (AgentConfig.model_construct(), Model())
    env, secrets, usage = agent_environment(project.revisions.working_files(), agent), Secrets(), Usage()
    secrets.add_environment(env)
    gateway = Gateway(
        CallCache(cache, CachePolicy(0, False, []), usage), Budget(usage, None, None), secrets, project.root
    )
    network, recorder = DirectNetwork(), Recorder("", "", secrets)
    try:
        endpoint = await gateway.open_endpoint()
        route = gateway.route(model, env, agent.model_copy(update={"record": []}))
        attempt = Attempt(route=route, network=network, clock=Clock(inf), recorder=recorder, sample=None)
        env |= endpoint.environment(env) | placeholder_keys(model, env, offline=False) | hook_variables(env)
        with gateway.connected(endpoint, attempt):
            code = await _in_the_foreground(command, env)
            with suppress(TimeoutError):  # the end of a stream may still be on its way
                await asyncio.wait_for(attempt.settle(), 1)
    finally:
        await gateway.close()
        await network.close()
    return Trace(recorder.steps), code


async def _in_the_foreground(command: Sequence[str], env: dict[str, str]) -> int:
    try:
        process = await asyncio.create_subprocess_exec(*command, env=env)
    except OSError as error:
        advice = "Give the command as in `agenteval record -- python chat.py`."
        raise AgentevalError(f"`{command[0]}` cannot be started: {error.strerror}. {advice}") from None

    def pass_on(number: int) -> None:
        with suppress(ProcessLookupError):
            # A terminal sends Ctrl-C to the whole foreground group, so the command has had that one already.
            if number != signal.SIGINT or not _has_the_terminal():
                process.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, pass_on, number)
    return await process.wait()


def _has_the_terminal() -> bool:
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
