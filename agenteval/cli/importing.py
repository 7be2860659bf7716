import os
from pathlib import Path

import click

from agenteval.cli.output import say, tell_notices


@click.command("import")
@click.argument("logs", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--set", "task_set", default="regression", show_default=True, help="The folder of tasks/ to write to.")
def command(logs: tuple[Path, ...], task_set: str) -> None:
    """Turn logged conversations (OpenAI chat messages, JSON or JSONL) into redacted draft tasks."""
    from agenteval.importers.writing import import_logs
    from agenteval.project import Project
    from agenteval.report.text import plural
    from agenteval.store.cache import Cache
    from agenteval.trace.secrets import Secrets

    project, secrets = Project(), Secrets()
    secrets.add_environment(os.environ)
    config = project.config_on_disk()
    salt = Cache(project.repo.private_dir, lambda finding: tell_notices([finding])).salt()
    imported = import_logs(project.root, logs, task_set, config.redact if config else [], salt, secrets)
    tell_notices(f"skipped {reason}" for reason in imported.skipped)
    kept = f"; {imported.existing} had been imported before" if imported.existing else ""
    say(f"Wrote {plural(len(imported.written), 'draft task')} to tasks/{task_set}/{kept}.")
    if imported.written:
        say("RedactionRule finds common fields and patterns, not everything. Read each draft, and give it real checks.")
