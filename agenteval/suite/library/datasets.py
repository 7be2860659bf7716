"""Tasks from a dataset: a task with `dataset:` is a template, and each row of its sheet fills it in to make a task.

A task with the key `dataset` is a template, and each row of that sheet becomes a task:

```yaml
dataset: questions.csv      # with the columns Question and Expected answer
input: {message: "{{ question }}"}
evaluation: {must_contain: ["{{ expected_answer }}"]}
```

The sheet is a `.csv`, `.tsv`, `.xlsx`, `.jsonl` or `.json` file in `tasks/`, named from the task file's folder. Start a
JSON or JSONL sheet's name with `_`, or its rows are themselves read as tasks. It is read from git, so it cannot be
ignored or in Git LFS.

A `.txt` file in `tasks/` has one row a line, in the column `line`. If the task uses no column, the line is its message,
so `dataset: questions.txt` is a whole task file.

Spell a column with `_` for spaces and punctuation, in any case: `Total (EUR)` is `total_eur`, and `2nd try` is
`_2nd_try`. A cell is only data. It is never read as a template, YAML or a matcher, it is escaped in a regular
expression, and it cannot go into a `js` scorer's code. An empty cell in a check is an error unless it is `optional`. So
is a number such as `45,00` or `$45` in `expected`, `fields` or `args`: write it bare, or use `string`.

Without `id`, a row's id is the task file's name and a digest of its messages, files and context, and of its `user` and
`history` where those are equal. So sorting changes nothing, and a reworded question is a new task. For ids that last,
write `id: "faq_{{ id }}"`. Unused columns are in no hash, and rows that make the same task count once.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agenteval.core.errors import InputError, Problem, suggest
from agenteval.core.jsondata import Location, as_text, digest
from agenteval.suite.checks.matchers import literally
from agenteval.suite.documents.parse import Plain, Source, parse
from agenteval.suite.documents.schema import as_data, as_list, canonical
from agenteval.suite.documents.sheets import (
    SHEET_EXTENSIONS,
    TEXT_COLUMN,
    MissingColumns,
    SheetRow,
    is_text_file,
    read_rows,
)
from agenteval.suite.library.sources import TASKS_DIR, VersionFiles, is_task_file
from agenteval.suite.library.task import mentions_checks
from agenteval.suite.templates import Template, TemplateError

_MAX_PROBLEMS = 10
_FREE_FORM = {"context", "state", "expected", "args", "result", "fields", "schema", "parameters"}
_TAKE_MATCHERS = {"expected", "calls", "forbidden_calls", "fields", "replies"}
# Numbers that would be read as text. No number from an agent equals them, so the task would fail on both sides.
_FORMATTED_NUMBER = re.compile(
    r"""-?\d[\d.\s]*(,\d+)+(\.\d+)?  |  -?\d{1,3}(\s\d{3})+(\.\d+)?  # 45,00 and 1 000
    | \u2212\d[\d.,\s]*  |  \(\d[\d.,\s]*\)  |  \d[\d.,\s]*-          # negatives, as accountants write them
    | -?[$€£¥]\s?\d[\d.,\s]*  |  -?\d[\d.,\s]*[$€£¥]  |  [\uff10-\uff19][\d.\uff0e]*""",
    re.VERBOSE,
)


def is_dataset(raw: Any) -> bool:
    return isinstance(raw, dict) and "dataset" in raw


def _split_dataset_name(task_file: str, name: str) -> tuple[str, str]:
    """The sheet's path, and the worksheet after a `#`, if any."""
    parts = re.fullmatch(r"(.*?\.xlsx)#(.*)", name, re.IGNORECASE)
    file, worksheet = parts.groups() if parts else (name, "")
    return posixpath.normpath(posixpath.join(posixpath.dirname(task_file), file)), worksheet


def sheet_name(raw: dict[str, Any], task_file: str) -> str:
    """Names the dataset of this raw task: its path from the project's folder, with the worksheet if one is given."""
    return "#".join(filter(None, _split_dataset_name(task_file, raw["dataset"])))


def may_be_sheet(path: str) -> bool:
    has_rows = path.lower().endswith(SHEET_EXTENSIONS) or is_text_file(path)
    return path.startswith(TASKS_DIR) and has_rows and not is_task_file(path)


def sheets_in(files: VersionFiles) -> set[str]:
    """The sheets that some task names as its `dataset`. Any other sheet in tasks/ may be the agent's own data."""
    present = set(filter(may_be_sheet, files.paths))
    if not present:
        return present
    named = set()
    for path, data in files.read(list(filter(is_task_file, files.paths))).items():
        if b"dataset" not in data.replace(b"\0", b""):  # saves parsing; without the NULs it also works for UTF-16
            continue
        for document in parse(path, data, []):
            for _, raw in document.items():
                if is_dataset(raw):
                    sheet, _worksheet = _split_dataset_name(path, str(raw["dataset"]))
                    named.add(sheet)
    return present & named


@dataclass(frozen=True)
class _RowSource:
    """Locates a mistake at the template's line, and also names the row if a cell went into that place."""

    template: Source
    places: list[Location]  # the places in the task that are filled from the row
    row: str

    def problem(self, location: Location, text: str) -> Problem:
        from_cells = any(place[: len(location)] == location[: len(place)] for place in self.places)
        return self.template.problem(location, f"{self.row}: {text}" if from_cells else text)


def tasks_of(
    raw: dict[str, Any], source: Source, path: str, files: VersionFiles, problems: list[Problem]
) -> Iterator[tuple[Any, Source, str]]:
    """Yields a raw task, its source and the row's name for each distinct row.

    `path` is the task file's. A mistake in a row goes to `problems`; one in the template or the sheet raises
    InputError.
    """
    keys = {key: value for key, value in raw.items() if key != "dataset"}
    try:
        template = Template(keys)
        if is_text_file(str(raw["dataset"])) and not template.names:
            template = Template(_with_line_as_message(keys))
    except TemplateError as error:
        raise InputError([source.problem(error.location, str(error))]) from None
    sheet, rows = _read_sheet(raw["dataset"], template, source, path, files)
    places = [*template.places, ("id",)]
    stem = re.sub(r"\W+", "_", posixpath.splitext(posixpath.basename(path))[0])
    filled: list[tuple[dict[str, Any], _RowSource]] = []
    enough_problems = len(problems) + _MAX_PROBLEMS
    for row in rows:
        if len(problems) >= enough_problems:
            return
        origin = _RowSource(source, places, f"row {row.number} of {sheet}")
        try:
            # "Mentions {{ x | optional }}" is left out whole where x is empty, since the rest would check nothing.
            task = template.fill(row.cells, _cell_value, keep_partial=False) or {}
        except TemplateError as error:
            problems.append(origin.problem(error.location, f"`{_dotted(error.location)}`: {error}"))
            continue
        if mentions_checks(keys):
            task.setdefault("evaluation", {})  # a row whose optional checks are all left out is then refused
        filled.append((task, origin))
    if "id" not in keys and "task_id" not in keys:
        _give_ids([task for task, _ in filled], stem)
    seen: set[str] = set()
    for task, origin in filled:
        if len(problems) >= enough_problems:  # this includes those that the caller found in earlier rows
            return
        content = digest(task)
        if content not in seen:
            seen.add(content)
            yield task, origin, origin.row


def _with_line_as_message(keys: dict[str, Any]) -> dict[str, Any]:
    """The keys of a task, with the line of a text file as its message unless it has messages of its own."""
    given = keys.get("input", {})
    if "turns" in keys or not isinstance(given, dict):
        return keys
    return {**keys, "input": {"message": "{{ " + TEXT_COLUMN + " }}", **given}}


def _give_ids(tasks: list[dict[str, Any]], stem: str) -> None:
    """Names each task by its input. The user and the history count only where they tell such tasks apart, because
    the ids of all other tasks are in stored baselines.
    """
    by_input: dict[str, list[dict[str, Any]]] = {}
    for task in tasks:
        by_input.setdefault(_input_digest(task), []).append(task)
    for shared, group in by_input.items():
        conversations = [digest([shared, _conversation(task)]) for task in group]
        differ = len(set(conversations)) > 1
        for task, conversation in zip(group, conversations, strict=True):
            task["id"] = f"{stem}_{(conversation if differ else shared)[:12]}"


def _conversation(task: dict[str, Any]) -> list[Any]:
    """Who the simulated user is, and what was said before the task's first message."""
    user, given = (part if isinstance(part, dict) else {} for part in (task.get("user"), task.get("input")))
    return [user.get("goal"), user.get("persona"), given.get("history")]


def _read_sheet(
    name: Any, template: Template, source: Source, path: str, files: VersionFiles
) -> tuple[str, list[SheetRow]]:
    def mistake(text: str) -> InputError:
        return InputError([source.problem(("dataset",), text)])

    sheet, worksheet = _split_dataset_name(path, name if isinstance(name, str) else "")
    if sheet.lower().endswith((".json", ".jsonl")) and is_task_file(sheet):
        raise mistake(f"{sheet} would itself be read as tasks. Start its name with `_`.")
    if not may_be_sheet(sheet):
        kinds = ".csv, .tsv, .xlsx, .json, .jsonl or .txt"
        raise mistake(f"`dataset` must name a {kinds} file in {TASKS_DIR}, from this file's folder.")
    if posixpath.basename(sheet).startswith("~$"):
        raise mistake(f"{sheet} is the lock file that Excel keeps beside an open workbook. Leave out the `~$`.")
    if sheet not in files.paths:
        others = (other for other in files.paths if may_be_sheet(other) and "/~$" not in other)
        known = [posixpath.relpath(f"/{other}", f"/{posixpath.dirname(path)}") for other in others]
        fix = suggest(name, known) if known else "Add it, or move it there."
        raise mistake(f"there is no {sheet}, or git ignores it. {fix}")
    if not template.names:
        example = TEXT_COLUMN if is_text_file(sheet) else "question"
        raise mistake(f'this task uses no column of its dataset. Name one, as in `message: "{{{{ {example} }}}}"`.')
    try:
        return sheet, read_rows(sheet, files.read([sheet])[sheet], template.names, worksheet)
    except MissingColumns as error:
        raise InputError(
            source.problem(template.names[column], f"{sheet} has no column `{column}`. {suggest(column, error.known)}")
            for column in error.missing
        ) from None


def _input_digest(task: dict[str, Any]) -> str:
    """A digest of the task's input only, so that correcting an expected answer keeps the task's id."""
    given, turns = task.get("input"), task.get("turns")
    given = given if isinstance(given, dict) else {}
    turns = [turn for turn in turns if isinstance(turn, dict)] if isinstance(turns, list) else []
    messages = [turn.get("message") for turn in turns]
    context = canonical(as_data(given.get("context") or {}))
    parts = [messages or [given.get("message", task.get("description"))], context]
    files = [as_list(part.get("files") or []) for part in (given, *turns)]
    return digest([*parts, files] if any(files) else parts)


def _dotted(location: Location) -> str:
    return ".".join(part for part in location if isinstance(part, str))


def _cell_value(value: Any, location: Location, whole: bool) -> Any:
    """Converts a cell for its place in a task, so that it is never read as a matcher, a pattern or code.

    `whole` says that the cell is the entire value, and not part of a longer text. Raises ValueError where the cell
    would make a check meaningless.
    """
    schema_keys = list(_schema_keys(location))
    is_check = bool({"evaluation", "expected"} & set(schema_keys))
    is_data = bool(_FREE_FORM & set(schema_keys))
    if is_check and _is_empty(value) and (isinstance(value, str) or not is_data):  # null is a valid expected value
        fix = "Fill it in or delete the row. To skip the check in such rows, write `{{ column | optional }}`."
        raise ValueError(f"the cell is empty, so nothing would be checked. {fix}")
    if whole and isinstance(value, list):
        return [_cell_value(item, (*location, index), whole) for index, item in enumerate(value)]
    takes_matchers = is_data and bool(_TAKE_MATCHERS & set(schema_keys)) and not {"solution", "result"} & {*schema_keys}
    if whole and isinstance(value, dict):
        if takes_matchers and "$literal" not in location:
            literal = literally(value)
            if literal is not value:
                return literal
        return {key: _cell_value(item, (*location, key), whole) for key, item in value.items()}
    if schema_keys[-1] == "js":
        raise ValueError("a cell is data, and must not become code. Pass it in the scorer's `args`.")
    if hasattr(value, "__html__"):  # the `safe` filter
        return str(value)
    if schema_keys[-1] in ("must_match", "must_not_match", "pattern"):
        is_pattern = True
    elif schema_keys[-1] == "schema":
        is_pattern = location[-1] == "pattern"
    else:
        is_pattern = takes_matchers and location[-1] == "$matches"
    if is_pattern:
        return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", as_text(value))
    if not whole or value is None:
        return value
    if not is_data:  # a text field keeps `null` and 45 as text
        return str(as_text(value))
    if is_check and isinstance(value, Plain) and _FORMATTED_NUMBER.fullmatch(value):
        fix = "Write a number as 1234.5, or keep the cell as text with `{{ column | string }}`."
        raise ValueError(f"`{value}` would be compared as text, and not as a number. {fix}")
    return value


def _is_empty(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_empty, value))
    return not value.strip() if isinstance(value, str) else value in (None, {})


def _schema_keys(location: Location) -> Iterator[str]:
    """The keys that the task's schema gives a meaning. Those inside free-form data are the user's own."""
    for part in location:
        if isinstance(part, str):
            yield part
            if part in _FREE_FORM:
                return
