"""The check on an answer that names a class, as a classifier's or a router's does."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from agenteval.core.jsondata import to_text
from agenteval.core.results.metrics import NO_CLASS, Classification
from agenteval.suite.checks.answer import AnswerRequirement
from agenteval.suite.checks.check import Check, CheckOutcome, Classes, Evidence, show
from agenteval.suite.checks.json_answer import parse_answer
from agenteval.suite.checks.matchers import ABSENT, at_path
from agenteval.suite.checks.text import bare_name
from agenteval.suite.documents.schema import Name, Schema, Text


def _class_name(name: str) -> str:
    if bare_name(name) in ("", NO_CLASS):
        raise ValueError("give the name of a class, such as `billing`.")
    return name.strip()


class ExpectedClass(Schema):
    """The class that the answer must name, and the field that holds it if the answer is JSON."""

    name: Annotated[Name, AfterValidator(_class_name)] = Field(alias="is")
    """The class. An answer that no task of the project expects counts as `(no class)`."""
    field: Text | None = None
    """The dotted path of the class in a JSON answer."""


def _in_full(value: Any) -> Any:
    if isinstance(value, list):
        raise ValueError("give one class. To allow any of several answers, use `equals`.")
    return value if isinstance(value, dict) else {"is": value}


class ClassLabel(AnswerRequirement[ExpectedClass]):
    """The answer names this class and nothing else, as a classifier's or a router's does. Case, quotes, Markdown and a
    final `.` or `!` are ignored, so `**Billing.**` passes, and `It is billing` does not. It gives accuracy, precision,
    recall and F1.

    ```yaml
    label: billing
    ```

    Where the answer is JSON:

    ```yaml
    label: {is: billing, field: ticket.queue}
    ```
    """

    key = "label"
    shape = Annotated[ExpectedClass, BeforeValidator(_in_full, json_schema_input_type=ExpectedClass | Name)] | None

    def results(self, wanted: ExpectedClass, seen: Evidence) -> Iterator[CheckOutcome]:
        expected = _spelling(wanted, seen.classes)
        given, description = _read(seen.answer, wanted.field)
        passed = bare_name(given) == bare_name(expected)
        got = expected if passed else seen.classes.get(bare_name(given), NO_CLASS)
        message = f"expected {show(expected)}, {description}"
        if given and got == NO_CLASS:
            message += ", which is none of the classes"
        yield CheckOutcome(passed, message, seen.answered_at, label=Classification(expected=expected, got=got))

    def unanswered(self, wanted: ExpectedClass, classes: Classes) -> Iterator[CheckOutcome]:
        yield CheckOutcome(False, "", label=Classification(expected=_spelling(wanted, classes), got=NO_CLASS))


def add_classes(classes: dict[str, str], checks: Iterable[tuple[Check[Any], int | None, Any]]) -> None:
    """Adds the classes that a task expects. Of two spellings of one class, the order of the tasks decides nothing."""
    for check, _, wanted in checks:
        if isinstance(check, ClassLabel):
            classes[bare_name(wanted.name)] = max(wanted.name, _spelling(wanted, classes))


def _spelling(wanted: ExpectedClass, classes: Classes) -> str:
    return classes.get(bare_name(wanted.name), wanted.name)


def _read(answer: str, field: str | None) -> tuple[str, str]:
    """The text that should name a class, which is empty if there is none, and how a failure describes it."""
    if field is None:
        return answer, f"answer is {show(answer.strip())}"
    try:
        value = at_path(parse_answer(answer), field)
    except (ValueError, RecursionError) as error:
        return "", f"answer is not JSON: {error}"
    if value is ABSENT or value is None:
        return "", f"answer has no {field}"
    return value if isinstance(value, str) else to_text(value), f"{field} is {show(value)}"
