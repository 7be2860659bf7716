"""Where a command's result goes: stdout in one format, and any number of files.

`--help` loads this module, so it imports the renderers only when they are needed.
"""

import sys
from dataclasses import dataclass, replace
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Self

import click

from agenteval.core.errors import AgentevalError
from agenteval.ui.report.console import print_notices, say, warn
from agenteval.ui.report.options import RenderOptions

if TYPE_CHECKING:
    from agenteval.core.results.reports import Result

EXTENSIONS = {"json": ".json", "table": ".txt", "markdown": ".md", "html": ".html", "junit": ".xml", "csv": ".csv"}


def format_of(path: Path) -> str:
    for format, extension in EXTENSIONS.items():
        if path.suffix.lower() == extension:
            return format
    raise AgentevalError(f"Cannot tell a format from `{path.name}`. End it in {', '.join(EXTENSIONS.values())}.")


@dataclass(frozen=True)
class Output:
    """The `--format`, `--output` and `--all` flags of a command.

    A command prints a table, and `--all` has it list every task and metric. `--format` prints another format instead.
    Each `-o` also writes a file, in the format of its extension. A command leaves its own untracked `-o` files out of
    the working tree's version. Have git ignore them all the same, or other commands take a new report for a change to
    the agent. `--dry-run` has no scores, so it gives only a table or JSON.

    Scores and metrics run from 0 to 1. A change is in points: from 0.83 to 0.86 is +3. JSON and CSV keep the 0 to 1
    scale. `agenteval report` takes traces from `.agenteval/runs/`, which keeps the last 20 runs and diffs. On another
    machine a saved result has the checks and reasons, but no traces.
    """

    format: str | None = "table"  # None: nothing is printed
    files: tuple[Path, ...] = ()
    full: bool = False
    brief: bool = False  # print the short JSON in place of `format`
    picked: bool = False  # as in `RenderOptions`

    def __post_init__(self) -> None:
        for file in self.files:  # An unknown extension is refused before anything is paid for.
            format_of(file)
        if self.brief and self.format not in (None, "table", "json"):
            raise AgentevalError(f"--brief prints JSON, so it cannot print {self.format}. For both, add -o FILE.")

    def require_files_for(self, kind: str) -> None:
        """Refuses a file in a format that this kind of result does not have."""
        from agenteval.ui.report.renderers import formats_for

        formats = formats_for(kind)
        for file in self.files:
            if format_of(file) not in formats:
                extensions = ", ".join(EXTENSIONS[format] for format in formats)
                raise AgentevalError(f"`{kind}` cannot write {file.name}. End it in {extensions}.")

    def require_formats_of(self, kind: str) -> None:
        """Refuses any format that this kind of result does not have, where the kind was not known to `--format`."""
        from agenteval.ui.report.renderers import formats_for

        formats = formats_for(kind)
        if self.format and self.format not in formats:
            raise AgentevalError(f"A result of `{kind}` has no {self.format} format. Use {', '.join(formats)}.")
        self.require_files_for(kind)

    def for_dry_run(self) -> Self:
        """This output without the formats that a plan does not have, so that --dry-run can be added to any command."""
        from agenteval.ui.report.renderers import formats_for

        formats = formats_for("plan")
        files = tuple(file for file in self.files if format_of(file) in formats)
        fitting = replace(self, format=self.format if self.format in (None, *formats) else "table", files=files)
        if fitting != self:
            warn("A dry run has no scores, so it gives only a table or JSON.", "note")
        return fitting

    def emit(self, result: "Result", project: Path | None = None) -> int:
        """Prints the result, writes its files and returns its exit code.

        Reports take their traces from `project`. For HTML and CSV, the default is the one in the current folder.
        """
        if project is None and {"html", "csv"} & {self.format, *map(format_of, self.files)}:
            project = _current_project()
        if self.brief or self.format == "json":  # If a file cannot be written, that error's JSON is alone on stdout.
            self._write_files(result, project)
            self._print(result, project)
        else:
            try:
                self._print(result, project)
            finally:  # The files are written even if stdout is a closed pipe.
                self._write_files(result, project)
        return result.exit_code

    def _print(self, result: "Result", project: Path | None) -> None:
        from agenteval.ui.report.renderers import render

        if self.brief:  # It has the notes itself.
            from agenteval.ui.report import brief

            say(brief.render(result))
            return
        if not self.format:
            return
        in_report = result.table_notes
        print_notices(notice for notice in result.notices if notice not in in_report)
        if self.format == "csv" and isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")  # as its byte order mark says
        if text := render(result, self.format, RenderOptions(full=self.full, picked=self.picked, project=project)):
            say(text)

    def _write_files(self, result: "Result", project: Path | None) -> None:
        from agenteval.ui.report.renderers import render
        from agenteval.versions.store.files import write_atomically

        for file in self.files:
            format = format_of(file)
            text = render(result, format, RenderOptions(full=True, project=project))
            if format == "table":
                text = click.unstyle(text)
            write_atomically(file, f"{text}\n".encode(errors="backslashreplace"))


def _current_project() -> Path | None:
    from agenteval.versions.repo.git import Repo

    try:
        return Repo.discover().project
    except AgentevalError:
        return None  # A saved result can be rendered outside any repository.
