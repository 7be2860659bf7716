"""A trial's trace, and the JSONL file that it is written to as the trial runs. steps.py describes the file."""

import re
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from agenteval.core.jsondata import decode_object, decode_or_keep, digest, encode
from agenteval.core.results.reports import FINISHED, TrialOutcome
from agenteval.core.trace.files import FileReference, references_in
from agenteval.core.trace.repeats import restored
from agenteval.core.trace.steps import AnswerStep, EndStep, MessageStep, ModelCallStep, Record, Step, ToolCallStep

_ABANDONED_AFTER = 86400  # seconds
# "Error rate: 2%" and "Error logs for Monday" are good results about errors.
_FAILURE = re.compile(
    r"\s*error(:| (?!(rate(?!.limit)|ratio|budget|count|log|summary|report|margin|bar|trend|total)s?\b))", re.IGNORECASE
)
S = TypeVar("S", bound=Step)


def reports_failure(result: Any) -> bool:
    """Whether a tool's result says that the call failed."""
    result = decode_or_keep(result)
    if isinstance(result, str):
        return bool(_FAILURE.match(result))
    return isinstance(result, dict) and bool(result.get("error"))


@dataclass(frozen=True)
class Trace:
    """The steps of one trial, or of one of its turns, and what can be worked out from them."""

    steps: list[Step]

    def of_type(self, step_class: type[S]) -> list[S]:
        return [step for step in self.steps if isinstance(step, step_class)]

    def turn(self, number: int | None) -> "Trace":
        """The steps of one turn. None stands for all turns."""
        return self if number is None else Trace([step for step in self.steps if step.turn == number])

    @cached_property
    def calls(self) -> list[ToolCallStep]:
        return self.of_type(ToolCallStep)

    @cached_property
    def model_calls(self) -> list[ModelCallStep]:
        return self.of_type(ModelCallStep)

    @property
    def messages(self) -> list[str]:
        """The user's messages, one for each turn."""
        return [step.text for step in self.of_type(MessageStep)]

    @cached_property
    def files(self) -> dict[str, FileReference]:
        """The files that the steps name, by digest, in the order in which they first appear."""
        found: dict[str, FileReference] = {}
        for step in self.steps:
            for file in references_in(step.files):
                found.setdefault(file["digest"], file)
        return found

    @property
    def end(self) -> EndStep:
        """How the trial ended. A trace that was cut short counts as an error."""
        for step in reversed(self.steps):
            if isinstance(step, EndStep):
                return step
        return EndStep(status="error", error="the trace is incomplete", step_index=len(self.steps))

    @property
    def outcome(self) -> TrialOutcome:
        return cast(TrialOutcome, self.end.status)

    @property
    def finished(self) -> bool:
        return self.outcome in FINISHED

    @cached_property
    def last_answer(self) -> AnswerStep | None:
        """The answer that the conversation came to, which a farewell does not replace."""
        answers = [answer for answer in self.of_type(AnswerStep) if answer is not self.farewell]
        return answers[-1] if answers else None

    @cached_property
    def farewell(self) -> AnswerStep | None:
        """The reply to a simulated user's parting words, such as "Thanks", unless the agent called a tool on them."""
        answers = self.of_type(AnswerStep)
        if len(answers) < 2 or answers[-1].turn != self.end.parting_turn:
            return None
        return None if self.turn(answers[-1].turn).calls else answers[-1]

    @property
    def answer_text(self) -> str:
        """The text of the last answer. It is empty if there was none."""
        return self.last_answer.text if self.last_answer else ""

    @property
    def tokens(self) -> int | None:
        """The tokens used, or None if a model was called and neither it nor the agent reported them."""
        answered = [call for call in self.model_calls if call.status != "rejected"]
        if answered and all(call.input_tokens is not None for call in answered):
            return sum((call.input_tokens or 0) + (call.output_tokens or 0) for call in answered)
        reported = sum(answer.reported_tokens or 0 for answer in self.of_type(AnswerStep))
        return reported or (None if answered else 0)

    @cached_property
    def offered_tools(self) -> frozenset[str]:
        """The names of the tools that were offered to the model."""
        names: set[str] = set()
        for call in self.model_calls:
            tools = call.parameters.get("tools")
            if isinstance(tools, list):
                names.update(tool.partition(": ")[0] for tool in tools)
        return frozenset(names)

    @cached_property
    def duplicate_calls(self) -> list[ToolCallStep]:
        """The tool calls that repeat one which had already succeeded."""
        done: set[str] = set()
        repeats = []
        for call in self.calls:
            signature = digest([call.tool, call.args])
            if signature in done:
                repeats.append(call)
            elif call.success:
                done.add(signature)
        return repeats


def to_jsonl(records: Iterable[Record]) -> bytes:
    return b"".join(encode(record) + b"\n" for record in records)


def from_jsonl(data: bytes) -> tuple[Trace, int]:
    """The trace, and how many lines could not be read."""
    lines = [decode_object(line) for line in data.split(b"\n") if line.strip()]
    records = [record for record in lines if record and isinstance(record.get("type"), str)]
    return Trace(restored(records)), len(lines) - len(records)


class TraceFile:
    """A trace's file. Each write is flushed, so that it can be read while the trial runs."""

    def __init__(self, path: str | Path) -> None:
        self._file = open(path, "wb", buffering=8192)  # noqa: SIM115

    def append(self, lines: bytes) -> None:
        self._file.write(lines)
        self._file.flush()

    def replace(self, lines: bytes) -> None:
        if self._file.tell():
            self._file.truncate(self._file.seek(0))
        self.append(lines)

    def close(self) -> None:
        self._file.close()


@contextmanager
def private_trace(private_dir: Path) -> Iterator[TraceFile]:
    """A temporary file in the private folder, for a trace that can be redacted only once it is complete."""
    path = private_dir / "live" / f"{secrets.token_hex(8)}.jsonl"
    path.parent.mkdir(exist_ok=True)
    try:
        with closing(TraceFile(path)) as file:
            yield file
    finally:
        path.unlink(missing_ok=True)


def is_abandoned(path: Path) -> bool:
    """Whether a file has been untouched for so long that the command which was writing it must have been killed."""
    with suppress(OSError):
        return path.stat().st_mtime < time.time() - _ABANDONED_AFTER
    return False


def remove_abandoned_traces(private_dir: Path) -> None:
    for path in filter(is_abandoned, private_dir.glob("live/*")):
        path.unlink(missing_ok=True)
