"""The schema of .agenteval/config.yaml."""

import posixpath
import re
import shlex
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from agenteval.core.errors import AgentevalError, InputError, Problem
from agenteval.core.prices import Rates, Tokens, listed_rates
from agenteval.core.url_patterns import HostPattern, is_among
from agenteval.suite.checks.labels import FEATURES
from agenteval.suite.checks.registry import CHECKS
from agenteval.suite.documents.parse import Document, parse
from agenteval.suite.documents.schema import (
    Amount,
    FormatVersion,
    NonNegative,
    Pattern,
    Patterns,
    Positive,
    Schema,
    Seconds,
    Share,
    Text,
    Texts,
    as_list,
    validate,
)
from agenteval.suite.http_mapping import AgentUrl, Headers, ReplyPath, RequestBody, variables_in

CONFIG_PATH = ".agenteval/config.yaml"
_SERVED_URL = re.compile(r"http://(127\.0\.0\.1|localhost|\[::1\]):\$\{PORT\}([/?]|$)")
HTTP_KEYS = ("url", "serve", "headers", "request", "answer", "state")
# Words, joined by NUL, that end in a shell or an interpreter and its option for code, such as `env bash -lc`.
_RUNS_NEXT_WORD = re.compile(
    r"(^|[/\0])((ba|da|z|k|fi)?sh|python[\d.]*|node|perl|ruby)(\0-[^\0]*|\0pipefail)*\0(-[a-z]*[cep]|--eval)(\0-[^\0]*)*$"
)
_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _shaped(pattern: str, fix: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(fix)
        return value

    return AfterValidator(check)


def _inside_project(path: str) -> str:
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
        raise ValueError("give a path inside the project, relative to the folder that holds .agenteval/.")
    return str(PurePosixPath(path))


def _duration(value: Any) -> float:
    if str(value) == "0":
        return 0
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) *(s|m|h|d)(?:ays?|ours?|in(?:utes?)?|ec(?:onds?)?)?", str(value))):
        raise ValueError("give a number and a unit, such as 90s, 30m, 12h or 7d.")
    return float(match[1]) * _SECONDS_IN[match[2]]


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _message_is_no_code(command: list[str]) -> list[str]:
    for at in (at for at, word in enumerate(command) if word == "${MESSAGE}"):
        if not at or _RUNS_NEXT_WORD.search("\0".join(command[:at])):
            example = """[sh, -c, 'my-agent "$1"', sh, "${MESSAGE}"]"""
            raise ValueError(f"this would run the message as code. Give it as an argument, as in {example}.")
    return command


def _words_or_shell(value: Any) -> Any:
    needs_shell = isinstance(value, str) and re.search(r"[&|;<>`\n]|\$(?!PORT\b|\{PORT\})|^\w+=", value.strip())
    return ["sh", "-c", value] if needs_shell else _words(value)


Url = Annotated[str, _shaped(r"https?://[^\s/@]+(/\S*)?", "give an http:// or https:// address, with no password.")]
Variable = Annotated[str, _shaped(r"[A-Za-z_]\w{0,63}", "give the name of an environment variable, not its value.")]
ProjectPath = Annotated[Text, AfterValidator(_inside_project)]
CommandLine = Annotated[list[str], BeforeValidator(_words, json_schema_input_type=list[str] | str), Field(min_length=1)]
Serve = Annotated[
    list[str], BeforeValidator(_words_or_shell, json_schema_input_type=list[str] | str), Field(min_length=1)
]
EntryPoint = Annotated[
    str, _shaped(r"[\w./-]+(:[\w.]+|\.jsonc?)", "write it as module:name, such as myapp.agent:answer.")
]
NodeEntry = Annotated[
    str,
    _shaped(r"[^:]+:[\w$.]+", "write it as file:export, such as src/agent.ts:answer."),
    AfterValidator(_inside_project),
]
AgentCommand = Annotated[CommandLine, AfterValidator(_message_is_no_code)]


class Builtin(Schema):
    """An agent that agenteval runs itself, from a prompt file."""

    prompt: ProjectPath | None = None
    messages: ProjectPath | None = None
    promptfoo: ProjectPath | None = None  # a suite's config, whose first prompt is run
    max_steps: Positive = 20
    mcp: list[CommandLine] = []

    @model_validator(mode="after")
    def _one_prompt(self) -> Self:
        self.require_one_of("prompt", "messages", "promptfoo")
        return self


def _in_home(path: str) -> str:
    inside = posixpath.normpath(re.sub(r"^(~|\$HOME|\$\{HOME\})(/|$)", "", path))
    if inside.partition("/")[0] in ("", ".", ".."):
        raise ValueError(f"`{path}` is not a path inside the home folder. Write it from there, as in .myapp/token.")
    return inside


HomePath = Annotated[Text, AfterValidator(_in_home)]


def _in_workspace(path: str) -> str:
    """A closing slash is kept, since it says that a file goes into this folder."""
    if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts or path.startswith("~"):
        raise ValueError(f"`{path}` is outside the workspace. Give a path inside it, such as .agents/skills/.")
    inside = str(PurePosixPath(path))
    return f"{inside}/" if path.endswith("/") or inside == "." else inside


def _workspace_entry(entry: Any) -> str | dict[str, str]:
    paths = [*entry, *entry.values()] if isinstance(entry, dict) else [entry]
    if not all(isinstance(path, str) and path.strip() for path in paths):
        raise ValueError("give a path, or a path and its place in the workspace, as in {skills/: .agents/skills/}.")
    if isinstance(entry, dict):
        return {_inside_project(source): _in_workspace(destination) for source, destination in entry.items()}
    return _inside_project(entry)


WorkspaceEntry = Annotated[str | dict[str, str], BeforeValidator(_workspace_entry)]


class AgentConfig(Schema):
    """How to start the agent, and what it needs in order to run."""

    python: EntryPoint | None = None
    node: NodeEntry | None = None
    command: AgentCommand | None = None
    url: AgentUrl | None = None
    serve: Serve | None = None
    headers: Headers = {}
    request: RequestBody = None
    answer: ReplyPath | None = None
    state: ReplyPath | None = None
    builtin: Builtin | None = None
    interpreter: Text | None = None
    preload: bool = True
    reuse: bool = False
    ignore: Texts = []
    setup: Text | None = None
    setup_timeout: Seconds = 1800
    env_file: Text | None = None
    include: Annotated[list[ProjectPath], BeforeValidator(as_list)] = []
    workspace_files: Annotated[list[WorkspaceEntry], BeforeValidator(as_list)] = []
    home: Annotated[list[HomePath], BeforeValidator(as_list)] = []
    home_shared: Annotated[list[HomePath], BeforeValidator(as_list)] = []
    env: Texts = []
    errors: Texts = []
    record: Annotated[list[HostPattern], BeforeValidator(as_list)] = []
    direct: Annotated[list[HostPattern], BeforeValidator(as_list)] = []

    @model_validator(mode="after")
    def _recorded_or_direct(self) -> Self:
        if both := [host for host in self.record if is_among(host, self.direct)]:
            raise ValueError(f"{both[0]} is under both `record` and `direct`. Take it out of one.")
        return self

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.serve and not _SERVED_URL.match(self.url or ""):
            example = "http://127.0.0.1:${PORT}/chat"
            raise ValueError(f"`serve` needs a `url` such as {example}. Each server gets its own port.")
        self.require_one_of("python", "node", "command", "url", "builtin")
        if not self.url and (key := next((key for key in HTTP_KEYS if getattr(self, key)), None)):
            raise ValueError(f"`{key}` is for an agent behind a `url`. Remove it.")
        if self.url and not self.serve:
            if "${PORT}" in self.url:
                raise ValueError("${PORT} is for a server that agenteval starts. Add `serve`, or give the real port.")
            if not re.match(r"https?://(\[.+\]|[^:/?]+)(:\d{1,5})?([/?]|$)", self.url):
                raise ValueError("the port in `url` must be a number.")
        return self

    @property
    def workspace_destinations(self) -> list[tuple[str, str]]:
        """Each file or folder of `workspace_files`, with its place in the workspace."""
        mappings = (entry if isinstance(entry, dict) else {entry: entry} for entry in self.workspace_files)
        return [pair for mapping in mappings for pair in mapping.items()]

    @property
    def variables(self) -> list[str]:
        """The environment variables whose values can change what the agent does."""
        return [*self.env, *variables_in(self.headers)]


class Retry(Schema):
    """How a failed model call is retried."""

    max_attempts: Positive = 3
    backoff_base: Amount = 2


class Price(Schema):
    """Dollars per million tokens."""

    input: Amount
    output: Amount
    cached_input: Amount | None = None  # read from the provider's prompt cache
    cache_write: Amount | None = None

    def of(self, tokens: Tokens) -> float:
        read = self.input if self.cached_input is None else self.cached_input
        write = self.input if self.cache_write is None else self.cache_write
        plain = max(0, tokens.input - tokens.cached - tokens.cache_write)
        return (
            plain * self.input + tokens.cached * read + tokens.cache_write * write + tokens.output * self.output
        ) / 1e6


class Endpoint(Schema):
    """Where a model is served, what it costs, and how calls to it are limited."""

    base_url: Url | None = None
    model: Text | None = None
    api_key_env: Variable | None = None
    price: Price | None = None
    concurrency: Positive | None = None
    retry: Retry = Retry()

    def rates(self, host: str, model: object) -> Rates | None:
        return self.price.of if self.price else listed_rates(host, str(model))


class ModelSettings(Endpoint):
    """A model's endpoint, and the request settings that replace the agent's own."""

    temperature: Amount | None = None
    top_p: Share | None = None
    max_tokens: Positive | None = None
    system_prompt: Text | None = None


OVERRIDES = {"model", "base_url", "temperature", "top_p", "max_tokens", "system_prompt"}


class Model(ModelSettings):
    """One entry of `models`: a named model and settings to run the agent on."""

    model_config = ConfigDict(serialize_by_alias=True)

    name: Text = "default"
    by_model: Annotated[dict[Text, ModelSettings], Field(alias="for")] = {}  # by the model that the agent asks for

    def for_model(self, asked: object) -> "Model":
        """The settings for a request to this model. One under `for` inherits only the connection settings."""
        if not isinstance(asked, str) or (own := self.by_model.get(asked)) is None:
            return self
        shared = {"name", "concurrency", "retry"} | (set() if own.base_url else {"base_url", "api_key_env"})
        settings = {name: getattr(self, name) for name in shared}
        return Model(**settings | {name: getattr(own, name) for name in own.model_fields_set})

    @property
    def overrides(self) -> list[str]:
        """The names of the request settings that this entry replaces, for any model."""
        parts = (self, *self.by_model.values())
        return [name for name in ModelSettings.model_fields if name in OVERRIDES and _any_sets(parts, name)]

    def less(self, *names: str) -> dict[str, Any]:
        """The entry as plain data, without the named settings."""
        exclude: dict[str, Any] = {**dict.fromkeys(names, True), "by_model": {"__all__": set(names)}}
        return self.model_dump(exclude=exclude, exclude_defaults=True)


def _any_sets(parts: Iterable[ModelSettings], name: str) -> bool:
    return any(getattr(part, name) is not None for part in parts)


class OwnModel(Endpoint):
    """The judge, the simulated user or the writer."""

    model: Text
    prompt: Annotated[int, Field(ge=1, le=1)] = 1


class JudgeModel(OwnModel):
    """The judge."""

    examples: Text | None = None  # the path of a sheet of marked answers, which it is shown


class Scoring(Schema):
    """How checks combine into a score, and which models play the judge, the user and the writer."""

    combine: Literal["penalty", "weighted"] = "penalty"
    penalty: Share = 0.1
    result_weight: Share = 0.7
    judge_weight: Share = 0.7
    judge_pass: Share | None = None
    judge: JudgeModel | None = None
    user: OwnModel | None = None
    writer: OwnModel | None = None  # it proposes tasks for --draft; by default the judge's model does


class Run(Schema):
    """How many trials run, and their limits on time, calls and cost."""

    trials: Positive = 1
    concurrency: Positive = 10
    timeout: Seconds = 120
    tool_timeout: Seconds = 30
    retries: NonNegative = 1
    sets: Texts = []
    max_calls: NonNegative | None = None
    max_cost: Amount | None = None
    max_trial_calls: Positive | None = None


class MaxIncrease(Schema):
    """How far mean usage may rise before a diff blocks, as a fraction of base's."""

    tokens: Amount | None = None
    steps: Amount | None = None
    latency: Amount | None = None
    cost: Amount | None = None


class MetricLimits(Schema):
    """The least that one metric may be, and how far it may fall in a diff."""

    min: Share | None = None
    max_drop: Share | None = None  # by default gate.min_delta


class Gate(Schema):
    """The rules that decide whether a diff blocks."""

    method: Literal["evidence", "delta"] = "evidence"
    alpha: Annotated[float, Field(gt=0, le=0.5)] = 0.05
    min_delta: Share = 0.05
    margin: Annotated[float, Field(ge=0, lt=1)] | None = None  # what "no worse" allows; by default min_delta
    threshold: Share | None = None
    min_pass_rate: Share | None = None
    max_increase: MaxIncrease = MaxIncrease()
    metrics: dict[str, MetricLimits] = {}
    require_reach: bool = False

    @property
    def margin_or_default(self) -> float:
        return self.min_delta if self.margin is None else self.margin


class Hook(Schema):
    """What the git hook runs, and when it blocks."""

    quick: bool = False
    sets: Texts = []
    tags: Texts = []
    max_seconds: Seconds | None = None
    max_calls: NonNegative | None = None
    on_incomplete: Literal["warn", "block"] = "warn"


class CacheConfig(Schema):
    """Which text the cache ignores in requests, and how long it reuses replies."""

    ignore: Patterns = []
    max_age: Annotated[float, BeforeValidator(_duration, json_schema_input_type=str)] = 7 * 86400


class RedactionRule(Schema):
    """A field or a pattern to hide in traces and reports."""

    field: Text | None = None
    pattern: Pattern | None = None
    action: Literal["mask", "hash"] = "mask"

    @model_validator(mode="after")
    def _one_target(self) -> Self:
        self.require_one_of("field", "pattern")
        return self


if TYPE_CHECKING:
    CheckKind = str
    Feature = str
else:
    CheckKind = Literal[*(check.name for check in CHECKS)]
    Feature = Literal[*FEATURES]


class LabelRule(Schema):
    """A rule that gives a label to the failures that match it."""

    name: Text
    check: Annotated[list[CheckKind], BeforeValidator(as_list)] = []
    tool: Texts = []
    has: Annotated[list[Feature], BeforeValidator(as_list)] = []
    lacks: Annotated[list[Feature], BeforeValidator(as_list)] = []
    labels: Texts = []
    suggestion: str = ""


def _distinct_names(models: list[Model]) -> list[Model]:
    if len({model.name for model in models}) < len(models):
        raise ValueError("two entries have the same `name`. Give each its own.")
    return models


class Config(Schema):
    """The contents of .agenteval/config.yaml."""

    format: FormatVersion = 1
    agent: AgentConfig
    models: Annotated[list[Model], AfterValidator(_distinct_names)] = []
    run: Run = Run()
    scoring: Scoring = Scoring()
    gate: Gate = Gate()
    hook: Hook = Hook()
    cache: CacheConfig = CacheConfig()
    redact: list[RedactionRule] = []
    labels: list[LabelRule] = []

    def choose_model(self, name: str | None) -> Model:
        """The entry of that name; any other name is the provider's own, asked of the default entry.

        OLD=NEW is the default entry, with NEW for the one model that the agent asks for as OLD.
        """
        default = self.models[0] if self.models else Model()
        if name is None:
            return default
        if listed := self._entry_named(name):
            return listed
        if "=" not in name:
            return default.model_copy(update={"name": name, "model": name, "price": None})
        old, _, new = map(str.strip, name.partition("="))
        if not old or not new or "=" in new:
            raise AgentevalError(f"--model {name}: write OLD=NEW, with one model on each side.")
        entry = self._entry_named(new) or default.for_model(old).model_copy(update={"model": new, "price": None})
        settings = ModelSettings(**{key: getattr(entry, key) for key in entry.model_fields_set - {"name", "by_model"}})
        return default.model_copy(update={"name": name, "by_model": default.by_model | {old: settings}})

    def _entry_named(self, name: str) -> Model | None:
        listed = [model for model in self.models if model.name == name] or [m for m in self.models if m.model == name]
        return listed[0] if listed else None


def parse_config(data: bytes) -> Config:
    problems: list[Problem] = []
    documents = parse(CONFIG_PATH, data, problems)
    if len(documents) > 1:
        problems.append(documents[1].problem((), "a second YAML document. Remove the `---` above it."))
    if not documents and not problems:
        documents = [Document(CONFIG_PATH, {})]
    config = validate(Config, documents[0].value, documents[0], (), problems) if documents else None
    if config is None or problems:
        raise InputError(problems)
    return config
