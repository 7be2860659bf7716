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
    """Who wrote it."""
    content: Text
    """Its text."""


class UserSpec(Schema):
    """A simulated user, which a model plays."""

    goal: Text
    """What the user wants. Put every fact that they need here or in `persona`. The agent sees neither."""
    persona: str = ""
    """How the user writes and behaves."""
    max_turns: Positive = 12
    """The trial fails if the user is not done after this many answers."""


def _workspace_name(value: str) -> str:
    return value.removeprefix(TASKS_DIR).removeprefix("_support/").removeprefix("workspaces/").strip("/")


class Input(Schema):
    """What the agent is given."""

    message: Text | None = None
    """What the user says. A task needs this, `turns` or `user`. The top-level key `description` means the same."""
    files: Texts = []
    """Pictures, PDFs and text files that come with the first message."""
    history: list[EarlierMessage] = []
    """Earlier messages, to start in the middle of a conversation. A server sees them only if `agent.request` sends
    `history` or `messages`, and smolagents gets them as text before the message.
    """
    context: DataMap = {}
    """Data that the agent gets beside the message."""


class Turn(Schema):
    """One scripted message of the user's, with the checks on the agent's answer to it."""

    message: Text
    """What the user says."""
    files: Texts = []
    """Files that come with this message."""
    evaluation: Evaluation = NO_CHECKS
    """Checks on this turn alone."""


class CannedReply(Schema):
    """A tool's fixed result for calls whose arguments match."""

    args: Expectations = {}
    """Values or matchers that must be among the call's arguments."""
    result: Data = None
    """What the tool returns."""


class ToolSpec(Schema):
    """A tool with canned replies or a URL. With only a name, it refers to a tool in tasks/_support/.

    Write such a tool in a task's `tools`, or under `tools:` in a file of `tasks/_support/` whose name ends in
    `tools.yaml`:

    ```yaml
    tools:
      - name: track_parcel
        description: Where an order is.
        parameters: {type: object, properties: {order_id: {type: string}}, required: [order_id]}
        replies:
          - {args: {order_id: ORD-17}, result: {status: delayed}}
          - {result: {error: no such order}}
    ```
    """

    name: Text
    """The name that the model calls."""
    description: str = ""
    """What the model is told about it."""
    parameters: DataMap = {}
    """The JSON Schema of its arguments."""
    replies: list[CannedReply] = []
    """The first that fits the call is used. Replies with the same `args` are a sequence, whose last repeats."""
    url: Url | None = None
    """In place of `replies`: a service that gets the arguments as a JSON POST, with the trial's id in
    `X-Agenteval-Trial`. Its 400, 404, 409 and 422 go to the agent as refusals, and any other failure makes the trial an
    error.
    """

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
        """A canned reply to an external HTTP request that the agent makes.

        The first entry that fits a request answers it. Any other request to that host gets HTTP 404 and never leaves
        the machine, unless the host is under the config's `agent.record`. Use this for any request that writes.

        ```yaml
        http:
          - {url: 'https://api.weather.example/v1/places*', json: {id: 7, name: Oslo}}
          - {url: 'https://api.weather.example/v1/forecast/*', status: 503, text: Try again later.}
        ```
        """

        url: UrlPattern
        """`*` stands for any text. Without a `?`, any query fits."""
        method: _HttpMethod | None = None
        """Only requests with this method fit."""
        status: Annotated[int, Field(ge=200, le=599)] = 200
        """The reply's status."""
        json: Data = None
        """The reply's body, as JSON."""
        text: str | None = None
        """The reply's body, in place of `json`."""

        @model_validator(mode="after")
        def _one_body(self) -> Self:
            if self.json is not None and self.text is not None:
                raise ValueError("give `json` or `text`, and not both.")
            return self


class Fault(Schema):
    """The errors, noise and delay to inject into a tool's calls.

    Faults are seeded by task, trial, tool and the call's number, so both sides of a diff meet the same ones.

    ```yaml
    faults:
      issue_credit: {fail_first: 1, error_rate: 0.2}
    ```
    """

    error_rate: Share = 0
    """This share of calls get an error that invites a retry. The tool does not run."""
    fail_first: NonNegative = 0
    """The first n calls get that error."""
    noise: Share = 0
    """This share of results gain irrelevant fields."""
    delay: Amount = 0
    """Seconds before each call. At the config's `run.tool_timeout` or more, the call times out."""


class SolutionCall(Schema):
    """A tool call in a solution."""

    tool: Text
    """The tool's name."""
    args: DataMap = {}
    """Its arguments."""


class Solution(Schema):
    """The calls and the answer of a correct agent in one turn, with which `agenteval check` tests the task."""

    calls: list[SolutionCall] = []
    """The tool calls, in order."""
    answer: str = ""
    """The answer."""
    retrieved: Annotated[list[Name], BeforeValidator(as_list)] | None = None
    """The ids of the retrieved documents, best first."""


class Strata(Schema):
    """Labels by which reports slice the tasks."""

    steps: Literal["single", "multi", "long"] | None = None
    """One tool call; a look-up or two and an action; or a longer chain."""
    interference: Literal["clean", "some", "high"] | None = None
    """How many tools are offered that the job does not need."""
    environment: Literal["deterministic", "noisy", "failing"] | None = None
    """No faults; results with irrelevant fields; or calls that fail."""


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
    """The version of the file format."""
    id: Annotated[str, AfterValidator(_valid_id)]
    """Unique in the project, with no `@` or `,`. `task_id` means the same."""
    title: str = ""
    """A name for people."""
    tags: Texts = []
    """For filters, and for slices: the parts of a suite that a report scores apart."""
    difficulty: Text = "L2"
    """For filters and slices."""
    capability: Texts = []
    """What the task tests, for slices."""
    strata: Strata = Strata()
    """What kind of task it is, for slices."""
    known_failure: Text | None = None
    """Why the task is expected to fail or crash. Without it, a task that crashes on both sides makes a diff
    `incomplete`. It still runs and counts in means, and it still blocks if it passes on base and fails on head. In
    `run`, JUnit shows its failure as skipped.
    """
    critical: Annotated[bool, BeforeValidator(_yes_or_no)] = False
    """For a dataset's row: it blocks by itself if it breaks, however many other rows were fixed. `true`, `yes`, `y`,
    `x` and `1` mark it. A diff reads this from base, and also which sheet a task is from, so a branch cannot loosen its
    own check.
    """
    input: Input = Input()
    """What the agent is given."""
    turns: list[Turn] = []
    """A scripted conversation, in place of `input.message`."""
    user: UserSpec | None = None
    """A model plays the user, in place of `turns`."""
    workspace: Annotated[Text, AfterValidator(_workspace_name)] | None = None
    """The name of a folder in `tasks/_support/workspaces/`, for a coding agent to work in."""
    tools: Annotated[list[ToolEntry], BeforeValidator(as_list)] = []
    """The tools that the agent is offered. A name may hold `*`: `crm_*` offers all that match."""
    state: Annotated[Any, BeforeValidator(_state, json_schema_input_type=dict[str, Any] | str)] = {}
    """What the tools start from in each trial: a mapping, or the name of a YAML or JSON file in `tasks/_support/`."""
    faults: dict[str, Fault] = {}
    """Failures to inject, by the tool's name."""
    http: Annotated[list[HttpReply], BeforeValidator(as_list)] = []
    """Replies to the agent's own HTTP requests."""
    expected: Expectations = {}
    """Values that the final state must have."""
    evaluation: Evaluation = NO_CHECKS
    """The other checks. One that is there but empty is refused: for a task with no check, leave the key out."""
    solution: Annotated[list[Solution], BeforeValidator(as_list, json_schema_input_type=list[Solution] | Solution)] = []
    """What a correct agent would do, with one entry for each turn. `agenteval check` tests that it passes, and calls no
    model to play a `user`.
    """
    redact: list[RedactionRule] = []
    """Further redaction rules for this task."""
    trials: Positive = 1
    """The least number of trials that this task gets."""
    lock: Text | None = None
    """Within one command, trials of tasks with the same name here never overlap."""
    as_written: Texts = []
    """What looks like a mistake, and is meant: a placeholder in a check, a tool that the agent lacks, a pattern that
    fits no file, or an input that the agent does not use (`input.message`, `input.context`, `input.history` or
    `input.files`).
    """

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
