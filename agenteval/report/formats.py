"""The output formats, and the extensions that choose them."""

from pathlib import Path

from pydantic import BaseModel

from agenteval.errors import AgentevalError
from agenteval.jsondata import encode
from agenteval.results import DiffResult, Plan, RunResult

_BY_EXTENSION = {".json": "json", ".txt": "table"}


def format_of(path: Path) -> str:
    if name := _BY_EXTENSION.get(path.suffix.lower()):
        return name
    raise AgentevalError(f"Cannot tell a format from `{path.name}`. End it in {', '.join(_BY_EXTENSION)}.")


def as_json(value: object) -> str:
    text = encode(value.model_dump() if isinstance(value, BaseModel) else value, indent=2).decode()
    return text.translate({code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)})  # a terminal obeys these too


def render(result: RunResult | DiffResult | Plan, name: str, every_task: bool = False) -> str:
    if name == "json":
        return as_json(result)
    from agenteval.report import diff_table, run_table

    if isinstance(result, Plan):
        return run_table.render_plan(result)
    return (
        diff_table.render(result, every_task)
        if isinstance(result, DiffResult)
        else run_table.render(result, every_task)
    )
