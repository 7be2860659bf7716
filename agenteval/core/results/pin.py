"""What `pin` returns: the checks that it wrote, and why other tasks got none."""

from typing import Any, Literal

from agenteval.core.datamodel import DataModel
from agenteval.core.results.reports import Stamp, VerdictResult

PinStatus = Literal["pinned", "nothing_steady", "has_checks", "not_written", "error"]


class PinnedTask(DataModel):
    """What came of one task."""

    id: str
    status: PinStatus
    input: str = ""  # the start of its first message, redacted
    reason: str = ""  # why it was not pinned
    path: str | None = None  # the file that has its new checks
    checks: dict[str, Any] = {}  # the keys that the task gained, as a task file spells them
    trials: int = 0
    confirming_trials: int = 0  # the last of its trials, which had no part in choosing the checks


class PinResult(VerdictResult):
    """The tasks that `pin` looked at. It is incomplete if one could not be run or written."""

    kind: Literal["pin"] = "pin"
    version: Stamp
    tasks: list[PinnedTask] = []
