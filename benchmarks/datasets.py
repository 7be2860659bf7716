"""How the time to load a dataset grows with its rows, and how soon one that is too long is refused."""

import csv
import gc
import io
import json
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

import openpyxl

from agenteval.config import Scoring
from agenteval.documents.sheets import MAX_ROWS
from agenteval.errors import InputError
from agenteval.library.loading import load_library

RUNS = 5
HEADER = ["question", "plan", "answer"]
TEMPLATE = """\
dataset: %s
input: {message: "{{ question }}", context: {plan: "{{ plan }}"}}
evaluation: {must_contain: ["{{ answer }}"]}
"""


@dataclass
class Files:
    paths: dict[str, bytes]

    def read(self, paths: Sequence[str]) -> dict[str, bytes]:
        return {path: self.paths[path] for path in paths}


def sheet(extension: str, count: int) -> bytes:
    rows = [[f"Where is order {n}, and when will it come?", "basic", f"in {n % 30} days"] for n in range(count)]
    if extension == "jsonl":
        return "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in rows).encode()
    if extension == "csv":
        csv.writer(text := io.StringIO()).writerows([HEADER, *rows])
        return text.getvalue().encode()
    book = openpyxl.Workbook()
    for row in [HEADER, *rows]:
        book.worksheets[0].append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def suite(extension: str, count: int) -> Files:
    name = f"_rows.{extension}"
    files = {"rows.yaml": (TEMPLATE % name).encode(), "_defaults.yaml": b"evaluation: {never_says: [STAFF-50]}"}
    return Files({f"tasks/{path}": data for path, data in (files | {name: sheet(extension, count)}).items()})


def cpu_seconds(files: Files, tasks: int | None) -> float:
    """`tasks` is how many must come of it, or None if it must be refused."""
    gc.collect()
    start = time.process_time()
    try:
        library = load_library(files, Scoring())
    except InputError:
        library = None
    seconds = time.process_time() - start
    assert (library and len(library.entries)) == tasks
    return seconds


def main() -> None:
    gc.set_threshold(200_000)  # as the command line does
    print(f"| CPU seconds | 1,000 rows | 10,000 rows | Ratio | Refusing {MAX_ROWS + 1:,} |\n|---|--:|--:|--:|--:|")
    for extension in ("csv", "jsonl", "xlsx"):
        few, many = suite(extension, 1000), suite(extension, 10_000)
        cpu_seconds(few, 1000)  # pays for the imports, which would flatter the ratio
        # Ten small loads last as long as a large one, so both meet the same noise.
        runs = [
            (statistics.mean(cpu_seconds(few, 1000) for _ in range(10)), cpu_seconds(many, 10_000)) for _ in range(RUNS)
        ]
        small, large = map(statistics.median, zip(*runs, strict=True))
        refusal = cpu_seconds(suite(extension, MAX_ROWS + 1), None)
        print(f"| {extension.upper()} | {small:.2f} | {large:.2f} | {large / small:.1f} | {refusal:.2f} |", flush=True)


if __name__ == "__main__":
    main()
