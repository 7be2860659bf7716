"""The cells of an XLSX file, as the text that its export to CSV would hold. openpyxl is loaded on first use.

Of a workbook, the visible worksheet that has the columns is read, with its hidden rows. If several have them, write
`dataset: cases.xlsx#Refunds`. A cell is the text that it shows, such as `007` or a formula's saved result, but a date
is always `2024-01-02` and a decimal mark is a point. A merged cell holds for each of its rows. A formula with no saved
result, `#REF!`, part of a date or a rare number format is an error that names the row.
"""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import partial
from typing import Any, NamedTuple

from agenteval.core.errors import suggest
from agenteval.suite.documents.parse import unreadable

ERRORS = frozenset({"#N/A", "#REF!", "#NAME?", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"})
MAX_UNPACKED = 100_000_000
_AS_TEXT = "Format the column as text, and type the value as it should read."
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")
_NUMBER_FORMAT = re.compile(r"(?P<before>[$€£¥ ]*)(?P<whole>[#,]*0+)(?:\.(?P<places>0+))?(?P<after>[%$€£¥ ]*)")


class UnreadableCell(NamedTuple):
    """A cell whose displayed text cannot be determined. That is a mistake only in a column that is used."""

    why: str


Records = Iterator[tuple[int, list[str | UnreadableCell]]]


def count_rows(path: str, data: bytes) -> int:
    """The number of rows with a value in the longest worksheet. This is much quicker than reading them."""
    with _reading(path):
        archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
        raise unreadable(path, 1, f"unpacks to more than {MAX_UNPACKED // 1_000_000} MB. Split the file.")
    with _reading(path):
        parts = (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/"))
        return max((sum(b"</v>" in row or b"</is>" in row for row in xml.split(b"</row>")) for xml in parts), default=0)


def worksheets(path: str, data: bytes, only: str) -> dict[str, Callable[[], Records]]:
    """A reader of rows, by title, for the worksheet named `only` or else for each one that is not hidden."""
    from openpyxl import load_workbook

    with _reading(path):  # openpyxl gives either a formula or its result
        results, formulas = (load_workbook(io.BytesIO(data), read_only=True, data_only=on) for on in (True, False))
    states = {sheet.title: sheet.sheet_state for sheet in results.worksheets}
    if only:
        titles = [title for title in states if title == only]
    else:
        titles = [title for title, state in states.items() if state == "visible"]
    if not titles:
        raise unreadable(path, 1, f"has no worksheet `{only}`. {suggest(only, states)}")
    return {title: partial(_with_merged_cells, path, results[title], formulas[title]) for title in titles}


def _with_merged_cells(path: str, results: Any, formulas: Any) -> Records:
    """The rows, where a cell that is merged over several holds for each of them, in its first column."""
    from openpyxl.utils import column_index_from_string

    starting: dict[int, list[tuple[int, int]]] = {}  # by first row: the column's index and the last row
    with _reading(path), results._get_source() as xml:  # in read-only mode, openpyxl does not list merged cells
        for letters, first, last in _MERGED.findall(xml.read()):
            starting.setdefault(int(first), []).append((column_index_from_string(letters.decode()) - 1, int(last)))
    held: dict[int, tuple[int, str | UnreadableCell]] = {}  # by column: the last row and the text
    for number, cells in _records(path, results, formulas):
        held = {column: merged for column, merged in held.items() if merged[0] >= number}
        if any(cells):  # a row with nothing of its own only makes the one above taller
            for column, (_, text) in held.items():
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
        for column, last in starting.get(number, []):
            held[column] = last, cells[column] if column < len(cells) else ""
        yield number, cells


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and other things that are not read
            yield
    except Exception:  # openpyxl passes on whatever its zip and XML readers raise
        raise unreadable(path, 1, "not a readable workbook. Save it again as .xlsx, without a password.") from None


def _records(path: str, results: Any, formulas: Any) -> Records:
    results.reset_dimensions()  # some programs write a wrong size, which would cut rows off
    formulas.reset_dimensions()
    rows = enumerate(zip(results.iter_rows(), formulas.iter_rows(), strict=True), 1)
    while True:
        with _reading(path):
            row = next(rows, None)
            if row is None:
                return
            number, (cells, written) = row
            shown = list(map(_cell_text, cells, written))
        yield number, shown


def _cell_text(cell: Any, written: Any) -> str | UnreadableCell:
    from openpyxl.utils.escape import unescape

    match value := cell.value:
        case None if written.data_type == "f" and cell.data_type != "str":
            return UnreadableCell(
                "has a formula with no saved result. Open the file in a spreadsheet program, and save it."
            )
        case None:
            return ""
        case str():
            return re.sub(r"\r\n?", "\n", unescape(value)).strip()
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(Decimal(f"{value:.15g}" if isinstance(value, float) else value), cell.number_format)
    return _date_or_time(value, cell.number_format)


def _number(value: Decimal, code: str) -> str | UnreadableCell:
    """A number as a spreadsheet displays it under this format code."""
    if code.lower() in ("general", "@"):
        return f"{value:f}"
    plain = re.sub(r"\[\$([^\]-]*)[^\]]*\]", r"\1", code)  # [$€-407] is €
    sections = re.sub(r'[_*].|["\\]|\[[A-Za-z]+\]', "", plain).split(";")  # without padding, quotes and colours
    section = sections[2] if value == 0 and len(sections) > 2 else sections[0]
    parts = _NUMBER_FORMAT.fullmatch(section)
    if not parts or (value < 0 and sections[1:2] not in ([], [f"-{section}"])):
        return UnreadableCell(f"has the number format `{code}`, which is not read. {_AS_TEXT}")
    places, size = len(parts["places"] or ""), abs(value) * (100 if "%" in parts["after"] else 1)
    size = size.quantize(Decimal(10) ** -places, context=Context(prec=400, rounding=ROUND_HALF_UP))
    width = parts["whole"].count("0") + (places + 1 if places else 0)
    digits = f"{size:0{width}{',' if ',' in parts['whole'] else ''}f}"
    return f"{'-' if value < 0 else ''}{parts['before']}{digits}{parts['after']}".strip()


def _date_or_time(value: Any, code: str) -> str | UnreadableCell:
    """A date or a time in ISO form, since the form in which it is displayed depends on the computer's locale."""
    letters = set(re.sub(r'"[^"]*"|\\.|\[[^\]]*\]', "", code.lower()))
    clock = "%H:%M:%S" if "s" in letters else "%H:%M"
    if isinstance(value, datetime.time):
        return value.strftime(clock).removeprefix("" if "hh" in code.lower() else "0")
    if isinstance(value, datetime.date) and letters >= set("ymd"):
        return value.strftime(f"%Y-%m-%d {clock}" if "h" in letters else "%Y-%m-%d")
    return UnreadableCell(f"is part of a date or a duration (`{code}`), as spreadsheets make of 1/2 or 3-4. {_AS_TEXT}")
