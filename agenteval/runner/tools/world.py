"""One trial's tools: they start from the task's state, meet its faults, and leave each change in the trace."""

import asyncio
import json
import random
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from agenteval.core.jsondata import same
from agenteval.core.trace.records import reports_failure
from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Outage
from agenteval.runner.environments.machines import Machine
from agenteval.runner.tools.arguments import mistakes_in
from agenteval.runner.tools.sources import TrialContext, source_of
from agenteval.runner.tools.support import SupportSession
from agenteval.suite.library.loading import Entry
from agenteval.suite.library.task import Fault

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
    """Serves one trial's tool calls and hooks, holds its state, and injects the task's faults."""

    def __init__(
        self, entry: Entry, support: SupportSession, machine: Machine, attempt: Attempt, trial_id: str, faulty: bool
    ) -> None:
        self.state: dict[str, Any] = entry.task.state  # replaced after each call, never changed in place
        self._entry = entry
        self._attempt = attempt
        self._faults = entry.task.faults if faulty else {}
        self._trial = TrialContext(trial_id, support, machine, attempt)
        self._sources = {name: source_of(tool, self._trial) for name, tool in entry.tools.items()}
        self._schemas: dict[str, dict[str, Any]] = {}
        self._calls: Counter[str] = Counter()
        self._one_at_a_time = asyncio.Lock()

    async def open(self) -> None:
        for name, source in self._sources.items():
            description, schema = await source.describe()
            self._schemas[name] = schema = schema or {"type": "object", "properties": {}}
            function = {"name": name, "description": description, "parameters": schema}
            self._attempt.tool_schemas.append({"type": "function", "function": function})
        self._attempt.call_tool = self.call
        await self.run_hook("before")

    async def run_hook(self, name: str) -> None:
        """Hooks are functions in `tasks/_support/` that run around every trial, for an agent that acts on a real
        database.

        | Function | Runs | Use |
        |---|---|---|
        | `before` | Before the first turn | Seed this trial's rows from the task's `state`. |
        | `read_state` | After the last answer | Return a dict to lay over `state`, for `expected` to check. |
        | `after` | Last, also after a crash or a timeout, but not if agenteval is killed | Remove this trial's rows. |

        Each may declare `trial_id`, `task`, `state`, `context` and `workspace`. Trials run at the same time, so key
        rows by `trial_id`, or give the tasks the same `lock: NAME` to have them take turns. A hook that raises or times
        out is an outage. A cached trial runs no hook.
        """
        if hook := self._entry.hooks.get(name):
            trial, task = self._trial, self._entry.task.model_dump()
            offered = {"trial_id": trial.id, "task": task, "state": self.state, "context": task["input"]["context"]}
            offered["workspace"] = trial.support.workspace
            reply = await trial.support.run("call", hook, offered)
            if name == "read_state":
                if not isinstance(reply["result"], dict):
                    raise Outage(f"read_state in {hook.path} must return a dict.")
                self.state = self.state | reply["result"]

    async def call(self, name: str, arguments: bytes) -> Any:
        try:
            args = json.loads(arguments.strip() or b"{}", parse_constant=str)  # NaN would slip past a `maximum`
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
                latency_ms = (time.monotonic() - began) * 1000
                changes = dict(state_diff(before, self.state))
                self._attempt.recorder.served_call(name, args, result, status, latency_ms, changes)
        return result

    async def _outcome(self, name: str, args: Any) -> tuple[str, Any]:
        if (source := self._sources.get(name)) is None:
            return "unknown_tool", {"error": f"there is no tool named {name}"}
        if not isinstance(args, dict):
            return "invalid_arguments", {"error": "the arguments are not a JSON object"}
        if found := mistakes_in(args, self._schemas[name]):
            return "invalid_arguments", {"error": "; ".join(found)}

        fault = self._faults.get(name, _NO_FAULT)
        timeout = self._trial.support.pool.timeout
        self._calls[name] += 1
        # Seeded by task, trial and the call's number for this tool, so that both sides meet the same faults.
        rng = random.Random(repr((self._attempt.sample, name, self._calls[name])))
        timed_out = "timeout", {"error": f"{name} timed out after {timeout:g} s", "retryable": True}
        await asyncio.sleep(min(fault.delay, timeout))
        if fault.delay >= timeout:
            return timed_out
        if rng.random() < fault.error_rate or self._calls[name] <= fault.fail_first:
            return "fault", {"error": f"{name} is temporarily unavailable", "retryable": True}
        try:
            result, self.state = await source.call(args, self.state)
        except TimeoutError:
            self._attempt.repeatable = False
            return timed_out
        status = "error" if reports_failure(result) else "success"
        return status, _with_noise(result, rng) if rng.random() < fault.noise else result


def _with_noise(result: Any, rng: random.Random) -> Any:
    noise = {
        "request_id": f"{rng.getrandbits(48):012x}",
        "notice": rng.choice(["Maintenance is planned for Sunday.", "This API version is deprecated.", "Cache miss."]),
        "server_load": round(rng.random(), 2),
    }
    if not isinstance(result, dict):
        return {"result": result, **noise}
    return result | {key: noise[key] for key in noise if key not in result}
