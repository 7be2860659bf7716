"""A trace is a list of JSON records, written to its file as the trial runs. docs/formats.md lists their fields."""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from agenteval.config import Model
from agenteval.jsondata import decode_object, decode_or_keep, digest, encode
from agenteval.prices import Tokens
from agenteval.results.reports import FINISHED, Outcome
from agenteval.trace.repeats import restored

Step = dict[str, Any]
_ABANDONED_AFTER = 86400


def reports_failure(result: Any) -> bool:
    """Whether a tool's result says that the call failed."""
    result = decode_or_keep(result)
    if isinstance(result, str):
        return result.lstrip().lower().startswith(("error:", "error "))
    return isinstance(result, dict) and bool(result.get("error"))


@dataclass(frozen=True)
class Trace:
    steps: list[Step]

    def of_type(self, kind: str) -> list[Step]:
        return [step for step in self.steps if step["type"] == kind]

    def turn(self, number: int | None) -> "Trace":
        """One turn's records; None is all of them."""
        return self if number is None else Trace([step for step in self.steps if step.get("turn") == number])

    @cached_property
    def calls(self) -> list[Step]:
        return self.of_type("tool_call")

    @cached_property
    def model_calls(self) -> list[Step]:
        return self.of_type("model_call")

    @property
    def messages(self) -> list[str]:
        """The user's, one for each turn."""
        return [step["text"] for step in self.of_type("message")]

    @property
    def end(self) -> Step:
        return self.steps[-1]

    @property
    def outcome(self) -> Outcome:
        return cast(Outcome, self.end["status"])

    @property
    def finished(self) -> bool:
        return self.outcome in FINISHED

    @cached_property
    def last_answer(self) -> Step:
        return next(reversed(self.of_type("answer")), {"text": "", "step_index": None})

    @property
    def tokens(self) -> int | None:
        """None where a model was called and nobody said how many tokens that took."""
        answered = [call for call in self.model_calls if call["status"] != "rejected"]
        if answered and all(call["input_tokens"] is not None for call in answered):
            return sum(call["input_tokens"] + (call["output_tokens"] or 0) for call in answered)
        reported = sum(answer.get("reported_tokens") or 0 for answer in self.of_type("answer"))
        return reported or (None if answered else 0)

    def cost(self, entry: Model | None) -> float | None:
        """None without a price, or where the model calls do not account for all tokens."""
        answered = [call for call in self.model_calls if call["status"] != "rejected"]
        if entry is None or not answered:
            return 0 if entry and entry.price and self.tokens == 0 else None
        total = 0.0
        for call in answered:
            rates = entry.for_model(call.get("requested_model")).rates(call.get("host", ""), call["model"])
            if rates is None or call["input_tokens"] is None:
                return None
            counts = (call.get(f"{kind}_tokens") or 0 for kind in Tokens._fields)
            total += rates(Tokens(*counts))
        return total

    @cached_property
    def offered_tools(self) -> frozenset[str]:
        """The names of the tools that the model was told of."""
        lists = (call["parameters"].get("tools") for call in self.model_calls)
        return frozenset(tool.partition(": ")[0] for tools in lists if isinstance(tools, list) for tool in tools)

    @cached_property
    def duplicate_calls(self) -> list[Step]:
        """Calls that repeat one which had already succeeded."""
        done: set[str] = set()
        repeats = []
        for call in self.calls:
            if (signature := digest([call["tool"], call["args"]])) in done:
                repeats.append(call)
            elif call["success"]:
                done.add(signature)
        return repeats


def to_jsonl(steps: Iterable[Step]) -> bytes:
    return b"".join(encode(step) + b"\n" for step in steps)


def from_jsonl(data: bytes) -> tuple[Trace, int]:
    """The trace, and how many lines could not be read."""
    lines = [decode_object(line) for line in data.split(b"\n") if line.strip()]
    steps = [step for step in lines if step and isinstance(step.get("type"), str)]
    return Trace(restored(steps)), len(lines) - len(steps)


class TraceFile:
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
    """For a trial whose trace is yet to be redacted."""
    path = private_dir / "live" / f"{secrets.token_hex(8)}.jsonl"
    path.parent.mkdir(exist_ok=True)
    try:
        with closing(TraceFile(path)) as file:
            yield file
    finally:
        path.unlink(missing_ok=True)


def is_abandoned(path: Path) -> bool:
    """So long untouched that the command which was writing it must have been killed."""
    with suppress(OSError):
        return path.stat().st_mtime < time.time() - _ABANDONED_AFTER
    return False


def remove_abandoned_traces(private_dir: Path) -> None:
    for path in filter(is_abandoned, private_dir.glob("live/*")):
        path.unlink(missing_ok=True)
