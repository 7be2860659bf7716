"""What commands share: the project that they work on, and their flags. A group of flags arrives as one argument."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from agenteval.ui.cli.help import CommandWithTopics, SharedFlag
from agenteval.ui.report.output import Output

if TYPE_CHECKING:
    from agenteval.commands.drafts.drafting import DraftRequest
    from agenteval.suite.library.selection import Selection
    from agenteval.suite.options import Options
    from agenteval.versions.project import Project
    from agenteval.versions.repo.git import Repo

_Callback = Callable[..., Any]
FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def project(output: Output | None = None, inputs: Path | None = None) -> "Project":
    """The project of the current folder. The files of `output` do not count as changes to its working tree."""
    from agenteval.versions.project import Project

    return Project(reports=output.files if output else (), inputs=inputs)


def repo() -> "Repo":
    from agenteval.versions.repo.git import Repo

    return Repo.discover()


def _group(argument: str, build: Callable[..., Any], *flags: click.Option) -> Callable[[_Callback], _Callback]:
    """A decorator that adds `flags` to a command, and passes `build(**their values)` to it as `argument`."""

    def decorate(command: _Callback) -> _Callback:
        @functools.wraps(command)
        def gathered(**given: Any) -> Any:
            values = {str(flag.name): given.pop(str(flag.name)) for flag in flags}
            return command(**given, **{argument: build(**values)})

        gathered.__click_params__ = [*getattr(command, "__click_params__", []), *reversed(flags)]  # type: ignore[attr-defined]
        return gathered

    return decorate


def _selection(**given: tuple[str, ...]) -> "Selection":
    from agenteval.suite.library.selection import Selection

    names: dict[str, list[str]] = {}
    for kind, values in given.items():
        names[kind] = [name.strip() for value in values for name in value.split(",")]
    return Selection(**names)


def _options_by_model(model: tuple[str, ...], **given: Any) -> list["Options"]:
    from agenteval.suite.options import Options

    selection = _selection(**{flag.name: given.pop(flag.name) for flag in _FILTERS if flag.name})
    options = Options(selection=selection, **given)
    return [replace(options, model=name) for name in dict.fromkeys(model)] or [options]


def _options(**given: Any) -> "Options":
    options, *others = _options_by_model(**given)
    if others:
        raise click.UsageError(
            "Only `run` takes several models. For a verdict on a swap: agenteval diff --base-model A --model B"
        )
    return options


command = functools.partial(click.command, cls=CommandWithTopics)
_choosing = functools.partial(SharedFlag, topic="Choosing tasks")
_running = functools.partial(SharedFlag, topic="Running trials")
_output = functools.partial(SharedFlag, topic="Output")

_FILTERS = (
    _choosing(
        ["--task", "ids"], multiple=True, metavar="IDS", help="Only these tasks: ids, or patterns such as 'refund_*'."
    ),
    _choosing(["--sets"], multiple=True, metavar="NAMES", help="Only the tasks in these folders of tasks/."),
    _choosing(["--tags"], multiple=True, metavar="NAMES", help="Only tasks with all of these tags."),
    _choosing(["--difficulty"], multiple=True, metavar="LEVELS", help="Only tasks of these difficulties."),
)

selecting = _group("selection", _selection, *_FILTERS)
_SCHEDULER = _running(
    ["--scheduler"],
    metavar="ADDRESS",
    envvar="AGENTEVAL_SCHEDULER",
    help="Run the trials on this Dask cluster. Default: $AGENTEVAL_SCHEDULER.",
)
scheduler = _group("scheduler", lambda scheduler: scheduler, _SCHEDULER)
_RUNNING = (
    *_FILTERS,
    _running(["--trials"], type=int, metavar="N", help="Run each task at least this many times."),
    _running(["--concurrency"], type=int, metavar="N", help="How many trials run at once."),
    _running(
        ["--model"],
        multiple=True,
        metavar="NAME",
        help="A `models` entry, or a provider's own name for a model. OLD=NEW replaces one model among several.",
    ),
    _running(["--no-cache"], is_flag=True, help="Reuse nothing from earlier commands."),
    _running(["--offline"], is_flag=True, help="Call no model. A cache miss is an error."),
    _running(["--max-calls"], type=int, metavar="N", help="Stop, as incomplete, at this many model calls."),
    _running(["--max-cost"], type=float, metavar="DOLLARS", help="Stop, as incomplete, short of this cost."),
    _running(["--max-seconds"], type=float, metavar="N", help="Stop, as incomplete, after this long."),
    _SCHEDULER,
)
running = _group("options", _options, *_RUNNING)
_NOT_FOR_DRIFT = ("model", "no_cache", "offline")  # it always runs live, on the baseline's model
running_live = _group(
    "options", functools.partial(_options, model=()), *(f for f in _RUNNING if f.name not in _NOT_FOR_DRIFT)
)
_FOR_JUDGE = ("concurrency", "no_cache", "offline", "max_calls", "max_cost", "max_seconds")  # it runs no agent
judging = _group(
    "options", functools.partial(_options, model=()), *_FILTERS, *(f for f in _RUNNING if f.name in _FOR_JUDGE)
)
running_by_model = _group("by_model", _options_by_model, *_RUNNING)
_FILES_HELP = "Also write this file, in the format of its extension. Repeatable."
_FILES = _output(["-o", "--output", "files"], multiple=True, type=FILE, help=_FILES_HELP)


def _format(*names: str) -> click.Option:
    return _output(["--format"], type=click.Choice(names), default="table", help="What to print. Default: table.")


reporting = _group(
    "output",
    Output,
    _format("table", "json", "markdown", "html", "junit", "csv"),
    _output(["--brief"], is_flag=True, help="Print a few kB of JSON: the verdict, what broke and the next command."),
    _FILES,
    _output(["--all", "full"], is_flag=True, help="List every task and metric in the table."),
)
as_table_json_or_html = _group("output", Output, _format("table", "json", "html"), _FILES)
as_table_json_markdown_or_html = _group("output", Output, _format("table", "json", "markdown", "html"), _FILES)
as_table_json_or_markdown = _group(
    "output",
    Output,
    _format("table", "json", "markdown"),
    _FILES,
    _output(["--all", "full"], is_flag=True, help="List every disagreement."),
)
as_table_or_json = _group("output", Output, _format("table", "json"))
dry_run = click.option("--dry-run", is_flag=True, help="Say what is cached, what would run, and what that would cost.")
tasks_from = click.option(
    "--tasks-from", metavar="head|base|both|REF", help="Run every version on these tasks. Default: head."
)
inputs = click.option(
    "--inputs",
    cls=SharedFlag,
    topic="Choosing tasks",
    type=FILE,
    help="Add a task with no check for each line of this text file, or each row of this sheet.",
)
blame = click.option("--blame", is_flag=True, help="Also find the lines behind each regressed task.")
common = click.option("--common", is_flag=True, help="Compare only the tasks that are the same on both sides.")


def _draft_request(draft: bool, task_set: str | None) -> "DraftRequest | None":
    if not draft:
        if task_set is not None:
            raise click.UsageError("--set says where --draft writes. To choose the tasks that run, use --sets.")
        return None
    from agenteval.commands.drafts.drafting import DraftRequest

    return DraftRequest() if task_set is None else DraftRequest(task_set)


def drafting(lines: str) -> Callable[[_Callback], _Callback]:
    """--draft and --set, for a command that drafts tasks for these `lines`."""
    return _group(
        "draft",
        _draft_request,
        click.Option(["--draft"], is_flag=True, help=f"Have a model propose tasks for {lines}, and keep those proved."),
        click.Option(["--set", "task_set"], metavar="NAME", help="Write the drafts to tasks/NAME/. Default: drafts."),
    )


def thresholds(command: _Callback) -> _Callback:
    command = click.option("--min-pass-rate", type=float, help="Exit 1 if the pass rate is under this.")(command)
    return click.option("--threshold", type=float, help="Exit 1 if the mean score is under this.")(command)
