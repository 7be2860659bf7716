"""Runs the agent on one task, with retries.

A trial finishes, fails (the agent crashed or timed out), or ends in an error that is not the agent's fault.

A trial fails, and scores 0, if the agent ran away, or if on each of 1 + `run.retries` attempts it crashed, timed out
or had its last request rejected. Such a trial is never reused, since the cause may have been the machine. An agent
that starts on base and not on head has regressed.

A trial has an error, and no score, if an outage or a rate limit outlasted the retries, a key was bad (unless the
other side's worked), a cap was reached, or a tool, scorer or judge broke. That holds even if the agent caught the
error and answered. The verdict then cannot be `ok`.
"""

import secrets as randomness
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from agenteval.core.errors import is_disk_full_message
from agenteval.core.jsondata import encode
from agenteval.core.observations import Observations, Seen
from agenteval.core.results.reports import FAILED, TrialOutcome
from agenteval.core.trace.records import Trace, TraceFile
from agenteval.core.trace.secrets import Secrets
from agenteval.core.trace.steps import HistoryStep
from agenteval.gateway.attempt import Attempt, Route
from agenteval.gateway.budget import Clock, GaveUpWaiting, Outage, Runaway, TrialMeter, WhyStop
from agenteval.gateway.recorder import Recorder
from agenteval.gateway.requests import ModelRequest
from agenteval.gateway.server import Gateway
from agenteval.runner.agents.paths import answer_in
from agenteval.runner.agents.pool import Agent, AgentProcess
from agenteval.runner.environments.checkout_lock import holding
from agenteval.runner.environments.host import CannotStart, Host
from agenteval.runner.environments.machines import Environment, Machine
from agenteval.runner.environments.workers import Message, WorkerDied
from agenteval.runner.task_files import references_to
from agenteval.runner.tools.support import SupportCrash, SupportPool, SupportSession, names_outage
from agenteval.runner.tools.world import World
from agenteval.runner.users import User
from agenteval.runner.workspaces import Workspace, workspace_of
from agenteval.suite.library.loading import Entry
from agenteval.worker.results import AgentFailed

RUNNER_VERSION = 19  # raise it when the same agent would leave another trace, so that cached trials are not reused


@dataclass(frozen=True, kw_only=True)
class RawTrial:
    """A trial before it is graded or redacted. This is what the cache keeps."""

    trace: Trace
    observations: Observations = field(default_factory=Observations)
    model_requests: list[ModelRequest] = field(default_factory=list)
    calls_digest: str = ""  # a digest of its model calls; empty if it made none
    at: float  # when its oldest model call was made
    repeatable: bool = True  # false if running it again might not give the same


@dataclass
class _Dialogue:
    """How the turns of one attempt ended."""

    outcome: TrialOutcome = "completed"
    state: dict[str, Any] = field(default_factory=dict)  # what the agent returned, over all its turns
    end_fields: dict[str, Any] = field(default_factory=dict)  # how a simulated user left it, for the trace


class _AgentCrash(Exception):
    """The agent failed. `details` holds its traceback or its log."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


@dataclass(frozen=True, kw_only=True)
class Executor:
    """Runs trials on one agent."""

    agent: Agent
    host: Host
    user_of: Callable[[Entry], User]
    environment: Environment
    route: Route
    gateway: Gateway
    secrets: Secrets
    timeout: float
    retries: int
    why_stop: WhyStop | None = None  # the limit on a trial's model calls and tokens
    with_faults: bool = True
    versioned: bool = True  # false where git does not say which code answers, so no trial may be reused

    async def run(self, entry: Entry, key: str, pool: SupportPool, trace_file: TraceFile | None = None) -> RawTrial:
        """Runs one trial. A retry has the same key, so it replays the same calls and cannot get a luckier answer."""
        retried = 0  # after a failure of the agent
        reruns_left = self.route.model.retry.max_attempts - 1  # after an outage
        furthest, first_error = 0, ""
        while True:
            try:
                trace, attempt = await self.environment.run(
                    partial(self._attempt, entry, key, pool, trace_file, retried)
                )
            except Outage as outage:
                trace = self._recorder(entry, trace_file).finish("error", 0, state=entry.task.state, error=str(outage))
                return RawTrial(trace=trace, at=time.time(), repeatable=False)
            if isinstance(attempt.outage, Runaway):
                attempt.observations.add(Seen.RAN_AWAY)
                break
            if isinstance(attempt.outage, GaveUpWaiting) and len(trace.steps) > furthest:
                furthest = len(trace.steps)  # an attempt that gets further than the last does not count as a rerun
            elif attempt.outage and attempt.outage.worth_rerun and reruns_left:
                reruns_left -= 1
            elif trace.outcome in FAILED and retried < self.retries:
                retried += 1
                first_error = first_error or trace.end.error or trace.outcome
            else:
                break
        if retried:
            attempt.observations.add(Seen.RETRIED, first_error)
        for route in self.route.all:
            if route.model.api_key_env:  # the gateway read it for the agent
                attempt.observations.add(*self.host.variables.reading(route.model.api_key_env))
        if isinstance(attempt.outage, SupportCrash):
            attempt.observations.add(Seen.TOOL_CRASHED)
        return RawTrial(
            trace=trace,
            observations=attempt.observations,
            model_requests=attempt.requests,
            calls_digest=attempt.calls_digest,
            at=min(attempt.oldest_call, time.time()),
            repeatable=self.versioned and attempt.repeatable and trace.finished,
        )

    def _recorder(self, entry: Entry, trace_file: TraceFile | None) -> Recorder:
        return Recorder(randomness.token_hex(8), entry.id, self.secrets, entry.tools, trace_file)

    async def _attempt(
        self, entry: Entry, key: str, pool: SupportPool, trace_file: TraceFile | None, retried: int, machine: Machine
    ) -> tuple[Trace, Attempt]:
        """An attempt that another trial may have affected is thrown away, and made again on files of its own."""
        while True:
            recorder, clock = self._recorder(entry, trace_file), Clock(self.timeout)
            attempt = Attempt(
                route=self.route,
                network=machine.network,
                clock=clock,
                meter=TrialMeter(self.why_stop),
                recorder=recorder,
                sample=(entry.id, key),
                http=entry.task.http,
            )
            seen, functions = attempt.observations, [*entry.tools.values(), *entry.hooks.values()]
            async with (
                holding([self.host.checkout_lock, pool.host.checkout_lock], seen),
                pool.session(machine, functions, seen, (f"tools of {entry.id}", key)) as support,
            ):
                world = World(entry, support, machine, attempt, recorder.trace_id, self.with_faults)
                outcome, fields = await self._outcome(entry, support, attempt, world)
                await attempt.settle()  # calls that were cut short record that
            attempt.call_tool = None  # a cycle, which would keep the trace in memory until the next collection
            if not seen.has(Seen.CONTAMINATED):
                fields |= {"state": world.state, "retries": retried, **_observed_end_fields(seen)}
                return recorder.finish(outcome, clock.elapsed * 1000, **fields), attempt

    async def _outcome(
        self, entry: Entry, support: SupportSession, attempt: Attempt, world: World
    ) -> tuple[TrialOutcome, dict[str, Any]]:
        """The outcome, and the fields that it adds to the trace's last step."""
        outcome: TrialOutcome = "crashed"
        fields: dict[str, Any] = {}
        machine, seen = support.machine, attempt.observations
        try:
            async with (
                workspace_of(entry, self.host, support) as workspace,
                self.agent.process(machine, seen) as process,
            ):
                if support.paths or workspace:
                    support.agent_home = await process.home()
                try:
                    await world.open()
                    conversation = await self._converse(entry, process, machine, attempt, workspace)
                    outcome, fields = conversation.outcome, conversation.end_fields
                    world.state = world.state | conversation.state
                    await world.run_hook("read_state")
                    _require_last_call_answered(Trace(attempt.recorder.steps))
                    if workspace and not attempt.outage:
                        await workspace.record_changes(attempt.recorder)
                        await workspace.run_commands(attempt.recorder, self.timeout)
                finally:
                    await world.run_hook("after")
        except CannotStart as error:
            fields = {"error": f"the agent does not start: {error}"}
        except _AgentCrash as error:
            outcome, fields = "crashed", {"error": str(error), "traceback": error.details}
            if is_disk_full_message(str(error)):
                attempt.outage = attempt.outage or Outage(f"{error}. Free some space and run again.")
        except TimeoutError:
            outcome, fields = "timeout", {"error": process.explained(f"no answer within {self.timeout:g} s")}
            if attempt.slow_calls or attempt.clock.longest_wait_at_end > self.timeout / 2:
                self.gateway.calls.forget(attempt.slow_calls)  # or every replay would run out of time again
                cause = f"one call took most of the {self.timeout:g} s limit. If that is normal, raise run.timeout."
                attempt.outage = attempt.outage or Outage(cause, worth_rerun=True)
        except Outage as outage:
            attempt.outage = attempt.outage or outage
        if isinstance(attempt.outage, Runaway):
            return "crashed", {"error": str(attempt.outage)}
        # A failed external request is an outage even where the agent caught the error and answered anyway.
        attempt.outage = attempt.outage or attempt.external.failure
        return ("error", {"error": str(attempt.outage)}) if attempt.outage else (outcome, fields)

    async def _converse(
        self, entry: Entry, process: AgentProcess, machine: Machine, attempt: Attempt, workspace: Workspace | None
    ) -> _Dialogue:
        recorder, user, conversation = attempt.recorder, self.user_of(entry), _Dialogue()
        history = [one.model_dump() for one in entry.task.input.history]
        for earlier in history:
            recorder.add(HistoryStep(role=earlier["role"], text=earlier["content"]))
        given = {
            "context": entry.task.input.context,
            "context_files": entry.context_files,
            "tools": attempt.tool_schemas,
            "tools_url": process.endpoint.tools_url,
            "trial_id": recorder.trace_id,
        }
        if workspace:
            given["workspace"] = workspace.path
        with self.gateway.connected(process.endpoint, attempt):
            async with attempt.clock.running():
                while True:
                    said = await user.speak(history, recorder.turn, machine, attempt)
                    if not isinstance(said, str):
                        conversation.end_fields = said
                        return conversation
                    files = entry.input_files.get(recorder.turn + 1, [])
                    turn = {"message": said, "files": files, "history": history, **given}
                    answer, reply = await self._turn(turn, process, attempt)
                    history += [{"role": "user", "content": said}, {"role": "assistant", "content": answer}]
                    conversation.state |= reply.get("state") or {}
                    if reply["stopped"]:
                        conversation.outcome = "max_steps_reached"
                        return conversation

    async def _turn(self, turn: Message, process: AgentProcess, attempt: Attempt) -> tuple[str, Message]:
        """The answer as text, and the whole reply."""
        attempt.recorder.begin_turn(turn["message"], references_to(turn["files"]))
        began = attempt.clock.elapsed
        try:
            reply = await process.take_turn(turn, attempt)
        except WorkerDied as error:
            attempt.observations.add(Seen.PROCESS_DIED)
            raise _AgentCrash(str(error)) from None
        await attempt.settle()
        if "crash" in reply and names_outage(reply, self.host.agent.errors):
            raise Outage(f"{reply['crash']} (listed in agent.errors)")
        if "crash" in reply:
            raise _AgentCrash(reply["crash"], reply["details"])
        output = reply["output"]
        if "is_data" in reply:
            try:
                output = answer_in(output, self.host.agent.answer, attempt.observations)
            except AgentFailed as error:
                raise _AgentCrash(str(error)) from None
        answer = output if isinstance(output, str) else encode(output).decode()
        attempt.recorder.end_turn(
            answer,
            reply["calls"],
            int(reply["tokens"]),
            reply.get("retrieved"),
            (attempt.clock.elapsed - began) * 1000,
            adds_to_traffic="adds_to_traffic" in reply,
        )
        _observe_reply(reply, attempt)
        return answer, reply


def _observe_reply(reply: Message, attempt: Attempt) -> None:
    seen = attempt.observations
    if reply.get("reports_calls"):
        seen.add(Seen.CALLS_REPORTED)
    if reply.get("state") is not None:
        seen.add(Seen.STATE_RETURNED)
    for name, how in reply.get("task_tools", {}).items():
        if how != "not-offered" or not attempt.listed_tools:  # an agent that asked for them over MCP has them
            seen.add(Seen.TASK_TOOL_GIVEN, name, how)


def _observed_end_fields(seen: Observations) -> dict[str, Any]:
    """The observations that the stored format has in a trace's last step."""
    return {
        "returned_state": seen.has(Seen.STATE_RETURNED),
        "task_tools": {one.subject: one.detail for one in seen.of_kind(Seen.TASK_TOOL_GIVEN)} or None,
    }


def _require_last_call_answered(trace: Trace) -> None:
    """An agent may correct a rejected request and go on. One that only hides it behind an answer has failed."""
    if trace.model_calls and trace.model_calls[-1].status == "rejected":
        raise _AgentCrash(f"the provider rejected its last request: {trace.model_calls[-1].raw_output}")
