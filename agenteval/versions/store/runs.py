"""The results, redacted traces and attached files of recent commands, in .agenteval/runs/."""

import hashlib
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import decode_object, digest, encode, map_texts
from agenteval.core.results.reports import Culprit, DiffResult, RunResult, TaskDiff, TaskLabels, TrialResult
from agenteval.core.results.searches import BlameResult, CoverageResult
from agenteval.core.trace.files import FileReference, extension_of
from agenteval.core.trace.records import Trace, from_jsonl, is_abandoned
from agenteval.core.trace.sensitive import hide_sensitive
from agenteval.versions.store.files import describe_first_error, read_versioned, write_atomically

RUNS_DIR = ".agenteval/runs"
PAGE = f"{RUNS_DIR}/report.html"  # for `report --open`
LAST_COVERAGE = f"{RUNS_DIR}/coverage.json"  # there only until the next run or diff
LAST_MODELS = f"{RUNS_DIR}/models.json"  # the last run of several models, side by side
KEPT_RUNS = 20
KEPT_BYTES = 2**30  # not counting the newest run


def parse_result(data: bytes, name: str) -> RunResult | DiffResult:
    fix = "Make one with `agenteval run -o FILE.json`."
    content = read_versioned(data, name, fix)
    try:
        return DiffResult.model_validate(content) if "base" in content else RunResult.model_validate(content)
    except ValidationError as error:
        raise AgentevalError(f"{name} is not a report ({describe_first_error(error)}). {fix}") from None


def _folders(project: Path) -> list[Path]:
    return sorted((project / RUNS_DIR).glob("[0-9]*"), reverse=True)


def _result_files(project: Path) -> Iterator[Path]:
    for folder in _folders(project):
        path = folder / "result.json"
        if path.exists():
            yield path


def recent_results(project: Path) -> Iterator[RunResult | DiffResult]:
    """The saved results, newest first."""
    for path in _result_files(project):
        yield parse_result(path.read_bytes(), str(path))


def trials_of(result: RunResult | DiffResult) -> Iterator[tuple[TaskLabels, TrialResult]]:
    """Every trial with its task, and in a diff those of both sides."""
    for task in result.tasks:
        runs = [*task.base.runs, *task.head.runs] if isinstance(task, TaskDiff) else task.runs
        yield from ((task, run) for run in runs)


def trace_of(project: Path | None, trial: TrialResult, *, for_sharing: bool = False) -> Trace:
    """The trial's saved trace, or an empty one if that is gone.

    The result may be a file from elsewhere, so a path that leads outside .agenteval/runs/ is not opened.
    """
    if project and trial.trace:
        with suppress(OSError, ValueError):
            path = (project / trial.trace).resolve()
            if path.is_relative_to((project / RUNS_DIR).resolve()):
                content = path.read_bytes()
                return from_jsonl(_without_sensitive_text(content) if for_sharing else content)[0]
    return Trace([])


def path_of(trial: TrialResult, file: FileReference) -> str:
    """Where a file that the trial's trace names is stored, relative to the project."""
    return str(PurePosixPath(trial.trace or "").parent.parent / _place_in_run(file))


def content_of(project: Path | None, trial: TrialResult, file: FileReference) -> bytes | None:
    """The stored file. None if it is gone, if it was changed, or if its path leads outside .agenteval/runs/."""
    if project:
        with suppress(OSError, ValueError):
            path = (project / path_of(trial, file)).resolve()
            if path.is_relative_to((project / RUNS_DIR).resolve()):
                content = path.read_bytes()
                return content if hashlib.sha256(content).hexdigest() == file["digest"] else None
    return None


def _place_in_run(file: FileReference) -> str:
    return f"files/{file['digest']}.{extension_of(file['media_type'])}"


def _without_sensitive_text(content: bytes) -> bytes:
    records = filter(None, map(decode_object, content.splitlines()))
    return b"".join(encode(map_texts(hide_sensitive, record)) + b"\n" for record in records)


def save_culprit(project: Path, found: BlameResult) -> None:
    """Puts blame's answer into the last diff, if that compared the same versions, so that its report has it."""
    path = next(_result_files(project), None)
    if path is None:
        return
    last = parse_result(path.read_bytes(), str(path))
    if not isinstance(last, DiffResult):
        return
    for saved, blamed in ((last.base, found.base), (last.head, found.head)):
        if (saved.fingerprint, saved.model) != (blamed.fingerprint, blamed.model):
            return
    for task in last.tasks:
        if task.id == found.task:
            task.culprit = Culprit(**found.model_dump(include=set(Culprit.model_fields)))
    write_atomically(path, encode(last.model_dump()))


def save_coverage(project: Path, result: CoverageResult) -> None:
    _hide_from_git(project)
    write_atomically(project / LAST_COVERAGE, encode(result.model_dump()))


def _hide_from_git(project: Path) -> None:
    ignore = project / RUNS_DIR / ".gitignore"
    if not ignore.exists():
        write_atomically(ignore, b"*\n")


def _size(finished: Path) -> int:
    """The bytes in a finished run's folder. The total is saved there, since a run can hold thousands of traces."""
    with suppress(OSError, ValueError):
        return int((finished / "size").read_bytes())
    size = 0
    with suppress(OSError):  # another command may be removing it
        size = sum(os.stat(f"{folder}/{name}").st_size for folder, _, names in os.walk(finished) for name in names)
        (finished / "size").write_text(str(size))
    return size


def _prune(project: Path, just_saved: Path) -> None:
    """Removes runs beyond KEPT_RUNS or KEPT_BYTES, and the folders of commands that were killed."""
    kept, size = 1, 0
    for folder in _folders(project):
        if folder == just_saved:
            continue
        if (folder / "result.json").exists():
            kept += 1
            size += _size(folder)
            unwanted = kept > KEPT_RUNS or size > KEPT_BYTES
        else:
            unwanted = is_abandoned(folder)
        if unwanted:
            shutil.rmtree(folder, ignore_errors=True)


def _file_name(text: str) -> str:
    """A safe file name for the text. A digest keeps apart texts that differ only in case or punctuation."""
    if re.fullmatch(r"[a-z0-9_@-]{1,60}", text):
        return text
    return f"{re.sub(r'[^A-Za-z0-9_@-]+', '_', text)[:60]}-{digest(text)[:8]}"


class RunFolder:
    """The folder of one command's result and traces. It is created when the first of them is written."""

    def __init__(self, project: Path) -> None:
        self.id = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}"
        self._project = project
        self._sides: dict[str, str] = {}

    def _prepare(self, folder: Path) -> None:
        _hide_from_git(self._project)
        folder.mkdir(parents=True, exist_ok=True)

    def trace_path(self, side: str, task_id: str, trial_key: str) -> str:
        """The path for a trial's trace, relative to the project. Its folder is created."""
        if side not in self._sides:
            self._sides[side] = f"{RUNS_DIR}/{self.id}/{_file_name(side)}"
            self._prepare(self._project / self._sides[side])
        return f"{self._sides[side]}/{_file_name(task_id)}.{_file_name(trial_key)}.jsonl"

    def store_file(self, file: FileReference, content: bytes) -> None:
        """Keeps a file for this run's traces.

        If an earlier run has it, this one gets a hard link. It is then on disk once, until its last run is removed.
        """
        place = _place_in_run(file)
        path = self._project / RUNS_DIR / self.id / place
        if path.exists():
            return
        self._prepare(path.parent)
        for folder in _folders(self._project):
            with suppress(OSError):
                if (folder / place).read_bytes() == content:
                    path.hardlink_to(folder / place)
                    return
        write_atomically(path, content)

    def save(self, result: RunResult | DiffResult) -> None:
        folder = self._project / RUNS_DIR / self.id
        self._prepare(folder)
        write_atomically(folder / "result.json", encode(result.model_dump()))
        (self._project / LAST_COVERAGE).unlink(missing_ok=True)
        _prune(self._project, folder)
