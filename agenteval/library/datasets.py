"""A task with `dataset:` is a template, and each row of its sheet becomes the task that one could write by hand."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agenteval.checks.matchers import literally
from agenteval.documents.parse import Location, Plain, Source, parse
from agenteval.documents.schema import as_data, canonical
from agenteval.documents.sheets import SHEET_EXTENSIONS, MissingColumns, Row, read_rows
from agenteval.errors import InputError, Problem, suggest
from agenteval.jsondata import as_text, digest
from agenteval.library.sources import TASKS_DIR, Files, is_task_file
from agenteval.templates import Template, TemplateError

_MOST_PROBLEMS = 10
_FREE_FORM = {"context", "state", "expected", "args", "result", "fields", "schema", "parameters"}
_TAKE_MATCHERS = {"expected", "calls", "forbidden_calls", "fields", "replies"}
# As text, these would equal no number that an agent gives, and the task would fail on both sides.
_FORMATTED_NUMBER = re.compile(
    r"""-?\d[\d.\s]*(,\d+)+(\.\d+)?  |  -?\d{1,3}(\s\d{3})+(\.\d+)?  # 45,00 and 1 000
    | \u2212\d[\d.,\s]*  |  \(\d[\d.,\s]*\)  |  \d[\d.,\s]*-          # negatives, as accountants write them
    | -?[$€£¥]\s?\d[\d.,\s]*  |  -?\d[\d.,\s]*[$€£¥]  |  [\uff10-\uff19][\d.\uff0e]*""",
    re.VERBOSE,
)


def is_dataset(raw: Any) -> bool:
    return isinstance(raw, dict) and "dataset" in raw


def _sheet_named(task_file: str, name: str) -> tuple[str, str]:
    """The sheet's path, and the worksheet after a `#`, if any."""
    parts = re.fullmatch(r"(.*?\.xlsx)#(.*)", name, re.IGNORECASE)
    file, worksheet = parts.groups() if parts else (name, "")
    return posixpath.normpath(posixpath.join(posixpath.dirname(task_file), file)), worksheet


def _may_be_sheet(path: str) -> bool:
    return path.startswith(TASKS_DIR) and path.lower().endswith(SHEET_EXTENSIONS) and not is_task_file(path)


def sheets_in(files: Files) -> set[str]:
    """Those that tasks are made from. Any other sheet in tasks/ may be the agent's own data."""
    if not (present := set(filter(_may_be_sheet, files.paths))):
        return present
    contents = files.read(list(filter(is_task_file, files.paths)))
    return present & {
        _sheet_named(path, str(raw["dataset"]))[0]
        for path, data in contents.items()
        if b"dataset" in data.replace(b"\0", b"")  # which also finds it in UTF-16
        for document in parse(path, data, [])
        for _, raw in document.items()
        if is_dataset(raw)
    }


@dataclass(frozen=True)
class _RowSource:
    """A mistake is shown at the template's line and, if cells have a part in it, with the row."""

    template: Source
    places: list[Location]  # those that differ from row to row
    row: str

    def problem(self, location: Location, text: str) -> Problem:
        from_cells = any(place[: len(location)] == location[: len(place)] for place in self.places)
        return self.template.problem(location, f"{self.row}: {text}" if from_cells else text)


def tasks_of(
    raw: dict[str, Any], source: Source, path: str, files: Files, problems: list[Problem]
) -> Iterator[tuple[Any, Source, str]]:
    """One for each distinct row, with the row's name. `path` is the task file's. Raises InputError."""
    keys = {key: value for key, value in raw.items() if key != "dataset"}
    try:
        template = Template(keys)
    except TemplateError as error:
        raise InputError([source.problem(error.location, str(error))]) from None
    sheet, rows = _rows(raw["dataset"], template, source, path, files)
    places = [*template.places, ("id",)]
    stem = re.sub(r"\W+", "_", posixpath.splitext(posixpath.basename(path))[0])
    seen: set[str] = set()
    before = len(problems)
    for row in rows:
        if len(problems) >= before + _MOST_PROBLEMS:  # the caller adds its own between rows
            return
        origin = _RowSource(source, places, f"row {row.number} of {sheet}")
        try:
            task = template.fill(row.cells, _inserted, keep_partial=False) or {}  # "Mentions " checks nothing
        except TemplateError as error:
            problems.append(origin.problem(error.location, f"`{_dotted(error.location)}`: {error}"))
            continue
        if "id" not in keys and "task_id" not in keys:
            task["id"] = f"{stem}_{_input_digest(task)[:12]}"
        if (content := digest(task)) not in seen:
            seen.add(content)
            yield task, origin, origin.row


def _rows(name: Any, template: Template, source: Source, path: str, files: Files) -> tuple[str, list[Row]]:
    def mistake(text: str) -> InputError:
        return InputError([source.problem(("dataset",), text)])

    sheet, worksheet = _sheet_named(path, name if isinstance(name, str) else "")
    if sheet.lower().endswith(".jsonl") and is_task_file(sheet):
        raise mistake(f"{sheet} would itself be read as tasks. Start its name with `_`.")
    if not _may_be_sheet(sheet):
        raise mistake(
            f"`dataset` must name a .csv, .tsv, .xlsx or .jsonl file in {TASKS_DIR}, from this file's folder."
        )
    if posixpath.basename(sheet).startswith("~$"):
        raise mistake(f"{sheet} is the lock file that Excel keeps beside an open workbook. Leave out the `~$`.")
    if sheet not in files.paths:
        others = (other for other in files.paths if _may_be_sheet(other) and "/~$" not in other)
        known = [posixpath.relpath(f"/{other}", f"/{posixpath.dirname(path)}") for other in others]
        raise mistake(f"there is no {sheet}, or git ignores it. {suggest(name, known) if known else 'Add it.'}")
    if not template.names:
        raise mistake('this task uses no column of its dataset. Name one, as in `message: "{{ question }}"`.')
    try:
        return sheet, read_rows(sheet, files.read([sheet])[sheet], template.names, worksheet)
    except MissingColumns as error:
        raise InputError(
            source.problem(template.names[column], f"{sheet} has no column `{column}`. {suggest(column, error.known)}")
            for column in error.missing
        ) from None


def _input_digest(task: dict[str, Any]) -> str:
    """Only of what the agent is told, so that a corrected answer is an edit of the same task."""
    given, turns = task.get("input"), task.get("turns")
    given = given if isinstance(given, dict) else {}
    messages = [turn.get("message") for turn in turns if isinstance(turn, dict)] if isinstance(turns, list) else []
    context = canonical(as_data(given.get("context") or {}))
    return digest([messages or [given.get("message", task.get("description"))], context])


def _dotted(location: Location) -> str:
    return ".".join(part for part in location if isinstance(part, str))


def _inserted(value: Any, location: Location, whole: bool) -> Any:
    """A cell as the data that it is, whatever its place in a task would make of such characters."""
    schema_keys = list(_schema_keys(location))
    is_check = bool({"evaluation", "expected"} & set(schema_keys))
    is_data = bool(_FREE_FORM & set(schema_keys))
    if is_check and _is_empty(value) and (isinstance(value, str) or not is_data):  # data may be expected to be null
        fix = "Fill it in or delete the row. To skip the check in such rows, write `{{ column | optional }}`."
        raise ValueError(f"the cell is empty, so nothing would be checked. {fix}")
    if whole and isinstance(value, list):
        return [_inserted(item, (*location, index), whole) for index, item in enumerate(value)]
    takes_matchers = is_data and bool(_TAKE_MATCHERS & set(schema_keys)) and not {"solution", "result"} & {*schema_keys}
    if whole and isinstance(value, dict):
        if takes_matchers and "$literal" not in location and (literal := literally(value)) is not value:
            return literal
        return {key: _inserted(item, (*location, key), whole) for key, item in value.items()}
    if schema_keys[-1] == "js":
        raise ValueError("a cell is data, and must not become code. Pass it in the scorer's `args`.")
    if hasattr(value, "__html__"):  # the `safe` filter
        return str(value)
    is_pattern = schema_keys[-1] in ("must_match", "must_not_match", "pattern") or (
        location[-1] == "pattern" if schema_keys[-1] == "schema" else takes_matchers and location[-1] == "$matches"
    )
    if is_pattern:
        return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", as_text(value))
    if not whole or value is None:
        return value
    if not is_data:  # in a field of text, `null` is a word and 45 is two digits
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
