"""The schema of a task, and the JSON Schemas that editors get for task files and the config."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from agenteval.core.url_patterns import UrlPattern
from agenteval.suite.checks.check import Criterion, Needs
from agenteval.suite.checks.matchers import Expectations
from agenteval.suite.checks.registry import Evaluation, Stated, checks_of
from agenteval.suite.config.file import Config, RedactionRule
from agenteval.suite.config.values import Url
from agenteval.suite.documents.schema import (
    Amount,
    Data,
    DataMap,
    FormatVersion,
    Name,
    NonNegative,
    Positive,
    Schema,
    Share,
    Text,
    Texts,
    as_data,
    as_list,
    keys_over_methods,
)
from agenteval.suite.library.sources import TASKS_DIR


def _valid_id(value: str) -> str:
    if not re.fullmatch(r"[^@,]{1,200}", value) or not value.isprintable() or value != value.strip():
        raise ValueError("use up to 200 printable characters, without `@`, `,` or outer spaces.")
    if value == "suite":
        raise ValueError("`suite` means the whole diff in an Agenteval-Accept trailer. Choose another id.")
    return value


def _state(value: Any) -> Any:
    if not isinstance(value, dict | str):
        raise ValueError("give a mapping, or the name of a file in tasks/_support/.")
    return str(value) if isinstance(value, str) else as_data(value)


NO_CHECKS = Evaluation()


class EarlierMessage(Schema):
    """A message of the conversation before the task starts."""

    role: Literal["user", "assistant"]
    content: Text


class UserSpec(Schema):
    """A simulated user, which a model plays."""

    goal: Text
    persona: str = ""
    max_turns: Positive = 12


def _workspace_name(value: str) -> str:
    return value.removeprefix(TASKS_DIR).removeprefix("_support/").removeprefix("workspaces/").strip("/")


class Input(Schema):
    """What the agent is given."""

    message: Text | None = None
    files: Texts = []  # they come with the first message
    history: list[EarlierMessage] = []
    context: DataMap = {}


class Turn(Schema):
    """One scripted message of the user's, with the checks on the agent's answer to it."""

    message: Text
    files: Texts = []
    evaluation: Evaluation = NO_CHECKS


class CannedReply(Schema):
    """A tool's fixed result for calls whose arguments match."""

    args: Expectations = {}
    result: Data = None


class ToolSpec(Schema):
    """A tool with canned replies or a URL. With only a name, it refers to a tool in tasks/_support/."""

    name: Text
    description: str = ""
    parameters: DataMap = {}
    replies: list[CannedReply] = []
    url: Url | None = None

    @property
    def is_reference(self) -> bool:
        return not self.replies and self.url is None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.description or self.parameters or not self.is_reference:
            self.require_one_of("replies", "url")
        return self


def _named(value: Any) -> Any:
    return {"name": str(value)} if isinstance(value, str) else value


ToolEntry = Annotated[ToolSpec, BeforeValidator(_named, json_schema_input_type=ToolSpec | str)]


def _upper(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


_HttpMethod = Annotated[Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(_upper)]

with keys_over_methods():

    class HttpReply(Schema):
        """A canned reply to an external HTTP request that the agent makes."""

        url: UrlPattern
        method: _HttpMethod | None = None
        status: Annotated[int, Field(ge=200, le=599)] = 200
        json: Data = None
        text: str | None = None

        @model_validator(mode="after")
        def _one_body(self) -> Self:
            if self.json is not None and self.text is not None:
                raise ValueError("give `json` or `text`, and not both.")
            return self


class Fault(Schema):
    """The errors, noise and delay to inject into a tool's calls."""

    error_rate: Share = 0
    fail_first: NonNegative = 0
    noise: Share = 0
    delay: Amount = 0


class SolutionCall(Schema):
    """A tool call in a solution."""

    tool: Text
    args: DataMap = {}


class Solution(Schema):
    """The calls and the answer of a correct agent in one turn, with which `agenteval check` tests the task."""

    calls: list[SolutionCall] = []
    answer: str = ""
    retrieved: Annotated[list[Name], BeforeValidator(as_list)] | None = None


class Strata(Schema):
    """Labels by which reports slice the tasks."""

    steps: Literal["single", "multi", "long"] | None = None
    interference: Literal["clean", "some", "high"] | None = None
    environment: Literal["deterministic", "noisy", "failing"] | None = None


def _yes_or_no(value: Any) -> bool:
    """Reads a mark as people make it in a spreadsheet's column."""
    text = "" if value is None else str(value).strip().lower()
    if text in ("true", "yes", "y", "x", "1"):
        return True
    if text in ("false", "no", "n", "0", ""):
        return False
    raise ValueError(f"`{value}` is neither yes nor no. Write true, yes, x or 1; or false, no, 0 or nothing.")


_NULLS = (None, "null", "~")


def mentions_checks(raw: dict[str, Any]) -> bool:
    """Whether a raw task has a key for checks, even an empty one."""
    turns = raw.get("turns")
    parts = [raw, *turns] if isinstance(turns, list) else [raw]
    return any(isinstance(part, dict) and ("evaluation" in part or "expected" in part) for part in parts)


class Task(Schema):
    """An input for the agent, and the checks that its work must pass, if any."""

    other_spellings: ClassVar = ("task_id", "description", "dataset")

    format: FormatVersion = 1
    id: Annotated[str, AfterValidator(_valid_id)]
    title: str = ""
    tags: Texts = []
    difficulty: Text = "L2"
    capability: Texts = []
    strata: Strata = Strata()
    known_failure: Text | None = None
    critical: Annotated[bool, BeforeValidator(_yes_or_no)] = False  # for a dataset's row: it may not be traded
    input: Input = Input()
    turns: list[Turn] = []
    user: UserSpec | None = None
    workspace: Annotated[Text, AfterValidator(_workspace_name)] | None = None
    tools: Annotated[list[ToolEntry], BeforeValidator(as_list)] = []
    state: Annotated[Any, BeforeValidator(_state, json_schema_input_type=dict[str, Any] | str)] = {}
    faults: dict[str, Fault] = {}
    http: Annotated[list[HttpReply], BeforeValidator(as_list)] = []
    expected: Expectations = {}
    evaluation: Evaluation = NO_CHECKS
    solution: Annotated[list[Solution], BeforeValidator(as_list, json_schema_input_type=list[Solution] | Solution)] = []
    redact: list[RedactionRule] = []
    trials: Positive = 1
    lock: Text | None = None
    as_written: Texts = []  # the placeholders, tools and patterns that look like mistakes, and are meant

    @model_validator(mode="before")
    @classmethod
    def _normalize_spellings(cls, raw: Any) -> Any:
        """Reads `task_id` as `id`, and `description` as `input.message`."""
        if not isinstance(raw, dict):
            return raw
        raw = dict(raw)
        if "task_id" in raw:
            if "id" in raw:
                raise ValueError("`id` and `task_id` are the same key. Keep one.")
            raw["id"] = raw.pop("task_id")
        if mentions_checks(raw) and raw.get("evaluation") in _NULLS:
            raw["evaluation"] = {}  # so that it counts as given, and a task whose checks are all empty is refused
        given = raw.get("input") or {}
        if "description" in raw and isinstance(given, dict):
            if "message" in given or "turns" in raw:
                raise ValueError("`description` is the agent's message, and there is another. Use `title` for a label.")
            raw["input"] = {**given, "message": raw.pop("description")}
        return raw

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        mistakes = []
        if self.user and self.turns:
            mistakes.append("a simulated `user` chooses its own messages. Leave out `turns`, or `user`.")
        elif not self.user and bool(self.input.message) == bool(self.turns):
            mistakes.append("give the agent either `input.message` (or `description`) or `turns`, or a `user`.")
        for turn, evaluation in self.evaluations():
            if turn and evaluation.prefer:
                mistakes.append("`prefer` compares whole conversations. Move it to the task's own `evaluation`.")
            if turn and (evaluation.run or evaluation.files != NO_CHECKS.files):
                mistakes.append("`files` and `run` belong in the task's own `evaluation`, and not in a turn's.")
        states_nothing = not self.expected and all(evaluation == NO_CHECKS for _, evaluation in self.evaluations())
        if states_nothing and "evaluation" in self.model_fields_set:
            mistakes.append(
                "this task has no check, since its `evaluation` or `expected` is empty. Add one, such as "
                "`evaluation.must_contain`. For a task that is meant to have none, leave both keys out."
            )
        if self.solution and not self.user and len(self.solution) != len(self.messages):
            mistakes.append("`solution` needs one entry for each turn.")
        if mistakes:
            raise ValueError(" Also, ".join(mistakes))
        return self

    @property
    def checks_a_workspace(self) -> bool:
        return bool(self.evaluation.run) or self.evaluation.files != NO_CHECKS.files

    @property
    def messages(self) -> list[str]:
        """The user's messages that are written in the task. A simulated user adds its own."""
        return [turn.message for turn in self.turns] or [self.input.message or ""]

    def evaluations(self) -> Iterator[tuple[int | None, Evaluation]]:
        """Each turn's checks under its number, from 1, and then the whole task's under None."""
        yield from enumerate((turn.evaluation for turn in self.turns), 1)
        yield None, self.evaluation

    @cached_property
    def checks(self) -> list[Stated]:
        return checks_of(self)

    @cached_property
    def checked(self) -> bool:
        """Whether it has a check of its own. If not, it has no score, and fails only by not finishing."""
        return any(check.needs is not Needs.OUTCOME for check, _, _ in self.checks)

    @cached_property
    def rubric(self) -> list[Criterion]:
        """All the criteria that the task's checks put to the judge."""
        return [criterion.in_turn(turn) for check, turn, wanted in self.checks for criterion in check.criteria(wanted)]


OWN_KEYS = ("id", "task_id", "description", "turns", "solution", "dataset")  # no defaults can give these
_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def task_file_schema(*, of_defaults: bool = False) -> dict[str, Any]:
    """The JSON Schema of a task file or of a `_defaults.yaml`, for editors."""
    task = Task.model_json_schema()
    definitions = task.pop("$defs")
    del task["required"]
    task["properties"] |= {"task_id": {"type": "string"}, "description": {"type": "string"}}
    if of_defaults:
        shared = {key: value for key, value in task["properties"].items() if key not in OWN_KEYS}
        return _DIALECT | task | {"properties": shared, "$defs": definitions}
    task["oneOf"] = [{"required": ["id"]}, {"required": ["task_id"]}]
    definitions["Task"] = task
    dataset = task | {"properties": task["properties"] | {"dataset": {"type": "string"}}, "required": ["dataset"]}
    del dataset["oneOf"]
    templates = {f"{name}Template": _or_template(part) for name, part in (definitions | {"Task": dataset}).items()}
    checks = {key: task["properties"][key] for key in ("expected", "evaluation")}
    row_checks = {  # an entry of a `.pinned.yaml` file
        "type": "object",
        "properties": {"checks_for": {"type": "string"}, **checks},
        "required": ["checks_for"],
        "additionalProperties": False,
    }
    one = {"anyOf": [{"$ref": "#/$defs/Task"}, {"$ref": "#/$defs/TaskTemplate"}, row_checks]}
    return _DIALECT | {"anyOf": [one, {"type": "array", "items": one}], "$defs": definitions | templates}


def _or_template(schema: Any) -> Any:
    """The schema with a `{{ … }}` allowed in place of any value, as in a task with a dataset."""
    if not isinstance(schema, dict):
        return schema

    def either(part: Any) -> Any:
        return {"anyOf": [_or_template(part), {"type": "string", "pattern": r"\{[{%]"}]}

    changed = {key: either(schema[key]) for key in ("items", "additionalProperties") if schema.get(key)}
    if "properties" in schema:
        changed["properties"] = {key: either(part) for key, part in schema["properties"].items()}
    if "anyOf" in schema:
        changed["anyOf"] = list(map(_or_template, schema["anyOf"]))
    if "$ref" in schema:
        changed["$ref"] = f"{schema['$ref']}Template"
    return schema | changed


def config_schema() -> dict[str, Any]:
    return _DIALECT | Config.model_json_schema()
