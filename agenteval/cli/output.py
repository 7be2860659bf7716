"""Results go to stdout; progress, warnings and errors to stderr."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from agenteval.results import DiffResult, Plan, RunResult


def say(text: str, *, err: bool = False) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    printable = text.encode(encoding, "backslashreplace").decode(encoding)
    click.echo(printable, err=err, color=False if os.environ.get("NO_COLOR") else None)


def warn(text: str, kind: str = "") -> None:
    from agenteval.report.text import safe

    prefix = click.style(f"{kind}: ", fg="red" if kind == "error" else "yellow") if kind else ""
    say(prefix + "\n".join(map(safe, text.split("\n"))), err=True)


def tell_notices(notices: Iterable[str]) -> None:
    for notice in notices:
        warn(notice.replace("\n", " "), "note")


def report_bug(error: Exception) -> None:
    import tempfile
    import traceback

    from agenteval.trace.secrets import Secrets

    secrets = Secrets()
    secrets.add_environment(os.environ)
    with tempfile.NamedTemporaryFile("w", prefix="agenteval-", suffix=".log", delete=False, errors="replace") as log:
        log.write(secrets.hide("".join(traceback.format_exception(error))))
    warn(f"agenteval has a bug ({type(error).__name__}). Please report it, with {log.name}", "error")


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("trials", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@dataclass(frozen=True)
class Output:
    format: str = "table"
    files: tuple[Path, ...] = ()
    every_task: bool = False

    def __post_init__(self) -> None:
        from agenteval.report.formats import format_of

        for file in self.files:  # before anything is paid for
            format_of(file)

    def emit(self, result: "RunResult | DiffResult | Plan") -> int:
        from agenteval.report.formats import format_of, render
        from agenteval.results import Plan
        from agenteval.store.files import write_whole

        tell_notices(result.notices)
        say(render(result, self.format, self.every_task))
        for file in self.files:
            name = format_of(file)
            text = render(result, name, every_task=True)
            write_whole(file, f"{click.unstyle(text) if name == 'table' else text}\n".encode(errors="backslashreplace"))
        return 0 if isinstance(result, Plan) else result.exit_code
