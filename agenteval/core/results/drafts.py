"""What `--draft` adds to the result of `coverage` or `diff`. These models are also the JSON output, field for field."""

from typing import Literal

from agenteval.core.datamodel import DataModel

RejectionReason = Literal[
    "unusable-reply",  # The writer's reply held no task, or three replies held no usable paraphrase.
    "invalid",  # It is no valid task, or it crashes a tool.
    "not-allowed",  # It has a key or a value that a proposal may not have.
    "restates-rule",  # Its input has four fifths of the line's words, and so gives the rule away.
    "quotes-prompt",  # It looks for the line's own sentence, asks for the prompt, or gets a recital of it.
    "duplicate",  # Another task or proposal has nearly the same input, and all of its checks.
    "passes-without-line",  # It does not need the line.
    "fails-with-line",  # It fails with the whole prompt.
    "flaky",  # It fails too often with the whole prompt.
    "fails-on-paraphrase",  # It depends on the line's wording, or the paraphrase changed the meaning.
    "does-not-start",  # With the line deleted or reworded, the agent crashed, timed out or did not start.
    "stopped",  # A cap or an outage ended its trials.
]


class ProvedLine(DataModel):
    """A line of a prompt that a draft guards, with the trials that proved it."""

    path: str
    line: int
    text: str
    earlier_wording: str | None = None  # base's, if the line was edited; the trials "without" it then had this
    passed_with: int
    trials_with: int
    passed_without: int
    trials_without: int


class DraftedTask(DataModel):
    """A task that a model proposed, that new trials proved, and that was written to a file."""

    id: str
    path: str
    guards: ProvedLine
    also_guards: list[ProvedLine] = []


class RejectedProposal(DataModel):
    """A proposal that was not kept, and the line that it was for."""

    reason: RejectionReason
    detail: str  # as the writer was told it
    path: str
    line: int
    message: str = ""  # what its user says, if it got as far as having that


class UndraftedLine(DataModel):
    """A line for which no proposal was kept."""

    path: str
    line: int
    text: str
    reason: str
    dead_weight: bool = False  # proposals passed without the line, and none came near to needing it
    tokens: int  # about how many the line adds to each request that holds it


class Drafting(DataModel):
    """The fields that `--draft` fills in."""

    writer: str | None = None  # the model that was to propose tasks; None without --draft
    drafts: list[DraftedTask] = []
    rejected: list[RejectedProposal] = []
    undrafted: list[UndraftedLine] = []
