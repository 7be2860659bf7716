"""Builds a trial's trace as it runs.

A tool call can be seen in three places, and is recorded once. The tool service is the best source, then the agent's own
report, then the model traffic.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from agenteval.core.jsondata import decode_or_keep
from agenteval.core.results.reports import TrialOutcome
from agenteval.core.trace.files import FileReference
from agenteval.core.trace.records import Trace, TraceFile, reports_failure, to_jsonl
from agenteval.core.trace.repeats import Shortener
from agenteval.core.trace.secrets import Secrets
from agenteval.core.trace.steps import (
    COMMON_FIELDS,
    AnswerStep,
    EndStep,
    MessageStep,
    Record,
    Step,
    ToolCallStep,
    from_record,
    to_record,
)

S = TypeVar("S", bound=Step)


@dataclass(frozen=True)
class ToolRequest:
    """A model's request for a tool call."""

    id: str
    name: str  # empty in a result that gives only the id of its call
    arguments: Any  # as sent: usually JSON in a string

    @property
    def args(self) -> Any:
        return decode_or_keep(self.arguments) if self.arguments else {}


class Recorder:
    """Collects the steps of one attempt at a trial, and writes each to the trace's file at once."""

    def __init__(
        self, trace_id: str, task_id: str, secrets: Secrets, served: Collection[str] = (), file: TraceFile | None = None
    ) -> None:
        """`served` names the tools that agenteval's tool service answers."""
        self.trace_id = trace_id
        self._task_id = task_id
        self._secrets = secrets
        self._served = served
        self._file = file
        self._shortener = Shortener()
        self.turn = 0
        self._awaited: list[ToolRequest] = []  # the model asked for these, and has not been sent their results
        self._served_since_asked: Counter[str] = Counter()  # by tool; the traffic must not record these calls again
        self.steps: list[Step] = []

    def _prepare(self, step: S) -> tuple[S, Record, bytes]:
        """Gives the step its place in the trace and hides any API key. Returns it with its record and its line."""
        step.trace_id, step.task_id = self.trace_id, self._task_id
        step.step_index, step.turn = len(self.steps), self.turn
        step.latency_ms = round(step.latency_ms, 1)
        record = to_record(step)
        line = to_jsonl([record])
        has_key = self._secrets.hide_in_bytes(line) != line
        if has_key or b"NaN" in line or b"Infinity" in line:  # those two are stored as text, so checks must see text
            record = json.loads(line)
            record |= self._secrets.hide({name: value for name, value in record.items() if name not in COMMON_FIELDS})
            step, line = cast(S, from_record(record)), to_jsonl([record])
        return step, record, line

    def add(self, step: Step) -> None:
        step, record, line = self._prepare(step)
        self.steps.append(step)
        short = self._shortener.shorten(step, record)
        if self._file is None:
            return
        if short is not record:
            line = to_jsonl([short])
        if len(self.steps) == 1:
            self._file.replace(line)  # the file may hold an earlier attempt
        else:
            self._file.append(line)

    def remove(self, step: Step) -> None:
        """Takes back one of `steps`, which stood in for something that was not yet known."""
        self.steps = [kept for kept in self.steps if kept is not step]
        self._renumber()

    def begin_turn(self, message: str, files: Sequence[FileReference] = ()) -> None:
        """`files` are those that the task gives with the message. `reference_to` makes each."""
        self.turn += 1
        self.add(MessageStep(text=message, files=list(files) or None))

    def served_call(self, tool: str, args: Any, result: Any, status: str, latency_ms: float, state_diff: Any) -> None:
        """Records a call that the tool service answered."""
        self._served_since_asked[tool] += 1
        step = _tool_call(tool, args, result, status, "service")
        step.latency_ms, step.state_diff = latency_ms, state_diff
        self.add(step)

    def model_asked(self, requests: Sequence[ToolRequest]) -> None:
        """Notes the tool calls in a model's reply. Each is recorded once a later request carries its result."""
        if not self._awaited:
            self._served_since_asked.clear()
        self._awaited += requests

    def results_sent(self, results: Callable[[], Sequence[tuple[ToolRequest, Any]]]) -> None:
        """Records the awaited calls that a request answers. `results` lists all in its history, oldest first."""
        if not self._awaited:
            return
        history = list(results())
        found: dict[int, Any] = {}
        # Newest first, and each once, because providers reuse call ids within a conversation.
        for position, request in reversed(list(enumerate(self._awaited))):
            matches = [index for index, (sent, _) in enumerate(history) if _same_call(sent, request)]
            if matches:
                found[position] = history.pop(matches[-1])[1]
        for position in sorted(found):
            self._traffic_call(self._awaited[position], found[position], _status(found[position]))
        self._awaited = [request for position, request in enumerate(self._awaited) if position not in found]

    def provider_ran(self, request: ToolRequest, result: Any) -> None:
        """Records a call of a tool that the model's provider runs itself, such as a web search."""
        self.add(_tool_call(request.name, request.args, result, _status(result), "traffic"))

    def _traffic_call(self, request: ToolRequest, result: Any, status: str) -> None:
        name = self._served_as(request.name)
        if self._served_since_asked[name]:
            self._served_since_asked[name] -= 1
        else:
            self.add(_tool_call(request.name, request.args, result, status, "traffic"))

    def _served_as(self, name: str) -> str:
        """The tool's name in the tool service. An MCP client may put a prefix before it, as in `mcp__shop__refund`."""
        tails = (name[found.end() :] for found in re.finditer(r"^|[_.-]", name))
        return next((tail for tail in tails if self._served_since_asked[tail]), name)

    def _flush_unanswered(self) -> None:
        for request in self._awaited:
            if self._served_as(request.name) not in self._served:
                self._traffic_call(request, None, "unanswered")
        self._awaited = []

    def end_turn(
        self,
        answer: str,
        reported: Sequence[dict[str, Any]],
        reported_tokens: int | None,
        retrieved: list[str] | None = None,
        latency_ms: float = 0,
        *,
        adds_to_traffic: bool = False,
    ) -> None:
        """Records the answer. The `reported` calls replace those seen in the traffic, unless `adds_to_traffic`."""
        self._flush_unanswered()
        if reported:
            self._merge_reported(reported, adds_to_traffic)
        self.add(AnswerStep(latency_ms=latency_ms, text=answer, reported_tokens=reported_tokens, retrieved=retrieved))

    def _merge_reported(self, reported: Sequence[dict[str, Any]], keep_others: bool) -> None:
        """Matches each call that the agent reports with one that is already recorded for this turn, if there is one."""
        unmatched = Trace(self.steps).turn(self.turn).calls
        unplaced: list[Step] = []  # only the report has these, so they go before the next call that has a match
        for call in reported:
            args = decode_or_keep(call["arguments"])
            same_tool = [earlier for earlier in unmatched if earlier.tool == call["name"]]
            match = min(same_tool, key=lambda earlier: earlier.args != args, default=None)
            step, _, _ = self._prepare(_reported_call(call, args, match))
            if match is None or match.source != "traffic":  # no model asked for it in this turn
                self._drop_paused(step)
            if match is None:
                unplaced.append(step)
                continue
            unmatched.remove(match)
            at = self.steps.index(match)
            self.steps[at : at + 1] = [*unplaced, step if match.source == "traffic" else match]
            unplaced = []
        self.steps += unplaced
        if not keep_others:
            dropped = [call for call in unmatched if call.source == "traffic"]
            self.steps = [step for step in self.steps if step not in dropped]
        self._renumber()

    def _drop_paused(self, resumed: ToolCallStep) -> None:
        """A call that waited for the user in an earlier turn is one call, and belongs to the turn that resumes it."""
        for earlier in Trace(self.steps).calls:
            is_paused = earlier.turn < self.turn and earlier.status == "unanswered"
            if is_paused and (earlier.tool, earlier.args) == (resumed.tool, resumed.args):
                self.steps.remove(earlier)
                return

    def _renumber(self) -> None:
        for index, step in enumerate(self.steps):
            step.step_index = index
        self._shortener = Shortener()  # the old one refers to steps by their old numbers
        records = [self._shortener.shorten(step, to_record(step)) for step in self.steps]
        if self._file:
            self._file.replace(to_jsonl(records))

    def finish(self, status: TrialOutcome, latency_ms: float, **fields: Any) -> Trace:
        """Ends the trace. `fields` are those of `EndStep`."""
        self._flush_unanswered()
        self.add(EndStep(status=status, latency_ms=latency_ms, **fields))
        return Trace(self.steps)


def _status(result: Any) -> str:
    return "error" if reports_failure(result) else "success"


def _reported_call(call: dict[str, Any], args: Any, match: ToolCallStep | None) -> ToolCallStep:
    """What the agent's report leaves out comes from the matching call. What neither has is listed as `unreported`."""
    result = match.result if match and call["output"] is None else call["output"]
    unreported = []
    if args is None and match is None:
        unreported.append("args")
    if not call["status"] and result is None:
        unreported.append("success")
    args = args or (match.args if match else {})
    step = _tool_call(call["name"], args, result, call["status"] or _status(result), "agent")
    step.latency_ms, step.unreported = call["latency_ms"], unreported or None
    return step


def _same_call(sent: ToolRequest, asked: ToolRequest) -> bool:
    if sent.name not in ("", asked.name):
        return False
    return sent.id == asked.id if sent.id and asked.id else bool(sent.args == asked.args)


def _tool_call(tool: str, args: Any, result: Any, status: str, source: str) -> ToolCallStep:
    success = status in ("success", "unanswered")
    return ToolCallStep(tool=tool, args=args, result=result, success=success, status=status, source=source)
