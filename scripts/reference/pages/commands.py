"""The page of commands, from the command line's parser."""

import inspect
from collections.abc import Iterator

import click

from agenteval.commands.diff.base import choose_base
from agenteval.suite.library.selection import Selection
from agenteval.ui.cli import cli
from agenteval.ui.cli.errors import EXIT_MEANINGS, ErrorReport
from agenteval.ui.cli.help import JOBS, SharedFlag
from agenteval.ui.report.brief import Brief, BriefTask
from agenteval.versions.repo.revisions import Revisions
from scripts.reference.docstrings import Undocumented, details, docstring, field_docstring
from scripts.reference.markdown import item, table

_INTRO = """\
# Commands

Commands work from any folder of the project. Results go to stdout, and progress, notes and errors to stderr. Where
stderr is a file, a slow command writes a line of progress every 30 seconds. `NO_COLOR` turns colour off.

A *trial* is one attempt of the agent at one task. *Base* is the version before a change, *head* the one after."""
_TOPICS = ("Choosing tasks", "Running trials")  # These flags are described once. `Output` differs by command.


def blocks() -> Iterator[str]:
    yield _INTRO
    jobs = ([job, ", ".join(f"[`{name}`](#{name})" for name in names)] for job, names in JOBS.items())
    yield table(["Job", "Commands"], jobs)
    yield "## Exit codes"
    yield table(["Exit", "Verdict", "Meaning"], ([str(code), *cells] for code, cells in EXIT_MEANINGS.items()))
    yield from ("## Ranges", details(Revisions.resolve_range))
    yield from ("## Choosing tasks", _shared_flags("Choosing tasks"), docstring(Selection))
    yield from ("## Running trials", _shared_flags("Running trials"))
    yield from ("## Baselines", details(choose_base))
    yield from ("## JSON for programs", "[Formats](formats.md) describes the full JSON of `--format json`.")
    for model in (Brief, BriefTask, ErrorReport):
        yield from _fields(model)
    for job, names in JOBS.items():
        yield f"## {job}"
        for name in names:
            yield from _command([name], cli.commands[name])


def _fields(model: type) -> Iterator[str]:
    yield docstring(model)
    yield "\n".join(item(f"`{name}`: {field_docstring(model, name)}") for name in model.__annotations__)


def _flags(command: click.Command) -> list[click.Option]:
    return [flag for flag in command.params if isinstance(flag, click.Option)]


def _is_described_once(flag: click.Option) -> bool:
    return isinstance(flag, SharedFlag) and flag.topic in _TOPICS


def _of_topic(topic: str, command: click.Command) -> list[click.Option]:
    return [flag for flag in _flags(command) if isinstance(flag, SharedFlag) and flag.topic == topic]


def _shared_flags(topic: str) -> str:
    return _flag_list(_of_topic(topic, cli.commands["diff"]))


def _flag_list(flags: list[click.Option]) -> str:
    lines = []
    for flag in flags:
        if not flag.help:
            raise Undocumented(f"{flag.opts[0]} is in the reference, so give it a `help`.")
        usage, meaning = flag.get_help_record(click.Context(cli))
        lines.append(item(f"`{usage}`: {' '.join(meaning.split())}"))
    return "\n".join(lines)


def _command(path: list[str], command: click.Command) -> Iterator[str]:
    yield f"### {' '.join(path)}"
    if not isinstance(command, click.Group):
        arguments = [piece for piece in command.collect_usage_pieces(click.Context(command)) if piece != "[OPTIONS]"]
        yield f"`{' '.join(['agenteval', *path, *arguments])}`"
    for paragraph in inspect.cleandoc(command.help).split("\n\n"):
        # click keeps the lines of a paragraph that starts with this mark.
        yield f"```{paragraph[1:]}\n```" if paragraph.startswith("\b") else paragraph
    yield "\n".join(
        filter(None, [_flag_list([flag for flag in _flags(command) if not _is_described_once(flag)]), *_also(command)])
    )
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _command([*path, name], subcommand)


def _also(command: click.Command) -> Iterator[str]:
    for topic in _TOPICS:
        if names := [f"`{flag.opts[0]}`" for flag in _of_topic(topic, command)]:
            has_all = len(names) == len(_of_topic(topic, cli.commands["diff"]))
            yield item(
                f"[{topic}](#{topic.lower().replace(' ', '-')}): {'every flag' if has_all else ', '.join(names)}."
            )
