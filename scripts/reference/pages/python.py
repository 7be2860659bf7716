"""The page of the Python API, from what the package exports."""

import inspect
import typing
from collections.abc import Iterator

import agenteval
from agenteval.ui import api
from scripts.reference.docstrings import details, docstring, field_docstring
from scripts.reference.markdown import item

_INTRO = """\
# Python API

```python
import agenteval

result = agenteval.diff("main..HEAD", sets=["core"])
for task in result.tasks:
    print(task.id, task.status, task.delta)
assert result.verdict == "ok", result.reasons
```

The names on this page are the whole public API, and every submodule is private. To get a test for each task, use the
[pytest plugin](../guides/pytest.md)."""
_RESULTS = ("DiffResult", "RunResult")


def blocks() -> Iterator[str]:
    yield _INTRO
    exported = {name: getattr(agenteval, name) for name in agenteval.__all__}
    yield from ("## Functions", details(api))
    for name, function in exported.items():
        if inspect.isfunction(function):
            yield from _function(name, function)
    yield from ("## Classes", "[Agents](agents.md#python) shows how an agent uses those that it may return.")
    for name, cls in exported.items():
        if inspect.isclass(cls):
            yield from (f"### {name}", docstring(cls))
            yield "Its fields are those of [the JSON](formats.md)." if name in _RESULTS else _members(cls)


def _function(name: str, function: object) -> Iterator[str]:
    *named, flags = inspect.signature(function).parameters.values()
    signature = inspect.Signature([one.replace(annotation=one.empty) for one in (*named, flags)])
    [known] = typing.get_args(flags.annotation)
    yield from (f"### {name}", f"`agenteval.{name}{signature}`", docstring(function))
    yield f"The [flags](commands.md#{name}): {', '.join(f'`{flag}`' for flag in sorted(known.__optional_keys__))}."


def _members(cls: type) -> str:
    """The fields of a dataclass, or the methods that a subclass must have."""
    lines = [
        ": ".join(filter(None, [f"`{name}`", field_docstring(cls, name)])) for name in inspect.get_annotations(cls)
    ]
    for name in getattr(cls, "__abstractmethods__", ()):
        lines.append(f"`{name}({', '.join(inspect.signature(getattr(cls, name)).parameters)})`")
    return "\n".join(map(item, lines))
