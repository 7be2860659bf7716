"""One trial's tools: they start from the task's state, meet its faults, and leave each change in the trace."""

import asyncio
import json
import random
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from agenteval.environments.machines import Machine
from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Outage
from agenteval.gateway.network import Unreachable
from agenteval.jsondata import decode_or_keep, encode, same
from agenteval.library.loading import Entry
from agenteval.library.support import Function
from agenteval.library.task import Fault, ToolSpec
from agenteval.tools.arguments import mistakes
from agenteval.tools.support_pool import SUPPLIED_TO_TOOLS, SupportPool
from agenteval.trace.records import reports_failure

_NO_FAULT = Fault()


def state_diff(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from state_diff(old.get(key), new.get(key), f"{path}.{key}" if path else str(key))
    elif not same(old, new):
        yield path, {"from": old, "to": new}


class World:
    def __init__(
        self, entry: Entry, pool: SupportPool, machine: Machine, attempt: Attempt, trial_id: str, faulty: bool
    ) -> None:
        self.state: dict[str, Any] = entry.task.state  # replaced after each call, never changed in place
        self._entry = entry
        self._pool = pool
        self._attempt = attempt
        self._trial_id = trial_id
        self._machine = machine
        self._faults = entry.task.faults if faulty else {}
        self._parameters: dict[str, Any] = {}
        self._calls: Counter[str] = Counter()
        self._one_at_a_time = asyncio.Lock()

    async def open(self) -> None:
        for name, tool in self._entry.tools.items():
            about = await self._pool.describe(self._machine, tool) if isinstance(tool, Function) else tool.model_dump()
            self._parameters[name] = about["parameters"] or {"type": "object", "properties": {}}
            function = {"name": name, "description": about["description"], "parameters": self._parameters[name]}
            self._attempt.tool_schemas.append({"type": "function", "function": function})
        self._attempt.call_tool = self.call
        await self.run_hook("before")

    async def run_hook(self, name: str) -> None:
        if hook := self._entry.hooks.get(name):
            task = self._entry.task.model_dump()
            offered = {
                "trial_id": self._trial_id,
                "task": task,
                "state": self.state,
                "context": task["input"]["context"],
            }
            reply = await self._pool.run(self._machine, "call", hook, offered)
            if name == "read_state":
                if not isinstance(reply["result"], dict):
                    raise Outage(f"read_state in {hook.path} must return a dict.")
                self.state = self.state | reply["result"]

    async def call(self, name: str, arguments: bytes) -> Any:
        try:
            args = json.loads(arguments.strip() or b"{}")
        except (ValueError, RecursionError):
            args = arguments.decode(errors="replace")
        async with self._one_at_a_time:
            before, began = self.state, time.monotonic()
            status, result = "crashed", None
            try:
                status, result = await self._outcome(name, args)
            except asyncio.CancelledError:
                status = "timeout"
                raise
            finally:
                changes = dict(state_diff(before, self.state))
                self._attempt.recorder.served_call(
                    name, args, result, status, (time.monotonic() - began) * 1000, changes
                )
        return result

    async def _outcome(self, name: str, args: Any) -> tuple[str, Any]:
        if (tool := self._entry.tools.get(name)) is None:
            return "unknown_tool", {"error": f"there is no tool named {name}"}
        if not isinstance(args, dict):
            return "invalid_arguments", {"error": "the arguments are not a JSON object"}
        if found := list(mistakes(args, self._parameters[name])):
            return "invalid_arguments", {"error": "; ".join(found)}

        fault = self._faults.get(name, _NO_FAULT)
        self._calls[name] += 1
        # Seeded by task, trial and the call's number for this tool, so that both sides meet the same faults.
        dice = random.Random(repr((self._attempt.sample, name, self._calls[name])))
        timed_out = "timeout", {"error": f"{name} timed out after {self._pool.timeout:g} s", "retryable": True}
        await asyncio.sleep(min(fault.delay, self._pool.timeout))
        if fault.delay >= self._pool.timeout:
            return timed_out
        if dice.random() < fault.error_rate or self._calls[name] <= fault.fail_first:
            return "fault", {"error": f"{name} is temporarily unavailable", "retryable": True}
        try:
            result = await self._run(tool, args)
        except TimeoutError:
            self._attempt.repeatable = False
            return timed_out
        status = "error" if reports_failure(result) else "success"
        return status, _with_noise(result, dice) if dice.random() < fault.noise else result

    async def _run(self, tool: Function | ToolSpec, args: dict[str, Any]) -> Any:
        if isinstance(tool, Function):
            offered = dict(zip(SUPPLIED_TO_TOOLS, (self.state, self._trial_id), strict=True))
            args = {name: value for name, value in args.items() if name not in offered}
            reply = await self._pool.call(self._machine, "call", tool, self._attempt.clock, args=args, offered=offered)
            self.state = reply["state"]
            return reply["result"]
        if tool.url:
            return await self._forward(tool.name, tool.url, args)
        return self._canned(tool, args)

    def _canned(self, tool: ToolSpec, args: dict[str, Any]) -> Any:
        fitting = [reply for reply in tool.replies if same(args, reply.args, extra_keys=True)]
        if not fitting:
            return {"error": f"{tool.name} has no result for these arguments"}
        # Replies with the same `args` are a sequence, whose last one repeats.
        sequence = [reply for reply in fitting if reply.args == fitting[0].args]
        self._calls[key := f"{tool.name} {fitting[0].args}"] += 1
        return sequence[min(self._calls[key], len(sequence)) - 1].result

    async def _forward(self, name: str, url: str, args: dict[str, Any]) -> Any:
        headers = {"Content-Type": "application/json", "X-Agenteval-Trial": self._trial_id}
        try:
            async with (
                asyncio.timeout(self._pool.timeout),
                self._machine.network.request("POST", url, headers, encode(args)) as response,
            ):
                result = decode_or_keep((await response.read()).decode(response.charset, errors="replace"))
        except Unreachable as error:
            raise Outage(f"the service behind {name} cannot be reached: {error}") from None
        if response.status < 300:
            return result
        if response.status in (400, 404, 409, 422):
            return result if reports_failure(result) else {"error": result or f"HTTP {response.status}"}
        raise Outage(f"the service behind {name} answered HTTP {response.status}")


def _with_noise(result: Any, dice: random.Random) -> Any:
    noise = {
        "request_id": f"{dice.getrandbits(48):012x}",
        "notice": dice.choice(["Maintenance is planned for Sunday.", "This API version is deprecated.", "Cache miss."]),
        "server_load": round(dice.random(), 2),
    }
    return (
        result | {key: noise[key] for key in noise if key not in result}
        if isinstance(result, dict)
        else {"result": result, **noise}
    )
