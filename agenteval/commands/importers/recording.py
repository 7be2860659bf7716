"""The model calls that `agenteval record` saw, as conversations."""

from collections.abc import Iterator
from copy import deepcopy

from agenteval.commands.importers.conversation import LoggedCall, LoggedConversation
from agenteval.commands.importers.messages import MessageEvent, Said, events_in, turns_of
from agenteval.commands.importers.scaffolding import without_scaffolding
from agenteval.commands.importers.side_calls import LoggedModelCall
from agenteval.core.trace.records import Trace


def conversations(trace: Trace) -> Iterator[LoggedConversation]:
    """One for each call. Those that a later call goes on from are merged afterwards, as in any log of requests."""
    held: dict[object, list[MessageEvent]] = {}  # what the provider keeps under a reply's id
    for number, step in enumerate((step for step in trace.model_calls if step.status != "rejected"), 1):
        output, settings = step.output, step.parameters
        events = [*held.get(settings.get("previous_response_id", ""), []), *events_in(step.prompt, "user")]
        events += [Said("assistant", output["text"])] if output["text"] and not output["tool_calls"] else []
        events += (LoggedCall(call["tool"], call["args"]) for call in output["tool_calls"])
        if isinstance(step.raw_output, dict):
            held[step.raw_output.get("id")] = events
        described = (tool.partition(": ") for tool in settings.get("tools", []))
        tools = {name: {"description": description} for name, _, description in described if description}
        call = LoggedModelCall(*without_scaffolding(events[:-1], events[-1:]))
        turns = [turn for turn in turns_of(deepcopy([*call.given, *call.reply])) if turn.answer or turn.made]
        if turns and not call.titles_the_chat:
            yield LoggedConversation(f"model call {number}", turns, tools=tools)
