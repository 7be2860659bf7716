"""Checks a call's arguments against the tool's schema, so that a model's mistake is never taken for a tool's bug.

Each call is checked against the tool's schema, as JSON Schema 2020-12 without `format`. One that does not fit is
recorded as `invalid_arguments`, and the model gets a short reason. `2.0` counts as an integer.

A flaw in the schema is never held against the agent. If it is not valid, a `$ref` leads outside it or nowhere, or a
`pattern` takes over a second, only its top-level `required` is checked.
"""

from contextlib import suppress
from typing import Any

from agenteval.suite.checks.json_schema import schema_errors


def mistakes_in(args: dict[str, Any], schema: dict[str, Any]) -> list[str]:
    """The ways in which the arguments break the schema.

    A broken schema is not the agent's fault, so if it cannot be applied, only its `required` list is checked.
    """
    for part in (schema, {"required": schema.get("required")}):
        with suppress(Exception):  # also a pattern that does not compile
            return schema_errors(args, part, "the input")
    return []
