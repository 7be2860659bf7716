"""The base class of all checks, what a check may look at, and what it gives. README.md, here, has an example."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum, auto
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar, get_args

from pydantic import Field

from agenteval.core.jsondata import to_text
from agenteval.core.patterns import MOST_SECONDS, compiled
from agenteval.core.results.metrics import Classification
from agenteval.core.trace.steps import AnswerStep, EndStep, Step, ToolCallStep
from agenteval.suite.documents.schema import Schema, Text

Wanted = TypeVar("Wanted")
Classes = Mapping[str, str]  # the classes that a library's tasks expect, by their `bare_name`
RetrievedDocument = str | dict[str, Any]  # something retrieved: a text, or a mapping with `id` and `text`
ADEQUATE = 3  # the lowest passing score, on the scale of 1 to 5


class CannotScore(Exception):
    """The judge, a scorer or a check is at fault, not the agent. The trial is an error."""


class Needs(IntEnum):
    """What a check's result rests on. Checks run, and their failures are listed, in this order."""

    TRAJECTORY = auto()
    OUTCOME = auto()
    STATE = auto()
    SCORER = auto()
    PERSON = auto()
    ANSWER = auto()
    JUDGE = auto()


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a check may look at: one turn of a trial or, where `turn` is None, all of it."""

    turn: int | None
    answer: str  # the last one, without the model's reasoning
    answered_at: int | None  # the index of the answer's step
    steps: list[Step]
    calls: list[ToolCallStep]
    earlier_calls: list[ToolCallStep]  # the tool calls of the turns before this one
    duplicate_calls: list[ToolCallStep]
    tokens: int | None  # None where the model reported no usage
    cost: float | None  # in dollars; None without a price or token counts
    seconds: float  # includes the time that replayed calls originally took, but not waits for a rate limit
    end: EndStep  # the trial's last step, with its `status`, `error` and final `state`
    classes: Classes = field(default_factory=dict)

    @property
    def whole_answer(self) -> str:
        """The last answer, including any reasoning."""
        answers = (step for step in reversed(self.steps) if isinstance(step, AnswerStep))
        return next((step.text for step in answers if self.answered_at in (None, step.step_index)), "")

    @property
    def retrieved(self) -> list[RetrievedDocument] | None:
        """The documents of the last answer that came with `retrieved`, best first. None if no answer did."""
        for step in reversed(self.steps):
            if isinstance(step, AnswerStep) and step.retrieved is not None:
                return [_document(text) for text in step.retrieved]
        return None

    @property
    def is_silent(self) -> bool:
        return not self.answer.strip() and not self.calls

    def calls_to(self, tool: str | None) -> list[ToolCallStep]:
        return [call for call in self.calls if call.tool == tool]

    def writes_to(self, path: str) -> list[ToolCallStep]:
        """The tool calls that changed the state at this path, inside it or above it."""

        def overlaps(changed: str) -> bool:
            return f"{changed}.".startswith(f"{path}.") or path.startswith(f"{changed}.")

        return [call for call in self.calls if any(map(overlaps, call.state_diff or {}))]


def _document(text: str) -> RetrievedDocument:
    """A trace holds each document as text, and so a mapping as its JSON."""
    with suppress(ValueError, RecursionError):
        parsed = json.loads(text) if text.startswith("{") else None
        if isinstance(parsed, dict) and ("id" in parsed or "text" in parsed):
            return parsed
    return text


class CheckOutcome(NamedTuple):
    """The outcome of one check on one trial."""

    passed: bool
    message: str  # what is wrong; it is shown only if the check failed
    step: int | None = None  # the index of the step that shows the failure
    tool: str | None = None  # the tool that it is about
    path: str | None = None  # the path in the state that it is about
    grade: float | None = None  # from 0 to 1; a result that has one is the judge's part of the score
    vital: bool = False  # a failure also halves the result score, so that many passing checks cannot hide it
    values: Mapping[str, float] = MappingProxyType({})  # from 0 to 1, by metric; they do not affect the score
    label: Classification | None = None


class Label(NamedTuple):
    """A likely cause of a failure. It applies where the trace has all features in `has`, and none in `lacks`."""

    name: str
    labels: Sequence[str]
    suggestion: str = ""
    has: Sequence[str] = ()
    lacks: Sequence[str] = ()

    def suggesting(self, suggestion: str) -> "Label":
        return self._replace(suggestion=suggestion)


class Criterion(Schema):
    """One dimension of a rubric, which the judge scores from 1 to 5."""

    dimension: Text
    """Its name, and that of its metric: the mean of the judge's scores. An entry with only a description is given one.
    """
    description: str = ""
    """What a good answer does."""
    weight: Annotated[float, Field(gt=0)] = 1
    """Its weight in the judge's part of the score."""
    min: Annotated[float, Field(ge=1, le=5)] | None = None
    """The lowest score that passes. By default it is 3, or there is none if the config has `scoring.judge_pass`."""

    def in_turn(self, turn: int | None) -> "Criterion":
        return self.model_copy(update={"dimension": f"turn {turn}: {self.dimension}"}) if turn else self


class JudgeQuestion(Criterion):
    """A criterion for one answer. It gets a call of its own, so that what it shows the judge sways no other score."""

    reference: str | None = None
    shows_sources: bool = False  # whether the judge sees tool results and retrieved text


class Reviewers(Protocol):
    """What a check can ask about the trial: the judge, the user's scorers, or a person.

    Each method raises if it cannot answer, and the trial is then an error.
    """

    @property
    def judge_pass(self) -> float | None: ...

    async def judge(self, criterion: Criterion, seen: Evidence) -> tuple[float, str]:
        """A score from 1 to 5 and its reason, for one of the check's `criteria`."""

    async def scorer(self, name: str, seen: Evidence, args: dict[str, Any] | None = None) -> Any:
        """What one of the check's `functions` returns."""

    async def javascript(self, code: str, seen: Evidence, args: dict[str, Any]) -> Any:
        """What this expression or function body gives. The check's `programs` must name Node."""

    async def assertion(self, language: str, given: dict[str, Any], seen: Evidence, config: dict[str, Any]) -> Any:
        """Runs a promptfoo assertion's code. The reply holds the `value` that it gave, or what it `threw`."""

    def file(self, name: str) -> dict[str, Any]:
        """The content of one of the check's `files`."""

    def person(self, question: str, seen: Evidence) -> int | None:
        """A score from 1 to 5, or None while the answer awaits `agenteval review`."""


class Checked(Protocol):
    """The parts of a task that checks need."""

    @property
    def expected(self) -> dict[str, Any]: ...

    def evaluations(self) -> Iterator[tuple[int | None, Any]]: ...


class Check(Generic[Wanted]):
    """One thing that a task can ask. `Wanted` is the value that the task gives it."""

    key: ClassVar[str]  # its key in a task file
    alias: ClassVar[str | None] = None  # its name in results and label rules, if that is not the key
    section: ClassVar[Literal["evaluation", "trajectory"] | None] = "evaluation"  # with None, override `stated`
    shape: ClassVar[Any]  # the pydantic type of its value; by default `Wanted | None`
    default: ClassVar[Any] = None  # the value that asks nothing; task hashes leave it out
    needs: ClassVar[Needs] = Needs.ANSWER
    must_see: ClassVar[str | None] = None  # "tool_calls" or "tokens", if a trace that shows none would pass
    labels: ClassVar[Sequence[Label]] = ()  # the first that applies gives the suggestion

    def __init_subclass__(cls) -> None:
        """Gives a check that states no `shape` the type in its brackets, such as the int of `Check[int]`."""
        super().__init_subclass__()
        for base in vars(cls).get("__orig_bases__", ()):
            for wanted in get_args(base):
                if not hasattr(cls, "shape") and not isinstance(wanted, TypeVar):
                    cls.shape = wanted | None

    @property
    def name(self) -> str:
        return self.alias or self.key

    @property
    def only_forbids(self) -> bool:
        """Whether an agent that does nothing would pass it."""
        return self.must_see is not None

    def results(self, wanted: Wanted, seen: Evidence) -> Iterable[CheckOutcome]:
        """Checks the evidence. Each result counts as one check in the score. Raises CannotScore."""
        raise NotImplementedError

    async def ask(self, wanted: Wanted, seen: Evidence, reviewers: Reviewers) -> Iterable[CheckOutcome]:
        """A check that needs the judge, a scorer or a person overrides this instead of `results`."""
        return self.results(wanted, seen)

    def unanswered(self, wanted: Wanted, classes: Classes) -> Iterable[CheckOutcome]:
        """The `values` and `label` of a trial that crashed: the worst, so that a crash never improves a metric."""
        return ()

    def criteria(self, wanted: Wanted) -> list[Criterion]:
        """What it will ask the judge. A task's criteria share one call, but each `JudgeQuestion` has its own."""
        return []

    def functions(self, wanted: Wanted) -> list[str]:
        """The scorers that it will run. They must be in tasks/_support/, and their code is in the task's hash."""
        return []

    def programs(self, wanted: Wanted) -> list[str]:
        """The programs that it needs on the PATH. A task is refused without them, before any model call."""
        return []

    def tools(self, wanted: Wanted) -> Iterable[str]:
        """The tools that it names. A ban or limit on one that the agent does not have is reported."""
        return ()

    def files(self, wanted: Wanted) -> list[str]:
        """The YAML or JSON files of tasks/_support/ that it will read. Their content is in the task's hash."""
        return []

    def folders(self, wanted: Wanted) -> list[str]:
        """The folders that hold code which it will run. Their files are in the task's hash."""
        return []

    def stated(self, task: Checked) -> Iterator[tuple[int | None, Wanted]]:
        """Each value that the task gives this check, with its turn, or None for the whole trial."""
        for turn, evaluation in task.evaluations():
            wanted = getattr(evaluation.trajectory if self.section == "trajectory" else evaluation, self.key)
            if wanted != self.default:
                yield turn, wanted


def show(value: Any) -> str:
    """A value as a failure's message quotes it."""
    if isinstance(value, float) and round(value, 2) == value:
        return f"{value:.2f}"
    return to_text(value)


def search(pattern: str, text: str) -> tuple[int, int] | None:
    """The span of the first match of one of the task's patterns. Raises CannotScore if matching takes too long."""
    try:
        match = compiled(pattern).search(text, timeout=MOST_SECONDS)
    except TimeoutError:
        raise CannotScore(f"the pattern /{pattern}/ took over {MOST_SECONDS} s on this text. Simplify it.") from None
    return match.span() if match else None
