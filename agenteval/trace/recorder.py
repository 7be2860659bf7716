"""Builds a trial's trace as it runs, from the three witnesses of a tool call.

The tool service knows best, then the agent's own report, then the model traffic.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from agenteval.jsondata import decode_or_keep
from agenteval.results.reports import Outcome
from agenteval.trace.records import Step, Trace, TraceFile, reports_failure, to_jsonl
from agenteval.trace.repeats import WHOLE, Shortener
from agenteval.trace.secrets import Secrets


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
    def __init__(
        self, trace_id: str, task_id: str, secrets: Secrets, served: Collection[str] = (), file: TraceFile | None = None
    ) -> None:
        self.trace_id = trace_id
        self._header = {"format": WHOLE, "trace_id": trace_id, "task_id": task_id}
        self._secrets = secrets
        self._served = served
        self._file = file
        self._shortener = Shortener()
        self.turn = 0
        self._awaited: list[ToolRequest] = []
        self._served_since_asked: Counter[str] = Counter()
        self.steps: list[Step] = []
        self.reports_calls = False

    def _step(self, kind: str, latency_ms: float, fields: dict[str, Any]) -> tuple[Step, bytes]:
        """The record, less any key, and its line."""
        place = {"step_index": len(self.steps), "type": kind, "turn": self.turn, "latency_ms": round(latency_ms, 1)}
        line = to_jsonl([step := self._header | place | fields])
        if b"NaN" in line or b"Infinity" in line:  # stored as text, so checks must see text too
            step = json.loads(line)
            fields = {name: step[name] for name in fields}
        if self._secrets.hide_in_bytes(line) != line:
            line = to_jsonl([step := step | self._secrets.hide(fields)])
        return step, line

    def add(self, kind: str, latency_ms: float = 0, **fields: Any) -> None:
        step, line = self._step(kind, latency_ms, fields)
        self.steps.append(step)
        if (short := self._shortener.shorten(step)) is not step:
            line = to_jsonl([short])
        if self._file and len(self.steps) == 1:
            self._file.replace(line)  # it may hold an earlier attempt
        elif self._file:
            self._file.append(line)

    def begin_turn(self, message: str) -> None:
        self.turn += 1
        self.add("message", text=message)

    def served_call(self, tool: str, args: Any, result: Any, status: str, latency_ms: float, state_diff: Any) -> None:
        self._served_since_asked[tool] += 1
        self.add("tool_call", latency_ms, **_call(tool, args, result, status, "service"), state_diff=state_diff)

    def model_asked(self, requests: Sequence[ToolRequest]) -> None:
        if not self._awaited:
            self._served_since_asked.clear()
        self._awaited += requests

    def results_sent(self, results: Callable[[], Sequence[tuple[ToolRequest, Any]]]) -> None:
        """`results` lists the answered calls in a request's history, oldest first."""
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
        self.add("tool_call", **_call(request.name, request.args, result, _status(result), "traffic"))

    def _traffic_call(self, request: ToolRequest, result: Any, status: str) -> None:
        if self._served_since_asked[name := self._served_as(request.name)]:
            self._served_since_asked[name] -= 1
        else:
            self.add("tool_call", **_call(request.name, request.args, result, status, "traffic"))

    def _served_as(self, name: str) -> str:
        """An MCP client may put its server's name before a tool's, as in `mcp__shop__refund`."""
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
        """The `reported` calls replace those that the traffic showed, unless they are only to add to them."""
        self._flush_unanswered()
        if reported:
            self._prefer_reported(reported, adds_to_traffic)
        sources: dict[str, Any] = {} if retrieved is None else {"retrieved": retrieved}
        self.add("answer", latency_ms, text=answer, reported_tokens=reported_tokens, **sources)

    def _prefer_reported(self, reported: Sequence[dict[str, Any]], keep_others: bool) -> None:
        seen = Trace(self.steps).turn(self.turn).calls
        unplaced: list[Step] = []  # only the report has them, so they go before the next call that we saw too
        for call in reported:
            args = decode_or_keep(call["arguments"])
            named = [earlier for earlier in seen if earlier["tool"] == call["name"]]
            twin = min(named, key=lambda earlier: earlier["args"] != args, default=None)
            step, _ = self._step("tool_call", call["latency_ms"], _reported_call(call, args, twin))
            if twin is None:
                unplaced.append(step)
                continue
            seen.remove(twin)
            at = self.steps.index(twin)
            self.steps[at:at], unplaced = unplaced, []
            if twin["source"] == "traffic":
                twin.update(step)
        self.steps += unplaced
        if not keep_others:
            self.steps = [step for step in self.steps if not (step.get("source") == "traffic" and step in seen)]
        for index, step in enumerate(self.steps):
            step["step_index"] = index
        self._shortener = Shortener()  # it goes by the steps' numbers
        stored = list(map(self._shortener.shorten, self.steps))
        if self._file:
            self._file.replace(to_jsonl(stored))

    def finish(self, status: Outcome, latency_ms: float, **fields: Any) -> Trace:
        self._flush_unanswered()
        self.add("end", latency_ms, status=status, **fields)
        return Trace(self.steps)


def _status(result: Any) -> str:
    return "error" if reports_failure(result) else "success"


def _reported_call(call: dict[str, Any], args: Any, twin: Step | None) -> dict[str, Any]:
    """What the report leaves out comes from the traffic. What neither has is listed as `unreported`."""
    result = twin["result"] if twin and call["output"] is None else call["output"]
    status = call["status"] or _status(result)
    lacks = {
        "args": args is None and twin is None,
        "success": not call["status"] and result is None,
    }
    fields = _call(call["name"], args or (twin["args"] if twin else {}), result, status, "agent")
    return fields | ({"unreported": unreported} if (unreported := [part for part in lacks if lacks[part]]) else {})


def _same_call(sent: ToolRequest, asked: ToolRequest) -> bool:
    return sent.name in ("", asked.name) and (sent.id == asked.id if sent.id and asked.id else sent.args == asked.args)


def _call(tool: str, args: Any, result: Any, status: str, source: str) -> dict[str, Any]:
    success = status in ("success", "unanswered")
    return {"tool": tool, "args": args, "result": result, "success": success, "status": status, "source": source}
