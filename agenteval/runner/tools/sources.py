"""Where a tool's results come from: a Python function in tasks/_support/, canned replies, or a service over HTTP."""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from agenteval.core.jsondata import decode_or_keep, encode
from agenteval.core.trace.records import reports_failure
from agenteval.gateway.attempt import Attempt
from agenteval.gateway.budget import Outage
from agenteval.gateway.network import Unreachable
from agenteval.runner.environments.machines import Machine
from agenteval.runner.tools.support import SUPPLIED_TO_TOOLS, SupportSession
from agenteval.suite.checks.check import CannotScore
from agenteval.suite.checks.matchers import fits
from agenteval.suite.library.support import SupportFunction, Tool
from agenteval.suite.library.task import ToolSpec
from agenteval.suite.library.under_test import schema_with_descriptions

ToolData = dict[str, Any]
T = TypeVar("T", bound=Tool)


@dataclass(frozen=True)
class TrialContext:
    """What a tool needs from the trial that calls it."""

    id: str
    support: SupportSession
    machine: Machine
    attempt: Attempt


@dataclass
class ToolSource(ABC, Generic[T]):
    """One tool, for one trial."""

    tool: T
    trial: TrialContext

    @abstractmethod
    async def describe(self) -> tuple[str, ToolData]:
        """Its description, and the JSON Schema of its arguments."""

    @abstractmethod
    async def call(self, args: ToolData, state: ToolData) -> tuple[Any, ToolData]:
        """The result and the new state. The arguments fit the schema. Raises TimeoutError and Outage."""


class PythonTool(ToolSource[SupportFunction]):
    """A tool that is a Python function in tasks/_support/.

    A tool is a top-level function in any `.py` file under `tasks/_support/`. It runs in the project's interpreter, one
    call of a trial at a time.

    - Its docstring is its description, and its hints give the schema: `str`, `int`, `float`, `bool`, `list`, `dict`,
      `Literal`, unions and `TypedDict`. `Annotated[float, "In dollars."]` describes a parameter.
    - `state` and `trial_id` are supplied if declared, and hidden from the model. Change `state` in place, with JSON
      values. Globals and files last for one trial.
    - Return `{"error": …}` to refuse a call. Raising is a bug in the tool, so the trial is an error. In a diff, a tool
      that crashes only on head's arguments counts against head.
    - A call that passes `run.tool_timeout` is ended, changes nothing, and is recorded as `timeout`.
    """

    async def describe(self) -> tuple[str, ToolData]:
        about = await self.trial.support.describe(self.tool)
        if words := self.tool.words:
            return words.description, schema_with_descriptions(about["parameters"], words.parameters)
        return about["description"], about["parameters"]

    async def call(self, args: ToolData, state: ToolData) -> tuple[Any, ToolData]:
        trial = self.trial
        _, schema = await self.describe()
        offered = dict(zip(SUPPLIED_TO_TOOLS, (state, trial.id), strict=True))
        args = _with_ints({name: value for name, value in args.items() if name not in offered}, [schema])
        reply = await trial.support.call("call", self.tool, trial.attempt, args=args, offered=offered)
        return reply["result"], reply["state"]


def _with_ints(value: Any, forms: list[ToolData]) -> Any:
    """Turns a float such as 2.0 into an int where the schema asks for an integer.

    JSON Schema accepts 2.0 as an integer, but Python code may not. `forms` are the schemas that the value may fit.
    """
    while any("anyOf" in form for form in forms):
        forms = [option for form in forms for option in form.get("anyOf", [form])]
    if isinstance(value, dict):
        fields = [form.get("properties", {}) for form in forms]
        return {key: _with_ints(item, [one[key] for one in fields if key in one]) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_ints(item, [form["items"] for form in forms if "items" in form]) for item in value]
    types = {form.get("type") for form in forms}
    if isinstance(value, float) and value.is_integer() and "integer" in types and "number" not in types:
        return int(value)
    return value


class _YamlTool(ToolSource[ToolSpec]):
    """A tool that is written in YAML. It leaves the state as it is."""

    async def describe(self) -> tuple[str, ToolData]:
        return self.tool.description, self.tool.parameters


@dataclass
class CannedTool(_YamlTool):
    """A tool that answers with the `replies` written in the task."""

    _served: Counter[str] = field(default_factory=Counter)

    async def call(self, args: ToolData, state: ToolData) -> tuple[Any, ToolData]:
        try:
            fitting = [reply for reply in self.tool.replies if fits(args, reply.args, extra_keys=True)]
        except CannotScore as error:
            raise Outage(f"in the replies of {self.tool.name}, {error}") from None
        if not fitting:
            return {"error": f"{self.tool.name} has no result for these arguments"}, state
        # Replies with the same `args` are a sequence, whose last one repeats.
        sequence = [reply for reply in fitting if reply.args == fitting[0].args]
        key = str(fitting[0].args)
        self._served[key] += 1
        return sequence[min(self._served[key], len(sequence)) - 1].result, state


class HttpTool(_YamlTool):
    """A tool that posts its arguments to a service's `url`."""

    async def call(self, args: ToolData, state: ToolData) -> tuple[Any, ToolData]:
        headers = {"Content-Type": "application/json", "X-Agenteval-Trial": self.trial.id}
        try:
            async with (
                asyncio.timeout(self.trial.support.pool.timeout),
                self.trial.machine.network.request("POST", str(self.tool.url), headers, encode(args)) as response,
            ):
                result = decode_or_keep((await response.read()).decode(response.charset, errors="replace"))
        except Unreachable as error:
            raise Outage(f"the service behind {self.tool.name} cannot be reached: {error}") from None
        if response.status < 300:
            return result, state
        if response.status in (400, 404, 409, 422):
            return result if reports_failure(result) else {"error": result or f"HTTP {response.status}"}, state
        raise Outage(f"the service behind {self.tool.name} answered HTTP {response.status}")


# Each source, with the tools that it serves.
SOURCES: dict[type[ToolSource[Any]], Callable[[Tool], bool]] = {
    PythonTool: lambda tool: isinstance(tool, SupportFunction),
    CannedTool: lambda tool: isinstance(tool, ToolSpec) and bool(tool.replies),
    HttpTool: lambda tool: isinstance(tool, ToolSpec) and tool.url is not None,
}


def source_of(tool: Tool, trial: TrialContext) -> ToolSource[Any]:
    return next(source for source, serves in SOURCES.items() if serves(tool))(tool, trial)
