"""JSON Schemas, for editors."""

from typing import Any

from agenteval.config import Config
from agenteval.library.task import Task

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def task_file_schema() -> dict[str, Any]:
    task = Task.model_json_schema()
    definitions = task.pop("$defs")
    del task["required"]
    task["properties"] |= {"task_id": {"type": "string"}, "description": {"type": "string"}}
    task["oneOf"] = [{"required": ["id"]}, {"required": ["task_id"]}]
    one = {"$ref": "#/$defs/Task"}
    return _DIALECT | {"anyOf": [one, {"type": "array", "items": one}], "$defs": definitions | {"Task": task}}


def config_schema() -> dict[str, Any]:
    return _DIALECT | Config.model_json_schema()
