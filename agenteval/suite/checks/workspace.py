"""The checks on a trial's workspace: which files changed, and whether commands succeed there."""

import posixpath
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import BeforeValidator

from agenteval.core.trace.steps import CommandStep, WorkspaceStep
from agenteval.core.wording import shorten
from agenteval.suite.checks.check import CannotScore, Check, CheckOutcome, Evidence, Label, Needs
from agenteval.suite.documents.schema import Schema, Seconds, Text, Texts, as_list

_NOT_FOUND = 127  # the shell's exit code


def matches(path: str, pattern: str) -> bool:
    """Whether the path fits, as in .gitignore: a pattern with no slash fits in any folder, and a folder covers its
    files.
    """
    whole = posixpath.normpath(pattern if "/" in pattern.rstrip("/") else f"**/{pattern}").lstrip("/")
    starts = (whole.replace("**/", ""), whole.replace("**/", "*/"))
    return any(fnmatchcase(path, start + tail) for start in starts for tail in ("", "/*"))


class FileChanges(Schema):
    """The value of the check `files`: patterns of paths."""

    changed: Texts = []
    """For each pattern, some file was added, modified or deleted."""
    unchanged: Texts = []
    """No file that fits was. List your tests here, or an agent can pass by emptying them. A failure halves the result.
    """


class ChangedFiles(Check[FileChanges]):
    """The agent changed some files of its workspace, and left others alone. As in `.gitignore`, a pattern with no slash
    fits in any folder, and a folder stands for all that it holds.

    ```yaml
    files: {changed: [calc.py], unchanged: ['test_*.py']}
    ```
    """

    key, shape, default = "files", FileChanges, FileChanges()
    needs = Needs.STATE
    labels = (Label("wrong-files", ["PLANNING_ERROR"], "Read the patch, and say in the prompt what may be edited."),)

    def results(self, wanted: FileChanges, seen: Evidence) -> Iterator[CheckOutcome]:
        [step] = (step for step in seen.steps if isinstance(step, WorkspaceStep))
        changes, at = step.changes, step.step_index
        listed = shorten(", ".join(changes), 200) or "nothing"
        for pattern in wanted.changed:
            found = any(matches(path, pattern) for path in changes)
            _require_listed(found, step.unlisted)
            yield CheckOutcome(found, f"{pattern} did not change (changed: {listed})", at)
        for pattern in wanted.unchanged:
            touched = [f"{path} was {how}" for path, how in changes.items() if matches(path, pattern)]
            _require_listed(bool(touched), step.unlisted)
            yield CheckOutcome(not touched, f"{', '.join(touched[:5])}, and must stay as it is", at, vital=True)


def _require_listed(found: bool, unlisted: int) -> None:
    if unlisted and not found:
        raise CannotScore(f"the agent added too many files for `files` to see them all: {unlisted:,} were not listed.")


class Command(Schema):
    """One entry of the check `run`."""

    command: Text
    """The shell command."""
    timeout: Seconds | None = None
    """Seconds that it may take. By default, the config's `run.timeout`."""


def _command(value: Any) -> Any:
    return {"command": str(value)} if isinstance(value, str) else value


class RunCommands(Check[list[Command]]):
    """Each shell command exits 0 in the workspace, once the agent is done. A failure halves the result, and a program
    that is not on the PATH makes the trial an error. After an edit to `run`, the agent runs again on replayed model
    calls.

    ```yaml
    run: [python -m unittest, {command: make lint, timeout: 600}]
    ```
    """

    key, default = "run", []
    shape = Annotated[
        list[Annotated[Command, BeforeValidator(_command, json_schema_input_type=Command | str)]],
        BeforeValidator(as_list),
    ]
    needs = Needs.STATE
    labels = (Label("command-failed", ["ANSWER_ERROR"], "Read the patch, and the command's output in the trace."),)

    def results(self, wanted: list[Command], seen: Evidence) -> Iterator[CheckOutcome]:
        for step in (step for step in seen.steps if isinstance(step, CommandStep)):
            command, code, last = step.command, step.exit_code, step.output.strip().splitlines()[-1:]
            if code == _NOT_FOUND and "/" not in command:  # a path may be a file that the agent was to write
                raise CannotScore(": ".join([f"`{command}` needs a program that is not on the PATH", *last]))
            how = f"took over {step.timeout:g} s" if code is None else f"exited with code {code}"
            yield CheckOutcome(code == 0, ": ".join([f"`{command}` {how}", *last]), step.step_index, vital=True)
