"""The page of task keys, from the task's schema and the modules that read and serve a task."""

from collections.abc import Iterable, Iterator

from agenteval.commands.guards import bans, instructions
from agenteval.gateway import mcp
from agenteval.runner import task_files as passed_files
from agenteval.runner import tooling, workspaces
from agenteval.runner.tools import arguments
from agenteval.runner.tools.sources import PythonTool
from agenteval.runner.users import SimulatedUser
from agenteval.suite import templates
from agenteval.suite.checks.registry import Evaluation
from agenteval.suite.config.file import RedactionRule
from agenteval.suite.documents import parse, schema, sheets, workbook
from agenteval.suite.library import (
    datasets,
    defaults,
    inputs,
    loading,
    placeholders,
    selection,
    support,
    task_files,
    under_test,
    unread,
)
from agenteval.suite.library.task import OWN_KEYS, Fault, HttpReply, Task, ToolSpec, UserSpec
from agenteval.worker import workspace
from agenteval.worker.toolbox import Toolbox
from scripts.reference.docstrings import details
from scripts.reference.keys import keys
from scripts.reference.markdown import table

_INTRO = """\
# Tasks

A task is a message for the agent, and the [checks](checks.md) that its work must pass. A *trial* is one run of it.

```yaml
id: late_parcel
input: {message: Where is ORD-17?, context: {customer_id: C-9}}
tools: [track_parcel, issue_credit]
expected: {credit: 10.00}
evaluation: {must_contain: [Friday]}
```

`agenteval tasks` validates and lists them. `agenteval schema task` prints a JSON Schema for your editor."""

_ELSEWHERE = {
    Evaluation: "[checks](checks.md)",
    RedactionRule: "[rules](config.md#redact)",
    ToolSpec: "names of [Python tools](#python-tools), or [other tools](#canned-and-forwarded-tools)",
    Fault: "[faults](#faults)",
    HttpReply: "[replies](#http-replies)",
    UserSpec: "a [simulated user](#simulated-users)",
}

_SEEN_IN_A_RUN = """\
Other mistakes show only once the agent runs, such as a ban on a tool that it does not have. They make the
verdict `incomplete`, and each [finding](findings.md) says what to list under `as_written` if it is meant."""


def blocks() -> Iterator[str]:
    yield _INTRO
    yield from ("## Task files", details(loading), details(parse))
    yield from ("## Keys", keys(Task, elsewhere=_ELSEWHERE, facts={"state": "mapping or text"}))
    yield "A task with the key `dataset` is [a template](#datasets), and needs no `id`."
    yield from ("## Tasks with no check", details(inputs))
    yield f"In a sheet, the messages are in the first of these columns that it has: {_names(inputs.MESSAGE_COLUMNS)}."

    yield from ("## Python tools", details(PythonTool))
    yield from ("## Canned and forwarded tools", details(ToolSpec), keys(ToolSpec))
    yield from ("## Tool arguments", details(arguments))
    yield from ("## Calling the tools", details(Toolbox), details(mcp))
    yield from ("## Tools in a diff", details(under_test), details(tooling))
    yield from ("## Faults", details(Fault), keys(Fault))
    yield from ("## HTTP replies", details(HttpReply), keys(HttpReply))
    yield from ("## Simulated users", keys(UserSpec, "user."), details(SimulatedUser))
    yield from ("## Files", details(task_files), details(passed_files))
    yield from ("## Workspaces", details(workspaces), "## Edits to instructions and skills", details(instructions))

    yield from ("## Datasets", details(datasets), "## Templates", details(templates))
    yield from ("## How a sheet is read", details(sheets), details(workbook))
    yield from ("## Defaults", details(defaults), f"It cannot give {_names(OWN_KEYS)}.")
    yield from ("## Checks that cannot fail", details(placeholders), details(unread), _SEEN_IN_A_RUN, details(bans))
    yield from ("## Task versions", details(loading.task_hash))
    yield from (f"These keys are in no hash: {_names(loading.NOT_HASHED)}.", details(selection))
    yield from ("## How values are read", details(schema.as_data))
    yield from ("## Limits", _limits())


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _limits() -> str:
    def size(count: int) -> str:
        return f"{count // 10**6} MB"

    limits = {
        "A task file or sheet": size(parse.MAX_BYTES),
        "Nesting": f"{parse.MAX_DEPTH} levels",
        "What YAML aliases add to a file": f"{parse.MAX_ALIAS_SIZE:,} characters",
        "A sheet": f"{sheets.MAX_ROWS:,} rows",
        "A workbook, unpacked": size(workbook.MAX_UNPACKED),
        "Filling a template": f"{templates.MAX_STEPS:,} steps and {templates.MAX_WORK:,} characters",
        "An input file": size(task_files.LARGEST_FILE),
        "A task's input files": size(task_files.LARGEST_TOTAL),
        "A workspace's folder; build the rest in a `before` hook": size(support.LARGEST_WORKSPACE),
        "A workspace's patch, in the trace": f"the first {workspace.LONGEST_PATCH:,} characters",
        "The output of a `run` command, in the trace": f"the last {workspace.LONGEST_OUTPUT:,} characters",
    }
    return table(["What", "At most"], limits.items())
