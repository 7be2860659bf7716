"""Reads off a trace what the guards need to know, so that the trace itself need not stay in memory."""

import re

from agenteval.core.jsondata import leaves
from agenteval.core.observations import Observations, Seen
from agenteval.core.trace.attachments import attachments_in
from agenteval.core.trace.files import references_in
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import (
    ExternalRequestStep,
    HttpCallStep,
    MessageStep,
    ModelCallStep,
    ToolCallStep,
    WorkspaceStep,
)

_PATH = re.compile(r"[\w./-]+")
_ESCAPE = re.compile(r"\\[nrt]")


def observe_trace(trace: Trace, seen: Observations) -> None:
    for step in trace.steps:
        match step:
            case ModelCallStep():
                _observe_model_call(step, seen)
            case ToolCallStep():
                seen.add(Seen.TOOL_CALLED, step.tool, step.status)
                if step.source == "service":
                    seen.add(Seen.TASK_TOOL_USED)
            case HttpCallStep(cached=None):
                seen.add(Seen.CALL_NOT_TRACED, step.path)
            case ExternalRequestStep():
                seen.add(Seen.HOST_CALLED, step.host, step.source)
                if step.source == "unmatched":
                    seen.add(Seen.HTTP_UNMATCHED, f"{step.method} {step.url}")
            case WorkspaceStep():
                _observe_named_files(trace, seen)
    _observe_attachments(trace, seen)
    for name in trace.offered_tools:
        seen.add(Seen.TOOL_OFFERED, name)
    if trace.tokens:
        seen.add(Seen.TOKENS_COUNTED)


def _observe_attachments(trace: Trace, seen: Observations) -> None:
    """A task's file that reached a model was read, even if that left no mark, as through a read-only mount."""
    given = {file["digest"] for step in trace.of_type(MessageStep) for file in references_in(step.files)}
    for call in trace.model_calls if given else ():
        for attachment in attachments_in(call.prompt):
            seen.add(Seen.FILE_ATTACHED)
            if attachment.reference["digest"] in given:
                seen.add(Seen.TASK_FILE_USED)
                return


def _observe_named_files(trace: Trace, seen: Observations) -> None:
    arguments = [step.args for step in trace.of_type(ToolCallStep)]
    for _, value in leaves(arguments):
        for path in _PATH.findall(_ESCAPE.sub(" ", str(value))):
            seen.add(Seen.FILE_NAMED, path.rpartition("/")[2])


def _observe_model_call(call: ModelCallStep, seen: Observations) -> None:
    model = str(call.model)
    if call.status != "rejected":
        seen.add(Seen.MODEL_ANSWERED, model)
        reply = call.raw_output if isinstance(call.raw_output, dict) else {}
        version = reply.get("modelVersion") or reply.get("model")  # the first is Gemini's name for it
        if version and isinstance(version, str):
            seen.add(Seen.MODEL_VERSION, version)
    elif not seen.has(Seen.REQUEST_REJECTED):
        seen.add(Seen.REQUEST_REJECTED, model, str(call.raw_output))
    if call.unread_format:
        seen.add(Seen.FORMAT_UNREAD, call.unread_format)
    for part in call.unread_parts or ():
        seen.add(Seen.PART_UNREAD, part)
    if call.overrides_skipped:
        seen.add(Seen.OVERRIDES_SKIPPED, model)
