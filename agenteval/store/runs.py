"""The results and redacted traces of recent commands, in .agenteval/runs/."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from agenteval.errors import AgentevalError
from agenteval.jsondata import digest, encode
from agenteval.results.reports import DiffResult, RunResult
from agenteval.store.files import first_mistake, read_versioned, write_whole
from agenteval.trace.records import is_abandoned

RUNS_DIR = ".agenteval/runs"
KEPT_RUNS = 20
KEPT_BYTES = 2**30  # besides the newest


def parse_result(data: bytes, name: str) -> RunResult | DiffResult:
    fix = "Make one with `agenteval run -o FILE.json`."
    content = read_versioned(data, name, fix)
    try:
        return DiffResult.model_validate(content) if "base" in content else RunResult.model_validate(content)
    except ValidationError as error:
        raise AgentevalError(f"{name} is not a report ({first_mistake(error)}). {fix}") from None


def _folders(project: Path) -> list[Path]:
    return sorted((project / RUNS_DIR).glob("[0-9]*"), reverse=True)


def recent_results(project: Path) -> Iterator[RunResult | DiffResult]:
    """Newest first."""
    for folder in _folders(project):
        if (path := folder / "result.json").exists():
            yield parse_result(path.read_bytes(), str(path))


def _size(finished: Path) -> int:
    """Noted the first time: a run can hold many thousands of traces."""
    with suppress(OSError, ValueError):
        return int((finished / "size").read_bytes())
    size = 0
    with suppress(OSError):  # another command may be removing it
        size = sum(os.stat(f"{folder}/{name}").st_size for folder, _, names in os.walk(finished) for name in names)
        (finished / "size").write_text(str(size))
    return size


def _prune(project: Path, just_saved: Path) -> None:
    kept, size = 1, 0
    for folder in _folders(project):
        if folder == just_saved:
            continue
        if (folder / "result.json").exists():
            kept, size = kept + 1, size + _size(folder)
            unwanted = kept > KEPT_RUNS or size > KEPT_BYTES
        else:
            unwanted = is_abandoned(folder)
        if unwanted:
            shutil.rmtree(folder, ignore_errors=True)


def _file_name(text: str) -> str:
    if re.fullmatch(r"[a-z0-9_@-]{1,60}", text):
        return text
    return f"{re.sub(r'[^A-Za-z0-9_@-]+', '_', text)[:60]}-{digest(text)[:8]}"


class RunFolder:
    def __init__(self, project: Path) -> None:
        self.id = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}"
        self._project = project
        self._sides: dict[str, str] = {}

    def _prepare(self, folder: Path) -> None:
        if not (ignore := self._project / RUNS_DIR / ".gitignore").exists():
            write_whole(ignore, b"*\n")
        folder.mkdir(parents=True, exist_ok=True)

    def trace_path(self, side: str, task_id: str, trial_key: str) -> str:
        """Relative to the project. Its folder exists."""
        if side not in self._sides:
            self._sides[side] = f"{RUNS_DIR}/{self.id}/{_file_name(side)}"
            self._prepare(self._project / self._sides[side])
        return f"{self._sides[side]}/{_file_name(task_id)}.{_file_name(trial_key)}.jsonl"

    def save(self, result: RunResult | DiffResult) -> None:
        folder = self._project / RUNS_DIR / self.id
        self._prepare(folder)
        write_whole(folder / "result.json", encode(result.model_dump()))
        _prune(self._project, folder)
