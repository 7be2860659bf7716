"""The layout of `--help`: commands by job, and a command's own flags before those that it shares."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import click

from agenteval.ui.cli.errors import EXIT_MEANINGS

JOBS = {
    "Every day": ("diff", "run", "show", "report"),
    "Getting started": ("demo", "init", "check"),
    "Writing tasks": ("tasks", "pin", "import", "record", "coverage", "schema"),
    "Finding the cause": ("blame", "bisect", "log"),
    "Checking the judge": ("review", "judge"),
    "Pushes, pull requests and nightly jobs": ("hook", "comment", "baseline", "drift"),
    "Stored results": ("compare", "notes", "cache"),
}


class SharedFlag(click.Option):
    """A flag that means the same in many commands. Help lists it under the heading `topic`."""

    def __init__(self, names: Sequence[str], topic: str, **settings: Any) -> None:
        super().__init__(names, **settings)
        self.topic = topic


class CommandWithTopics(click.Command):
    """A command whose help lists its own flags first, and then the shared ones by topic."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        topics: dict[str, list[tuple[str, str]]] = defaultdict(list, {"Options": []})
        for flag in self.get_params(ctx):
            if isinstance(flag, click.Option) and (row := flag.get_help_record(ctx)):
                topics[flag.topic if isinstance(flag, SharedFlag) else "Options"].append(row)
        for topic, rows in topics.items():
            with formatter.section(topic):
                formatter.write_dl(rows)


class Group(click.Group):
    """A command with subcommands, such as `baseline`."""

    command_class = CommandWithTopics


class CommandsByJob(click.Group):
    """The top command, whose help lists the others by job, and then the exit codes."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names])
        with formatter.section("Exit codes"):
            formatter.write_dl([(f"{code} {verdict}", meaning) for code, (verdict, meaning) in EXIT_MEANINGS.items()])
