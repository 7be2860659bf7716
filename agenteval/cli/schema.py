import click

from agenteval.cli.output import say


@click.command("schema")
@click.argument("kind", type=click.Choice(["task", "config"]), default="task")
def command(kind: str) -> None:
    """Print the JSON Schema of task files or of the config, for editors."""
    from agenteval.library.json_schema import config_schema, task_file_schema
    from agenteval.report.formats import as_json

    say(as_json(task_file_schema() if kind == "task" else config_schema()))
