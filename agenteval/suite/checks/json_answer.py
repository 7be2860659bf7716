"""The check on an answer that is JSON."""

import json
import re
from typing import Annotated, Any, NoReturn

from pydantic import BeforeValidator

from agenteval.suite.checks.answer import AnswerRequirement
from agenteval.suite.checks.check import CheckOutcome, Classes, Evidence, Reviewers
from agenteval.suite.checks.json_schema import flaw_in, schema_errors
from agenteval.suite.checks.matchers import Expectations, at_path, differences, listed
from agenteval.suite.documents.schema import Schema, as_data, keys_over_methods


def _schema_or_file(value: Any) -> Any:
    if isinstance(value, str):
        return str(value)
    if not isinstance(value, dict):
        raise ValueError("give a JSON Schema, or the name of a file in tasks/_support/.")
    schema = as_data(value)
    if flaw := flaw_in(schema):
        raise ValueError(f"this is not a valid JSON Schema: {flaw}.")
    return schema


SchemaOrFile = Annotated[Any, BeforeValidator(_schema_or_file, json_schema_input_type=dict[str, Any] | str)]

with keys_over_methods():

    class JsonShape(Schema):
        """What a task asks of a JSON answer: a schema that it fits, and the values of some fields."""

        schema: SchemaOrFile = None
        """A JSON Schema, or the name of a file in `tasks/_support/` that holds one. The draft is 2020-12 unless
        `$schema` names another. `format` is not checked, and a `$ref` must stay inside the schema.
        """
        fields: Expectations = {}
        """Values or matchers, by dotted path. Each counts as one check, and gives the metric `field[PATH]`."""


def _any_json(value: Any) -> Any:
    return {} if as_data(value) is True else value


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON number")


def parse_answer(answer: str) -> Any:
    """The answer's JSON value, which may be in a code fence. Raises ValueError."""
    text = answer.strip()
    if fenced := re.fullmatch(r"(?is)(`{3,}+|~{3,}+)[ \t]*+(?:json\w*+)?+(.*)\1", text):
        text = fenced[2]
    elif "```" in text and text[0] not in '{["':
        raise ValueError("it has text outside its fence")
    return json.loads(text, parse_constant=_refuse)


class JsonAnswer(AnswerRequirement[JsonShape]):
    """The answer is JSON and nothing else, with or without a Markdown fence. `json: true` asks no more than that.

    ```yaml
    json:
      schema: {type: object, required: [status]}
      fields: {status: shipped, lines.0.total: {$near: 45, $within: 0.01}}
    ```
    """

    key = "json"
    shape = Annotated[JsonShape, BeforeValidator(_any_json, json_schema_input_type=JsonShape | bool)] | None

    def files(self, wanted: JsonShape) -> list[str]:
        return [wanted.schema] if isinstance(wanted.schema, str) else []

    async def ask(self, wanted: JsonShape, seen: Evidence, reviewers: Reviewers) -> list[CheckOutcome]:
        """One result for the form and schema, and one for each field, so that prose never outscores a wrong value."""
        try:
            value = parse_answer(seen.answer)
        except (ValueError, RecursionError) as error:
            faults = [f"answer is not JSON: {error}", *(f"{path} cannot be read" for path in wanted.fields)]
        else:
            schema = reviewers.file(wanted.schema) if isinstance(wanted.schema, str) else wanted.schema
            faults = [listed(schema_errors(value, schema, "answer")) if schema else ""]
            faults += [listed(list(differences(at_path(value, at), one, at))) for at, one in wanted.fields.items()]
        outcomes = [CheckOutcome(not faults[0], faults[0], seen.answered_at)]
        for path, fault in zip(wanted.fields, faults[1:], strict=True):
            outcomes.append(CheckOutcome(not fault, fault, seen.answered_at, values={_metric(path): float(not fault)}))
        return outcomes

    def unanswered(self, wanted: JsonShape, classes: Classes) -> list[CheckOutcome]:
        return [CheckOutcome(False, "", values={_metric(path): 0.0 for path in wanted.fields})]


def _metric(path: str) -> str:
    return f"field[{path}]"
