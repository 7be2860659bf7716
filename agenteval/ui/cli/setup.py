"""Commands that set up a project's config and tasks, and look after its cache."""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agenteval.core.wording import plural
from agenteval.ui.cli import options as shared
from agenteval.ui.cli.help import Group
from agenteval.ui.report.console import as_json, print_notices, say, warn
from agenteval.ui.report.output import Output
from agenteval.ui.report.text import safe

if TYPE_CHECKING:
    from agenteval.core.cache import Cache
    from agenteval.core.results.listings import ImportResult
    from agenteval.suite.library.selection import Selection
    from agenteval.versions.project import Project

_STEPS_WITHOUT_TASKS = (
    "Put some things that your users ask in questions.txt, one a line. They need no expected answers.",
    "Change the agent, and see what that changes: agenteval diff --inputs questions.txt",
    "To say what a good answer is, write tasks in tasks/ and commit them. The hook and CI run those.",
)


@shared.command("init")
@click.option("--python", metavar="MODULE:NAME", help="The agent's function or class, such as myapp.agent:answer.")
@click.option("--command", "program", metavar="COMMAND", help="The agent as a command, such as 'node agent.js'.")
@click.option("--ci", type=click.Choice(["github", "gitlab"]), help="Also write CI jobs, for requests and for drift.")
def init_command(python: str | None, program: str | None, ci: str | None) -> None:
    """Find the agent, and write a config and ignore rules. Overwrites nothing."""
    from agenteval.commands.init import has_tasks, init, project_to_start
    from agenteval.suite.config.file import CONFIG_PATH, parse_config
    from agenteval.ui.pull_requests.workflows import write_workflow
    from agenteval.versions.repo.revisions import Revisions

    repo = project_to_start(shared.repo(), Path.cwd().resolve())
    written, about_the_agent = init(repo, python, program)
    for_ci: dict[str, bool] = {}
    about_ci: list[str] = []
    if ci:
        config = parse_config((repo.project / CONFIG_PATH).read_bytes())
        for_ci, about_ci = write_workflow(repo, config, ci)
    for folder, paths in ((repo.project, written), (repo.top, for_ci)):
        for path, new in paths.items():
            say(f"{'wrote' if new else 'kept '} {safe(os.path.relpath(folder / path))}")
    if (python or program) and not written[CONFIG_PATH]:
        warn(f"{CONFIG_PATH} exists, so its `agent` is as it was. Edit it there.", "note")
    first_diff: Sequence[str] = _STEPS_WITHOUT_TASKS
    if has_tasks(repo.project):
        first_diff = [] if about_ci else ["Change the agent, and see whether it got worse: agenteval diff"]
    steps = [
        *("\n     ".join(map(safe, step.split("\n"))) for step in about_the_agent),
        *([] if Revisions(repo).find("HEAD") else ["Make the repository's first commit."]),
        *first_diff,
        *about_ci,
    ]
    say("\nNext:\n" + "\n".join(f"  {number}. {step}" for number, step in enumerate(steps, 1)))


@shared.command("tasks")
@click.argument("ref", required=False)
@shared.selecting
@shared.as_table_or_json
def tasks_command(ref: str | None, selection: "Selection", output: Output) -> int:
    """Validate and list the tasks of REF, or of the working tree."""
    from agenteval.commands.listing import list_tasks

    return output.emit(list_tasks(shared.project(), ref, selection))


@shared.command("schema")
@click.argument("kind", type=click.Choice(["task", "defaults", "config"]), default="task")
def schema_command(kind: str) -> None:
    """Print the JSON Schema of task files or of the config, for editors."""
    from agenteval.suite.library.task import config_schema, task_file_schema

    say(as_json(config_schema() if kind == "config" else task_file_schema(of_defaults=kind == "defaults")))


_into_set = click.option(
    "--set",
    "task_set",
    metavar="NAME",
    default="regression",
    show_default=True,
    help="The folder of tasks/ to write to.",
)


@shared.command("import")
@click.argument("logs", metavar="FILE...", nargs=-1, required=True, type=shared.EXISTING_FILE)
@_into_set
@shared.as_table_or_json
def import_command(logs: tuple[Path, ...], task_set: str, output: Output) -> int:
    """Turn chat logs, a trace export or a promptfoo config into tasks.

    It runs nothing, and overwrites nothing. Exits 2 if no task could be made, or a file is unknown, cut or too large.
    """
    from agenteval.commands.importing import import_files

    project = shared.project()
    with _cache_of(project) as cache:
        result = import_files(project, cache, logs, task_set)
    return _emit_import(result, output)


@shared.command("record", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@_into_set
def record_command(command: tuple[str, ...], task_set: str) -> int:
    """Turn conversations that you have by hand into draft tasks.

    COMMAND starts your agent, as in `agenteval record -- python chat.py`. The tasks are written when it ends, also by
    Ctrl-C.
    """
    from agenteval.commands.importing import record

    project = shared.project()
    with _cache_of(project) as cache:
        result, code = record(project, cache, command, task_set)
    if code > 0 and code != 130:
        warn(f"The command exited with code {code}. What it said until then is kept.", "note")
    return _emit_import(result, Output())


def _emit_import(result: "ImportResult", output: Output) -> int:
    if output.format == "table":  # JSON lists the skipped parts itself.
        print_notices(result.skip_notices)
        if result.exit_code:
            warn("No task could be made, so nothing was written. Fix what the notes name, and try again.", "error")
    return output.emit(result)


def _cache_of(project: "Project") -> "closing[Cache]":
    from agenteval.core.cache import Cache

    return closing(Cache(project.repo.private_dir, lambda finding: print_notices([finding])))


def _finish_removing(project: "Project", entries: int) -> None:
    from agenteval.versions.repo.checkout import remove_idle_checkouts

    checkouts = remove_idle_checkouts(project.repo)
    say(f"Removed {entries:,} {'entry' if entries == 1 else 'entries'} and {plural(checkouts, 'checkout')}.")


@click.group("cache", cls=Group)
def cache_group() -> None:
    """Look at, prune or clear the private cache."""


@cache_group.command()
@shared.as_table_or_json
def info(output: Output) -> int:
    """Say where the cache is and what it holds."""
    from agenteval.commands.listing import describe_cache

    project = shared.project()
    with _cache_of(project) as cache:
        return output.emit(describe_cache(project, cache))


@cache_group.command()
def prune() -> None:
    """Remove entries older than cache.max_age, and idle checkouts."""
    from agenteval.suite.config.file import CacheConfig

    project = shared.project()
    with _cache_of(project) as cache:
        config = project.config_on_disk()
        entries = cache.prune(time.time() - (config.cache if config else CacheConfig()).max_age)
    _finish_removing(project, entries)


@cache_group.command()
def clear() -> None:
    """Remove every entry, and idle checkouts."""
    project = shared.project()
    with _cache_of(project) as cache:
        entries = cache.clear()
    shutil.rmtree(project.repo.private_dir / "live", ignore_errors=True)
    _finish_removing(project, entries)


COMMANDS = (init_command, tasks_command, schema_command, import_command, record_command, cache_group)
