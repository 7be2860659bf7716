"""How the time to load a dataset grows with its rows, and how soon one that is too long is refused."""

import csv
import gc
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import openpyxl

from agenteval.core.errors import InputError
from agenteval.suite.config.scoring import Scoring
from agenteval.suite.documents.sheets import MAX_ROWS
from agenteval.suite.library.loading import load_library

RUNS = 5
AUTHOR = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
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


def load_seconds(files: Files, tasks: int | None) -> float:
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


def command_seconds(files: Files, tasks: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "tasks").mkdir()
        for path, data in files.paths.items():
            (Path(folder) / path).write_bytes(data)
        for arguments in (["init"], ["add", "-A"], [*AUTHOR, "commit", "-m", "Add tasks"]):
            subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)
        before = os.times()
        command = [sys.executable, "-m", "agenteval", "tasks", "--format", "json"]
        listed = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout
        after = os.times()
    assert len(json.loads(listed)["tasks"]) == tasks
    return after.children_user + after.children_system - before.children_user - before.children_system


def growth(seconds: Callable[[Files, int], float], few: Files, many: Files) -> str:
    runs = [(seconds(few, 1000), seconds(many, 10_000)) for _ in range(RUNS)]
    small, large = map(statistics.median, zip(*runs, strict=True))
    return f"{small:.2f} → {large:.2f} ({large / small:.1f})"


def main() -> None:
    gc.set_threshold(200_000)  # as the command line does
    print(f"| CPU seconds | `agenteval tasks` | Loading alone | Refusing {MAX_ROWS + 1:,} rows |\n|---|--:|--:|--:|")
    for extension in ("csv", "jsonl", "xlsx"):
        few, many = suite(extension, 1000), suite(extension, 10_000)
        load_seconds(few, 1000)  # pays for the imports, which would flatter the ratio
        command, loading = (growth(seconds, few, many) for seconds in (command_seconds, load_seconds))
        refusal = load_seconds(suite(extension, MAX_ROWS + 1), None)
        print(f"| {extension.upper()} | {command} | {loading} | {refusal:.2f} |", flush=True)


if __name__ == "__main__":
    main()
