"""Reading CSV, TSV, XLSX, JSON and JSONL files as rows of named cells. A cell is the text that a spreadsheet shows, and
like an unquoted YAML scalar it has no type until it is used.

Text is UTF-8, UTF-16 or Windows-1252, with commas, semicolons, tabs or `|` between cells. Outside Western Europe and
the Americas, Excel's plain "CSV" is none of these, so save as "CSV UTF-8". The header is the row, of the first 50 that
hold anything, that has the template's columns. Spaces around a cell, repeated headers and empty rows do not count, and
dates stay as typed. A JSON value keeps its type and its spaces, and a missing key is an empty cell.
"""

import csv
import io
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from agenteval.core.errors import InputError, Problem
from agenteval.suite.documents import workbook
from agenteval.suite.documents.parse import MAX_BYTES, Plain, check_size, check_unfenced, decode, parse, unreadable

SHEET_EXTENSIONS = (".csv", ".tsv", ".xlsx", ".json", ".jsonl")
TEXT_EXTENSION, TEXT_COLUMN = ".txt", "line"  # a text file is a sheet with one column and no header
MAX_ROWS = 50_000
_ROWS_TO_HEADER = 50

NumberedCells = tuple[int, Sequence[Any]]  # a row's number, as a spreadsheet counts, and its cells


class SheetRow(NamedTuple):
    """A row of data, with its number as a spreadsheet counts."""

    number: int
    cells: dict[str, Any]  # under the names that were asked for


@dataclass
class MissingColumns(Exception):
    """The sheet lacks some of the columns that were asked for. `known` are those that it has."""

    missing: list[str]
    known: list[str]


def column_name(header: str) -> str:
    """How a template spells a header: `Expected answer` is `expected_answer`."""
    letters = unicodedata.normalize("NFKC", header).casefold()
    spaced = "".join(letter if letter != "_" and f"a{letter}".isidentifier() else " " for letter in letters)
    name = "_".join(spaced.split())
    return f"_{name}" if name[:1].isdigit() else name


def read_rows(path: str, data: bytes, names: Collection[str], worksheet: str = "") -> list[SheetRow]:
    """These columns of each row that has something in them. Raises InputError and MissingColumns."""
    check_size(path, len(data))
    if data.startswith(b"version https://git-lfs."):
        fix = "Take it out of LFS in .gitattributes, and run `git add --renormalize` on it."
        raise unreadable(path, 1, f"git has only a Git LFS pointer to this file. {fix}")
    if path.lower().endswith(".xlsx"):
        rows = _from_workbook(path, data, names, worksheet)
    elif data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise unreadable(path, 1, "this is a workbook, not text. Save it as .xlsx, or export it as CSV.")
    elif path.lower().endswith(".jsonl"):
        rows = _from_jsonl(path, data, names)
    elif path.lower().endswith(".json"):
        rows = _from_json(path, data, names)
    elif is_text_file(path):
        if missing := [name for name in names if name != TEXT_COLUMN]:
            raise MissingColumns(missing, [TEXT_COLUMN])
        rows = (SheetRow(number, {TEXT_COLUMN: Plain(line)}) for number, line in read_lines(path, data))
    else:
        rows = _from_text(path, decode(path, data), names)
    found = list(islice((row for row in rows if any(cell != "" for cell in row.cells.values())), MAX_ROWS + 1))
    _check_count(path, len(found))
    if not found:
        raise unreadable(path, 1, "has no rows of data. Add some.")
    return found


def is_text_file(path: str) -> bool:
    return path.lower().endswith(TEXT_EXTENSION)


def read_lines(path: str, data: bytes) -> list[tuple[int, str]]:
    """The lines of a text file, stripped and numbered. Files that were joined have a byte order mark in the middle."""
    text = decode(path, data)
    check_unfenced(path, text)
    return [(number, line.strip("\ufeff").strip()) for number, line in enumerate(io.StringIO(text, newline=None), 1)]


def _check_count(path: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise unreadable(path, 1, f"has more than {MAX_ROWS:,} rows. Split the file.")


def _from_jsonl(path: str, data: bytes, names: Collection[str]) -> Iterator[SheetRow]:
    _check_count(path, data.count(b"}\n") + data.count(b"}\r"))
    if decode(path, data).lstrip().startswith("["):
        raise unreadable(path, 1, "holds a JSON list. Rename the file to end in .json.")
    problems: list[Problem] = []
    objects = [(line.line(), line.line(), line.value) for line in parse(path, data, problems)]
    return _from_objects(path, objects, names, problems)


def _from_json(path: str, data: bytes, names: Collection[str]) -> Iterator[SheetRow]:
    problems: list[Problem] = []
    objects = []
    for document in parse(path, data, problems):
        if not isinstance(document.value, list):
            raise unreadable(path, 1, 'must hold a list of rows, such as [{"question": "Why?"}].')
        objects += [(number, document.line(at), item) for number, (at, item) in enumerate(document.items(), 1)]
    return _from_objects(path, objects, names, problems)


def _from_objects(
    path: str, objects: list[tuple[int, int, Any]], names: Collection[str], problems: list[Problem]
) -> Iterator[SheetRow]:
    """`objects` has each row's number, line and value. `problems` are those that were found in parsing them."""
    text = 'a row must be an object, such as {"question": "Why?"}.'
    problems += [Problem(path, line, text) for _, line, value in objects if not isinstance(value, dict)]
    if problems:
        raise InputError(problems[:10])
    keys = list({key: None for _, _, value in objects for key in value})
    columns = _columns(path, (1, keys), names)
    for number, _, value in objects:
        yield SheetRow(number, {name: value.get(keys[index], "") for name, index in columns.items()})


def _from_text(path: str, text: str, names: Collection[str]) -> Iterator[SheetRow]:
    """Reads CSV or TSV with the separator that gives the best header. Guessing it from the data fails on prose."""
    check_unfenced(path, text)
    separators = "\t,;|" if path.lower().endswith(".tsv") else ",;\t|"
    headers = {mark: _header(csv_records(path, text, mark, strict=False), names) for mark in separators}
    separator = max(headers, key=lambda mark: (_header_score(headers[mark], names), len(headers[mark][1])))
    header = headers[separator]
    columns = _columns(path, header, names)
    for number, cells in _below(header, csv_records(path, text, separator)):
        if any(cells[len(header[1]) :]):
            fix = f"Put double quotes around a cell that holds {separator!r}."
            raise unreadable(path, number, f"row {number} has more cells than the header. {fix}")
        yield _row(path, (number, cells), columns)


def csv_records(
    path: str, text: str, separator: str, *, strict: bool = True, trim: bool = True
) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=trim, strict=strict)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, [cell.strip() for cell in cells] if trim else cells
    except csv.Error:
        fix = 'Put quotes around the whole cell, and write each quote inside it twice: "".'
        raise unreadable(path, number + 1, f"row {number + 1} has a stray or unclosed double quote. {fix}") from None


def _from_workbook(path: str, data: bytes, names: Collection[str], worksheet: str) -> Iterator[SheetRow]:
    _check_count(path, workbook.count_rows(path, data) - 1)
    sheets = workbook.worksheets(path, data, worksheet)
    headers = {title: _header(records(), names) for title, records in sheets.items()}
    best = max(headers, key=lambda title: _header_score(headers[title], names))
    columns = _columns(path, headers[best], names)
    others = [title for title in headers if title != best and _header_score(headers[title], names)[0] == len(names)]
    if others:
        fix = f"Choose one, as in `dataset: {path.rpartition('/')[2]}#{best}`."
        raise unreadable(path, 1, f"the worksheets `{best}` and `{others[0]}` both have these columns. {fix}")
    for record in _below(headers[best], sheets[best]()):
        yield _row(path, record, columns)


def _header_score(record: NumberedCells, names: Collection[str]) -> tuple[int, int]:
    """Ranks a row as the header: first by how many of the wanted names it has, then by its width.

    The width decides only if a name is missing. The real header then still ranks above a title row.
    """
    known = {column_name(cell) for cell in record[1] if isinstance(cell, str)}
    found = sum(column_name(name) in known for name in names)
    return found, 0 if found == len(names) else len(known - {""})


def _header(records: Iterable[NumberedCells], names: Collection[str]) -> NumberedCells:
    """The row, among the first that are not empty, that looks most like the header."""
    filled = (record for record in records if any(record[1]))
    return max(islice(filled, _ROWS_TO_HEADER), key=lambda record: _header_score(record, names), default=(1, []))


def _below(header: NumberedCells, records: Iterable[NumberedCells]) -> Iterator[NumberedCells]:
    """The rows below the header. A repeat of the header, as where two exports were joined, is skipped."""
    return (record for record in records if record[0] > header[0] and record[1] != header[1])


def _columns(path: str, header: NumberedCells, names: Collection[str]) -> dict[str, int]:
    """The index of the column for each name."""
    number, known = header[0], [column_name(cell) if isinstance(cell, str) else "" for cell in header[1]]
    if not any(known):
        raise unreadable(path, number, "names no columns. Add a header, and rows below it.")
    if missing := [name for name in names if column_name(name) not in known]:
        raise MissingColumns(missing, list(filter(None, known)))
    for name in names:
        if known.count(column_name(name)) > 1:
            raise unreadable(path, number, f"two columns are named `{column_name(name)}`. Rename one.")
    return {name: known.index(column_name(name)) for name in names}


def _row(path: str, record: NumberedCells, columns: dict[str, int]) -> SheetRow:
    number, cells = record
    row = SheetRow(number, {})
    for name, index in columns.items():
        cell = cells[index] if index < len(cells) else ""
        if isinstance(cell, workbook.UnreadableCell):
            raise unreadable(path, number, f"row {number}, column `{name}`, {cell.why}")
        if cell in workbook.ERRORS:
            raise unreadable(path, number, f"row {number}, column `{name}`, shows the error {cell}. Fix its formula.")
        row.cells[name] = Plain(cell)
    return row
