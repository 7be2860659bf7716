import os
from pathlib import Path

import click

from agenteval.cli.output import say, warn


@click.command("init")
@click.option("--python", metavar="MODULE:NAME", help="The agent's function or class, such as myapp.agent:answer.")
@click.option("--command", "program", metavar="COMMAND", help="The agent as a command, such as 'node agent.js'.")
@click.option("--ci", type=click.Choice(["github", "gitlab"]), help="Also write a CI job that comments on requests.")
def command(python: str | None, program: str | None, ci: str | None) -> None:
    """Write a config, a first task and ignore rules. Overwrites nothing."""
    from agenteval.commands.init import agent_entry, init, project_to_start
    from agenteval.config import CONFIG_PATH
    from agenteval.forges.workflow_files import NEXT_STEPS, write_workflow
    from agenteval.repo.git import Repo
    from agenteval.repo.revisions import Revisions
    from agenteval.report.text import safe

    repo = project_to_start(Repo.discover(), Path.cwd().resolve())
    written = init(repo, python, program) | (write_workflow(repo, ci) if ci else {})
    for path, new in written.items():
        say(f"{'wrote' if new else 'kept '} {safe(os.path.relpath(repo.project / path))}")
    if (python or program) and not written[CONFIG_PATH]:
        warn(f"{CONFIG_PATH} exists, so its `agent` is as it was. Edit it there.", "note")
    steps = [
        *([safe(agent_entry(repo))] if written[CONFIG_PATH] and not (python or program) else []),
        *([] if Revisions(repo).find("HEAD") else ["Make the repository's first commit."]),
        "Write tasks in tasks/, and try them with `agenteval check` and `agenteval run`.",
        *(NEXT_STEPS[ci] if ci else []),
        "Commit. Then change the agent and run `agenteval diff`.",
    ]
    say("\nNext:\n" + "\n".join(f"  {number}. {step}" for number, step in enumerate(steps, 1)))
