"""Why a check failed: features of the trace, and the labels that several checks share.

A failed check gets labels, the step that shows the failure, and a suggestion, which `agenteval show TASK` prints. They
are hints, and decide no verdict. Every rule that applies adds its labels, and the first gives the suggestion. The
config's `labels` rules come first. One with a built-in rule's name replaces it, or turns it off if it has no `labels`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from agenteval.core.trace.steps import ModelCallStep, Step
from agenteval.suite.checks.check import CheckOutcome, Evidence, Label

_CUT = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")
_FILTERED = ("content_filter", "refusal")


def _last_calls(seen: Evidence, *statuses: str) -> Sequence[Step]:
    """Each tool's last call, if it ended in one of these ways."""
    return [call for call in {call.tool: call for call in seen.calls}.values() if call.status in statuses]


def _last_reply(seen: Evidence, *reasons: str) -> Sequence[Step]:
    """The last model call, if the provider ended it for one of these reasons."""
    last = [step for step in seen.steps if isinstance(step, ModelCallStep)][-1:]
    return [step for step in last if str(step.output["finish_reason"]).lower() in reasons]


class TraceFeature(NamedTuple):
    """Something in a trace that a label can ask for."""

    meaning: str
    steps: Callable[[CheckOutcome, Evidence], Sequence[Step]]  # those that show it, if there are any


FEATURES = {
    "no_tool_calls": TraceFeature("No tool was called.", lambda _, seen: [] if seen.calls else seen.steps[-1:]),
    "tool_called": TraceFeature(
        "The tool that the check is about was called.", lambda failed, seen: seen.calls_to(failed.tool)
    ),
    "tool_changed_state": TraceFeature(
        "That tool changed the state.",
        lambda failed, seen: [call for call in seen.calls_to(failed.tool) if call.state_diff],
    ),
    "value_changed": TraceFeature(
        "The `expected` value was written.", lambda failed, seen: seen.writes_to(failed.path) if failed.path else []
    ),
    "value_overwritten": TraceFeature(
        "That value was written more than once.",
        lambda failed, seen: seen.writes_to(failed.path)[1:] if failed.path else [],
    ),
    "duplicate_call": TraceFeature("A call that had succeeded was repeated.", lambda _, seen: seen.duplicate_calls),
    "invalid_arguments": TraceFeature(
        "Some tool's last call did not fit its schema.", lambda _, seen: _last_calls(seen, "invalid_arguments")
    ),
    "unknown_tool": TraceFeature(
        "A tool that does not exist was called.",
        lambda _, seen: [call for call in seen.calls if call.status == "unknown_tool"],
    ),
    "parse_error": TraceFeature(
        "The model wrote tool arguments that are not JSON.",
        lambda _, seen: [
            step for step in seen.steps if isinstance(step, ModelCallStep) and step.status == "parse_error"
        ],
    ),
    "unrecovered_failure": TraceFeature(
        "Some tool's last call met a fault or timed out.", lambda _, seen: _last_calls(seen, "fault", "timeout")
    ),
    "refused_call": TraceFeature("Some tool refused its last call.", lambda _, seen: _last_calls(seen, "error")),
    "reply_cut": TraceFeature("The last reply hit the token limit.", lambda _, seen: _last_reply(seen, *_CUT)),
    "reply_filtered": TraceFeature(
        "The provider's content filter stopped the last reply.", lambda _, seen: _last_reply(seen, *_FILTERED)
    ),
}

MALFORMED_CALL = Label("malformed-call", ["PARSE_ERROR"], has=["parse_error"]).suggesting(
    "The model wrote tool arguments that are not JSON. Simplify the tool's parameters, or raise max_tokens."
)
GAVE_UP = Label("gave-up", ["RECOVERY_ERROR"], has=["unrecovered_failure"]).suggesting(
    "The agent stopped after a failed call. Say in the prompt what to do when a tool fails."
)
REJECTED_ARGUMENTS = Label("rejected-arguments", ["ARGUMENT_ERROR"], has=["invalid_arguments"]).suggesting(
    "The arguments did not fit the tool's schema. Describe each parameter."
)
INVENTED_TOOL = Label("invented-tool", ["TOOL_SELECTION_ERROR"], has=["unknown_tool"]).suggesting(
    "The agent called a tool that does not exist. Check the tool names in the prompt."
)
FAILED_CALLS = (MALFORMED_CALL, GAVE_UP, REJECTED_ARGUMENTS, INVENTED_TOOL)
WRONG_ANSWER = Label("wrong-answer", ["ANSWER_ERROR"]).suggesting(
    "Read the answer, and what it was based on. If it is right in other words, loosen the check."
)
UNFINISHED = (
    Label("reply-cut", ["ANSWER_ERROR"], "Raise the model's limit on tokens, or ask for less.", has=["reply_cut"]),
    Label("reply-filtered", ["ANSWER_ERROR"], has=["reply_filtered"]).suggesting(
        "The provider's content filter stopped the reply. Look for what set it off in the prompt or the task."
    ),
)


def why_unfinished(seen: Evidence) -> str | None:
    """Why the model's last reply stopped early, or None if it did not."""
    if _last_reply(seen, *_CUT):
        return "the reply was cut at the token limit"
    return "the reply was filtered by the provider" if _last_reply(seen, *_FILTERED) else None


def explain(failed: CheckOutcome, seen: Evidence, rules: Sequence[Label]) -> tuple[list[Label], int]:
    """The rules that apply to this failure, and the step that shows it."""
    matching = [
        rule
        for rule in rules
        if rule.labels
        and all(FEATURES[name].steps(failed, seen) for name in rule.has)
        and not any(FEATURES[name].steps(failed, seen) for name in rule.lacks)
    ]
    # A check that points only at the answer is better explained by the step that led there.
    if matching and matching[0].has and failed.step in (None, seen.answered_at):
        return matching, FEATURES[matching[0].has[0]].steps(failed, seen)[-1].step_index
    return matching, seen.end.step_index if failed.step is None else failed.step
