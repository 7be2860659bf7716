"""Writes pinned checks: into a task's own file, beside a dataset, or as a new task for a line of --inputs.

- A task file gets them under a comment, and keeps its layout. A task in braces gets the tag `pinned` instead. If the
  edit would change anything else, as through a YAML anchor, the task is left alone.
- A line of `--inputs` becomes `tasks/inputs/ID.yaml`, which then runs in its place. A line that holds a key or other
  private text is not copied.
- A sheet's row gets an entry in `NAME.pinned.yaml`, beside the task file, with `checks_for: ROW_ID`, `evaluation` and
  `expected`. An entry that fits no row is an error, so after rewording a row, delete its entry and pin again.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agenteval.core.errors import AgentevalError
from agenteval.suite.documents.adding import Addition, as_block, with_items, with_keys
from agenteval.suite.library.inputs import saved_input_path
from agenteval.suite.library.loading import Entry
from agenteval.suite.library.pinned_rows import ROW_KEY, pinned_rows_path
from agenteval.versions.store.files import write_atomically

TAG = "pinned"
_UNSAFE = (
    "Checks cannot be added to {path} without changing something else in it, as when other tasks share this one "
    "through a YAML anchor. Write the task out on its own, save the file as UTF-8, and run `agenteval pin` again."
)


@dataclass(frozen=True)
class Pin:
    """The confirmed checks of one task."""

    entry: Entry
    checks: dict[str, Any]
    trials: int
    input: str  # the start of its message, redacted

    @property
    def comment(self) -> str:
        return f"Pinned by `agenteval pin`: what the agent did in all of {self.trials} trials, right or wrong."


class TaskFiles:
    """The files that `pin` may write. Make it before any trial runs, so that an edit made meanwhile is noticed."""

    def __init__(self, root: Path, entries: Iterable[Entry], inputs: Collection[str]) -> None:
        """`inputs` are the ids of the entries that come from --inputs."""
        self._root, self._inputs = root, inputs
        self._before = {path: self._read(path) for path in set(map(self.path_of, entries))}

    def path_of(self, entry: Entry) -> str:
        if entry.id in self._inputs:
            return saved_input_path(entry.id)
        return pinned_rows_path(entry.path) if entry.row else entry.path

    def _read(self, path: str) -> bytes | None:
        file = self._root / path
        return file.read_bytes() if file.is_file() else None

    def write(self, pins: Iterable[Pin]) -> dict[str, str]:
        """Returns, by task id, why each pin that was not written was not."""
        by_path = defaultdict(list)
        for pin in pins:
            by_path[self.path_of(pin.entry)].append(pin)
        reasons: dict[str, str] = {}
        for path, own in by_path.items():
            try:
                left_out = self._write_file(path, own)
                reasons |= {pin.entry.id: _UNSAFE.format(path=path) for pin in left_out}
            except AgentevalError as error:
                reasons |= {pin.entry.id: str(error) for pin in own}
        return reasons

    def _write_file(self, path: str, pins: Sequence[Pin]) -> Sequence[Pin]:
        """Returns the pins that the file's layout has no place for."""
        before, file, first = self._before[path], self._root / path, pins[0]
        if file.is_symlink():
            raise AgentevalError(f"{path} is a link, and `pin` does not write through one. Put the file itself there.")
        if self._read(path) != before:
            raise AgentevalError(f"{path} was edited while the trials ran. Run `agenteval pin` again.")
        left_out: Sequence[Pin] = []
        if first.entry.id in self._inputs:
            if before is not None:
                raise AgentevalError(
                    f"{path} exists, and holds another task. Rename it, and run `agenteval pin` again."
                )
            task = {"id": first.entry.id, "description": first.entry.task.messages[0]}
            after = (as_block(task) + as_block(first.checks, first.comment)).encode()
        elif first.entry.row:
            items = [({ROW_KEY: pin.entry.id} | pin.checks, f"{pin.comment} Input: {pin.input}") for pin in pins]
            extended = with_items(path, before or b"", items)
            if extended is None:
                raise AgentevalError(
                    f"Entries cannot be added to {path}. Make it a YAML list with a `-` for each entry."
                )
            after = extended
        else:
            after, left_out = _edited(path, before or b"", pins)
        if len(left_out) < len(pins):
            mode = None if before is None else file.stat().st_mode
            write_atomically(file, after)
            if mode is not None:
                file.chmod(mode)
        return left_out


def _edited(path: str, data: bytes, pins: Sequence[Pin]) -> tuple[bytes, Sequence[Pin]]:
    """The file with as many of the pins as can be added, and the others."""
    additions = {
        pin.entry.id: Addition(pin.checks, pin.comment, list(dict.fromkeys([*pin.entry.tags, TAG]))) for pin in pins
    }
    if (edited := with_keys(path, data, additions)) is not None:
        return edited, []
    if len(pins) == 1:
        return data, pins
    half = len(pins) // 2
    data, first_left_out = _edited(path, data, pins[:half])
    data, other_left_out = _edited(path, data, pins[half:])
    return data, [*first_left_out, *other_left_out]
