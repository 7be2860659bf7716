"""The file of `--inputs`: messages for the agent, each of which becomes a task with no check.

A task with neither `evaluation` nor `expected` has no score, and counts in no mean, threshold or git note. A diff runs
it on both sides, lists what changed, and blocks if head is confirmed to crash, time out or run out of steps where base
does not. Beside tasks with checks, these get a tenth of `gate.alpha`.

`--inputs FILE` makes such a task of each line of a text file, or each row of a CSV, TSV, XLSX or JSONL sheet, in the
set `inputs`.

- Blank and repeated lines are skipped. The file is read from disk for both sides, and need not be committed.
- An id, such as `input_3f2a9c01b7de`, depends only on the message. Where a task file has that id, as after
  `agenteval pin`, that task runs in its place. So does a selected task that gives the agent just the same.
- They get the tools, context and redaction rules of `tasks/_defaults.yaml`, but not its checks.
- The hook runs only what is in `tasks/`. Move the file there, and add `tasks/questions.yaml` with the one line
  `dataset: questions.txt`.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from agenteval.core.errors import AgentevalError, Problem
from agenteval.core.jsondata import Location, as_text, digest
from agenteval.suite.documents.parse import check_size, unreadable
from agenteval.suite.documents.sheets import MAX_ROWS, SHEET_EXTENSIONS, MissingColumns, read_lines, read_rows
from agenteval.suite.library.sources import TASKS_DIR

INPUTS_SET = "inputs"  # the set of these tasks, for --sets and in reports
KEEP_INPUTS = (
    "To test a file of questions, one a line, commit it as tasks/questions.txt, "
    "with a tasks/questions.yaml that says `dataset: questions.txt`."
)
MESSAGE_COLUMNS = ("input", "question", "message", "query", "prompt", "text")  # a sheet's first one is used


def saved_input_path(task_id: str) -> str:
    """The task file in which `agenteval pin` saves an input."""
    return f"{TASKS_DIR}{INPUTS_SET}/{task_id}.yaml"


@dataclass(frozen=True)
class InputLine:
    """One message, and where it was written."""

    message: str
    path: str
    line: int

    @property
    def id(self) -> str:
        """It depends on the message alone, so it stays when lines are moved or the file is renamed."""
        return f"input_{digest(self.message)[:12]}"

    def problem(self, location: Location, text: str) -> Problem:
        return Problem(self.path, self.line, text)


@dataclass(frozen=True)
class InputsFile:
    """The distinct messages of a text file or a sheet. It is read from disk, and is the same for every version."""

    path: Path  # as the user gave it
    lines: list[InputLine]

    @classmethod
    def of_message(cls, message: str) -> Self:
        """The one input of `run --message`."""
        if not message.strip():
            raise AgentevalError("--message is empty. Give what a user would say to the agent.")
        return cls(Path("--message"), [InputLine(message.strip(), "--message", 1)])

    @classmethod
    def read(cls, path: Path) -> Self:
        name, extension = str(path), path.suffix.lower()
        if not path.is_file():
            raise AgentevalError(f"--inputs: there is no file {name}. Write one, with a question on each line.")
        if extension in (".yaml", ".yml", ".json"):
            raise unreadable(
                name, 1, "--inputs takes a text file with one input a line, or a sheet. Tasks go in tasks/."
            )
        check_size(name, path.stat().st_size)
        reader = _cells if extension in SHEET_EXTENSIONS else read_lines
        distinct: dict[str, InputLine] = {}
        for number, text in reader(name, path.read_bytes()):
            message = text.strip("\ufeff").strip()  # files that were joined have a byte order mark in the middle
            if message:
                distinct.setdefault(message, InputLine(message, name, number))
        if not distinct:
            raise unreadable(name, 1, "has no inputs. Write a question on each line.")
        if len(distinct) > MAX_ROWS:
            raise unreadable(name, 1, f"has more than {MAX_ROWS:,} inputs. Split the file.")
        return cls(path, list(distinct.values()))


def _cells(name: str, data: bytes) -> list[tuple[int, str]]:
    for column in MESSAGE_COLUMNS:
        try:
            rows = read_rows(name, data, [column])
        except MissingColumns:
            continue
        return [(row.number, str(as_text(row.cells[column]))) for row in rows if row.cells[column] is not None]
    wanted = ", ".join(f"`{column}`" for column in MESSAGE_COLUMNS)
    raise unreadable(
        name, 1, f"no column is known to hold the inputs. Give that column one of these headers: {wanted}."
    )
