"""The features by which two versions' behaviour is compared, each with its sentence.

To add a form of answer, detect it in `reading._forms_of` and give it a line in `FEATURES`.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from agenteval.core.behaviour.languages import COMMON_WORDS, LATIN
from agenteval.core.behaviour.phrases import position_of
from agenteval.core.behaviour.reading import Features


class Feature(Protocol):
    """Something that a trial has or lacks, or a `Quantity`."""

    @property
    def name(self) -> str:
        """Such as `length` or `tool:escalate`."""

    def value(self, trial: Features) -> float | None:
        """1 or 0, or the amount. None if it does not apply, as an argument does not where its tool was not called."""

    def sentence(self, rose: bool, wholly: bool) -> str:
        """Says that it rose or fell; `wholly` if from nothing or to nothing."""


def _how_often(subject: str, verb: str, rose: bool, wholly: bool) -> str:
    if not wholly:
        return f"{subject} {verb} {'more' if rose else 'less'} often"
    adverb = "now" if rose else "no longer"
    first, _, rest = verb.partition(" ")
    return f"{subject} {first} {adverb} {rest}" if first in ("is", "are") else f"{subject} {adverb} {verb}"


@dataclass(frozen=True)
class Quantity:
    """A number in `Features`."""

    name: str
    unit: str
    padding: float  # added to both sides of a ratio, so that 2 → 4 characters is no doubling
    more: str
    less: str

    def value(self, trial: Features) -> float | None:
        amount: float | None = getattr(trial, self.name)
        return amount

    def sentence(self, rose: bool, wholly: bool) -> str:
        return self.more if rose else self.less


@dataclass(frozen=True)
class AnswerForm:
    """A form that an answer may have."""

    name: str
    verb: str

    def value(self, trial: Features) -> float | None:
        return self.name in trial.forms

    def sentence(self, rose: bool, wholly: bool) -> str:
        return _how_often("answers", self.verb, rose, wholly)


@dataclass(frozen=True)
class InLanguage:
    """Whether the answer is in a language, or a script."""

    language: str
    name = "language"

    def value(self, trial: Features) -> float | None:
        if self.language == LATIN and trial.language in COMMON_WORDS:
            return True
        if not trial.language or (trial.language == LATIN and self.language in COMMON_WORDS):
            return None
        return trial.language == self.language

    def sentence(self, rose: bool, wholly: bool) -> str:
        return _how_often("answers", f"are in {self.language}", rose, wholly)


@dataclass(frozen=True)
class CallsTool:
    """Whether a tool was called."""

    tool: str

    @property
    def name(self) -> str:
        return f"tool:{self.tool}"

    def value(self, trial: Features) -> float | None:
        return self.tool in trial.tools

    def sentence(self, rose: bool, wholly: bool) -> str:
        return _how_often(self.tool, "is called", rose, wholly)


@dataclass(frozen=True)
class PassesArgument:
    """Whether a tool that was called got an argument, or got it with one value."""

    tool: str
    key: str
    given: str | None = None

    @property
    def name(self) -> str:
        return f"argument:{self.tool}.{self.key}"

    def value(self, trial: Features) -> float | None:
        if self.tool not in trial.tools:
            return None
        if self.given is not None:
            return (self.tool, self.key, self.given) in trial.arguments
        return any(one.key == self.key and one.tool == self.tool for one in trial.arguments)

    def sentence(self, rose: bool, wholly: bool) -> str:
        argument = f"the argument {self.key}" if self.given is None else f"{self.key}={self.given}"
        return _how_often(self.tool, f"is called with {argument}", rose, wholly)


@dataclass(frozen=True)
class SaysPhrase:
    """Whether the answer has some words, in the same case."""

    text: str

    @property
    def name(self) -> str:
        return f"phrase:{self.text}"

    def value(self, trial: Features) -> float | None:
        return position_of(self.text, trial.wording) >= 0

    def sentence(self, rose: bool, wholly: bool) -> str:
        return _how_often("answers", f'say "{self.text}"', rose, wholly)


class Repeatable(NamedTuple):
    """A part of a trial that a steady agent repeats exactly."""

    name: str
    of: Callable[[Features], Hashable]
    changed: str  # the sentence


CALL_COUNT = Repeatable(
    "call_count", lambda trial: tuple(call.tool for call in trial.calls), "the number of calls to a tool changed"
)
CALL_ARGUMENTS = Repeatable("call_arguments", lambda trial: trial.calls, "the arguments of tool calls changed")
ANSWER = Repeatable("answer", lambda trial: trial.wording, "answers changed")


@dataclass(frozen=True)
class DiffersFromBase:
    """Whether a part of the trial is not exactly what base first gave for the same messages."""

    part: Repeatable
    of_base: frozenset[tuple[int, Hashable]]  # the `asked` and the part, of each of base's first trials

    @property
    def name(self) -> str:
        return self.part.name

    def value(self, trial: Features) -> float | None:
        return (trial.asked, self.part.of(trial)) not in self.of_base

    def sentence(self, rose: bool, wholly: bool) -> str:
        return self.part.changed


_FIXED: tuple[Feature, ...] = (
    Quantity("length", "characters", 20, "answers are longer", "answers are shorter"),
    Quantity("steps", "steps", 0.5, "the agent takes more steps", "the agent takes fewer steps"),
    Quantity("tokens", "output tokens", 20, "the model writes more tokens", "the model writes fewer tokens"),
    AnswerForm("empty", "are empty"),
    AnswerForm("refusal", "decline the request"),
    AnswerForm("option", "pick one of the lettered options"),
    AnswerForm("code_fence", "are wrapped in a code fence"),
    AnswerForm("json", "are in JSON"),
    AnswerForm("markdown", "use Markdown (lists, headings or bold)"),
    AnswerForm("question", "ask a question"),
)
FEATURES = {feature.name: feature for feature in _FIXED}  # those that every trial is measured by


def features_named_by(trial: Features) -> Iterator[Feature]:
    """The features of the trial's own language, tools and arguments."""
    if trial.language:
        yield InLanguage(trial.language)
    yield from map(CallsTool, trial.tools)
    for tool, key, given in trial.arguments:
        yield PassesArgument(tool, key)
        if given is not None:
            yield PassesArgument(tool, key, given)
