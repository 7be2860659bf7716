"""Tells the user's conversation from side calls to a model, such as a guardrail's, a planner's or a titler's.

Side calls are left out: those under a guardrail's or an evaluator's span, and those that title the chat, plan or give
a verdict. The latter are told by their wording, so read the draft. A call that uses tools, or gives the trace's own
output, is always kept. Chat logs and recordings do not link their calls, so there only calls for a title are left out.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from agenteval.commands.importers.conversation import LoggedCall
from agenteval.commands.importers.messages import MessageEvent, Said, ToolResult
from agenteval.core.jsondata import decode_or_keep

TITLES_THE_CHAT = "only gives a chat its title"
_OPENING = 300  # a prompt says what it is for within this many characters
_TITLING = re.compile(
    r"\b(?:generat|creat|writ|giv|suggest|summari[sz]|provid|mak)\w*\b[^.\n]{0,80}"
    r"(?:\btitles?\b[^.\n]{0,80}\b(?:conversation|chat)|\b(?:conversation|chat)s?\b[^.\n]{0,60}\btitle)"
    r"|\btitle (?:this|the) (?:conversation|chat)|\btitle generator",
    re.IGNORECASE,
)
_CHECKING = re.compile(r"(?<![a-z])(?:guardrail|moderat(?:or|ion)|jailbreak|classifier|critic|judge|titler)s?(?![a-z])")
_PREPARING = re.compile(
    r"(?<![a-z])(?:planner|router|(?:make|create|write|devise) an? [\w -]{0,20}plan|plan accordingly)\b"
)


@dataclass(eq=False)
class LoggedModelCall:
    """What a model was given, and what it replied."""

    given: list[MessageEvent]
    reply: list[MessageEvent]

    @property
    def instructions(self) -> str:
        return "\n".join(_texts(self.given, "system"))

    @property
    def message(self) -> str:
        """The last message that has the user's role."""
        return "".join(_texts(self.given, "user")[-1:]).strip()

    @property
    def answer(self) -> str:
        return "".join(_texts(self.reply, "assistant")).strip()

    @property
    def uses_tools(self) -> bool:
        """Whether it asks for a tool, or answers from a tool's result."""
        asks = any(isinstance(event, LoggedCall) for event in self.reply)
        return asks or any(isinstance(event, ToolResult) for event in self.given[-1:])

    @property
    def is_a_titler(self) -> bool:
        """Whether all of it is for the title. Otherwise, a chat may have come before the request for one."""
        return self.titles_the_chat and bool(_TITLING.search(self.instructions[:_OPENING]))

    @property
    def titles_the_chat(self) -> bool:
        openings = (self.instructions[:_OPENING], self.message[:_OPENING], self.message[-_OPENING:])
        return not self.uses_tools and _is_label(self.answer.rstrip(".?!")) and any(map(_TITLING.search, openings))


def _texts(events: list[MessageEvent], role: str) -> list[str]:
    return [event.text for event in events if isinstance(event, Said) and event.role == role]


def _is_label(answer: str) -> bool:
    """Whether a reply reads as a title or a verdict, and not as something that is said to a person."""
    is_phrase = 0 < len(answer.split()) <= 10 and "\n" not in answer and answer[-1] not in ".?!。？！"
    return is_phrase or isinstance(decode_or_keep(answer), dict)


def main_calls(calls: Sequence[LoggedModelCall], final_answer: str) -> list[LoggedModelCall]:
    """The calls that are not side calls. `final_answer` is what the trace as a whole gave, if it says so.

    The surest sign is tried first, and a sign that fits every call that is left tells nothing.
    """
    kept = [call for call in calls if not call.titles_the_chat]
    if len(kept) < 2:
        return kept
    certain = {call for call in kept if call.uses_tools or not call.message}
    certain |= {call for call in kept if final_answer and call.answer == final_answer.strip()}
    for is_side_call in (_says_that_it_is, _wraps_a_later_message, _only_gives_a_label):
        # An agent's other calls have the same instructions as those of its calls that are certain.
        agents = {call.instructions for call in certain} - {""}
        rest = [call for call in kept if call in certain or call.instructions in agents or not is_side_call(call, kept)]
        kept = rest or kept
    return kept


def _says_that_it_is(call: LoggedModelCall, calls: list[LoggedModelCall]) -> bool:
    """Its first sentence names its role. A planner that has the last word is the agent, as a trip planner is."""
    role = re.split(r"[.\n]", call.instructions[:_OPENING].strip().lower())[0]
    others_follow = call.instructions != calls[-1].instructions
    return bool(_CHECKING.search(role) or (others_follow and _PREPARING.search(role)))


def _wraps_a_later_message(call: LoggedModelCall, calls: list[LoggedModelCall]) -> bool:
    """It has the user's message in a template, and a later call has it bare."""
    later = calls[calls.index(call) + 1 :]
    return any(is_wrapped(other.message, call) and call.message not in _texts(other.given, "user") for other in later)


def is_wrapped(message: str, call: LoggedModelCall) -> bool:
    """Whether the call's message is a template around `message`, and the call did not come up with that itself."""
    return bool(message) and message != call.message and message in call.message and message not in call.answer


def _only_gives_a_label(call: LoggedModelCall, calls: list[LoggedModelCall]) -> bool:
    """It gives a label, while another agent speaks in sentences."""
    if not _is_label(call.answer):
        return False
    speakers = [other for other in calls if other.answer and not _is_label(other.answer)]
    return bool(speakers) and not any(_same_chat(call, other) for other in speakers)


def _same_chat(one: LoggedModelCall, other: LoggedModelCall) -> bool:
    return one.instructions == other.instructions and _texts(one.given, "user")[:1] == _texts(other.given, "user")[:1]
