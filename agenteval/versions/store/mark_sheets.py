"""Reads marks from a spreadsheet: one that `review -o` wrote, or a plain one with task, answer and mark.

A spreadsheet changes what it takes for a number or a date, and cuts long cells. So each row that `review -o` writes
carries its question and answer in a `record`, and only `mark` and `comment` are read beside that. Rows may be sorted,
removed or left unmarked, and saved as CSV or XLSX. While git does not track such a sheet, it is no change to the agent.

A sheet of your own needs the columns `task` (an id), `answer` and `mark`, and may have `comment` and `answer B`. Its
rows answer the tasks as they stand, and belong to no random sample. `Pass`, `y`, `yes`, `true` and `4.0` are all read,
but `1` is the lowest of five. A cell that is no mark is an error, and nothing is stored.
"""

import base64
import json
import zlib
from collections.abc import Iterator
from pathlib import Path

from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import as_text, digest, encode
from agenteval.core.upgrades import REVIEW
from agenteval.suite.documents.parse import MAX_BYTES, unreadable
from agenteval.suite.documents.sheets import MissingColumns, SheetRow, read_rows
from agenteval.versions.store.marks import Mark, Markable, MarkedAnswer, MarkedTurn, parse_mark

_NEEDED = ("task", "answer", "mark")
_OPTIONAL = ("answer_b", "comment")
_RECORD = "record"
_PART = 30_000  # characters; Excel holds 32,767 in a cell
_PREFIX = "r:"  # keeps a part from being read as a formula or a number
_LONGEST_HEADER = 4096  # bytes


def record_cells(item: Markable) -> dict[str, str]:
    """The cells that carry the item, by column. Only a very long conversation needs more than one."""
    packed = base64.b64encode(zlib.compress(encode(item.model_dump()))).decode()
    cells = {}
    for number, start in enumerate(range(0, len(packed), _PART), 1):
        cells[_RECORD if number == 1 else f"{_RECORD}_{number}"] = _PREFIX + packed[start : start + _PART]
    return cells


def marks_from_sheet(path: Path, data: bytes | None = None) -> list[Mark]:
    """The marks of the rows that have one. A plain row's mark has no `input_hash`, and its text is not redacted.

    `data` is the sheet's content, where that is not to be read from disk.
    """
    marks: dict[str, tuple[int, Mark]] = {}
    for number, mark in _marked_rows(path, data):
        first_number, first = marks.setdefault(mark.id, (number, mark))
        if first.mark != mark.mark:
            message = f"rows {first_number} and {number} give the same answer different marks. Keep one."
            raise unreadable(str(path), number, message)
    return [mark for _, mark in marks.values()]


def is_review_sheet(path: Path) -> bool:
    """Whether `review -o` wrote this file, which may since have been marked, renamed or saved as XLSX."""
    suffix = path.suffix.lower()
    try:
        if suffix not in (".csv", ".tsv", ".xlsx") or not path.is_file() or path.stat().st_size > MAX_BYTES:
            return False
        if suffix != ".xlsx" and not _header_names_record(path):
            return False
        records = (row[_RECORD] for _, row in _rows(path, None) if row.get(_RECORD))
        return as_text(next(records, "")).strip().startswith(_PREFIX)
    except (OSError, AgentevalError):
        return False


def _header_names_record(path: Path) -> bool:
    """Spares parsing a large file of other data. Without its zero bytes, a header in UTF-16 reads as ASCII."""
    with path.open("rb") as file:
        return _RECORD.encode() in file.readline(_LONGEST_HEADER).replace(b"\0", b"").lower()


def _marked_rows(path: Path, data: bytes | None) -> Iterator[tuple[int, Mark]]:
    for number, row in _rows(path, data):
        cells = {name: "" if cell is None else as_text(cell) for name, cell in row.items()}
        if not cells["mark"].strip():
            continue
        try:
            item = _unpacked(cells) if cells.get(_RECORD) else _plain(cells)
        except ValueError as error:
            raise unreadable(str(path), number, f"row {number} {error}") from None
        mark = parse_mark(cells["mark"], is_pair=item.is_pair)
        if mark is None:
            wanted = "A, B or tie" if item.is_pair else "pass, fail or a whole number from 1 to 5"
            message = f"row {number} has the mark `{cells['mark'][:40]}`. Write {wanted}, or leave it empty."
            raise unreadable(str(path), number, message)
        yield number, item.marked(mark, cells.get("comment", ""))


def _rows(path: Path, data: bytes | None) -> list[SheetRow]:
    try:
        data = path.read_bytes() if data is None else data
    except OSError as error:
        raise AgentevalError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        return read_rows(str(path), data, (*_NEEDED, *_OPTIONAL, _RECORD, "no such column"))
    except MissingColumns as lacking:  # it is always raised, and tells which columns there are
        known = lacking.known
    if missing := [name for name in _NEEDED if name not in known]:
        message = f"has no column `{missing[0]}`. Its header must name task, answer and mark."
        raise unreadable(str(path), 1, message)
    records = [name for name in known if name.rstrip("0123456789") in (_RECORD, f"{_RECORD}_")]
    return read_rows(str(path), data, [*_NEEDED, *(name for name in _OPTIONAL if name in known), *records])


def _unpacked(cells: dict[str, str]) -> Markable:
    parts = [cells[_RECORD]]
    while part := cells.get(f"{_RECORD}_{len(parts) + 1}"):
        parts.append(part)
    try:
        packed = base64.b64decode("".join(part.strip().removeprefix(_PREFIX) for part in parts))
        item = Markable.model_validate(json.loads(zlib.decompressobj().decompress(packed, MAX_BYTES)))
    except (ValueError, zlib.error):
        raise ValueError("has a damaged `record`. Copy that cell from a new `agenteval review -o`.") from None
    if item.format > REVIEW.version:
        raise ValueError("was written by a newer agenteval. Upgrade agenteval.")
    return item


def _plain(cells: dict[str, str]) -> Markable:
    task = cells["task"].strip()
    if not task:
        raise ValueError("has a mark but no task. Fill in the task's id.")
    texts = [cells["answer"], cells["answer_b"]] if cells.get("answer_b") else [cells["answer"]]
    answers = [MarkedAnswer(turns=[MarkedTurn(answer=text)]) for text in texts]
    return Markable(id=digest([task, texts]), task_id=task, answers=answers)
