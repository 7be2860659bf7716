"""What a task gives the agent and what it expects, as text for a person to read beside an answer."""

from typing import Any

from agenteval.core.jsondata import encode
from agenteval.suite.checks.check import Needs
from agenteval.suite.library.task import Task

_ABOUT_THE_ANSWER = ("label", "equals", "reference", "must_contain")
_OTHER_EXPECTATIONS = ("must_match", "json", "retrieved")


def input_of(task: Task) -> str:
    """The user's messages, one a line, or else the goal of a simulated user."""
    written = "\n".join(task.messages)
    return written or (task.user.goal if task.user else "")


def context_of(task: Task) -> str:
    """What a person who marks an answer must know besides the messages. Empty for a task that nobody would mark."""
    if not (task.input.context or task.input.history):
        return ""
    if not task.evaluation.prefer and all(check.needs not in (Needs.JUDGE, Needs.PERSON) for check, *_ in task.checks):
        return ""
    lines = [f"{name}: {as_flow_text(value)}" for name, value in task.input.context.items()]
    return "\n".join([*lines, *(as_flow_text(message.model_dump()) for message in task.input.history)])


def expected_of(task: Task) -> str:
    """The expected answer alone, where that is all that the task states. Otherwise a line for each check."""
    stated: list[tuple[str, Any]] = []
    for turn, evaluation in task.evaluations():
        checks = evaluation.model_dump(by_alias=True, exclude_defaults=True)
        wanted = {key: checks[key] for key in (*_ABOUT_THE_ANSWER, *_OTHER_EXPECTATIONS) if key in checks}
        if isinstance(wanted.get("label"), dict):
            wanted["label"] = wanted["label"]["is"]
        wanted |= {key: value for key, value in checks.get("trajectory", {}).items() if key == "calls"}
        stated += [(f"turn {turn}, {key}" if turn else key, value) for key, value in wanted.items()]
    if len(stated) == 1 and stated[0][0] in _ABOUT_THE_ANSWER and not task.expected:
        return as_flow_text(stated[0][1])
    return "\n".join(f"{name}: {as_flow_text(value)}" for name, value in [*stated, *task.expected.items()])


def as_flow_text(value: Any) -> str:
    """Like YAML's flow style, but with no escapes: a redaction rule would not match a value that had them."""
    if isinstance(value, list | tuple):
        return as_flow_text(value[0]) if len(value) == 1 else f"[{', '.join(map(as_flow_text, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {as_flow_text(child)}" for key, child in value.items()) + "}"
    return encode(value).decode() if value is None or isinstance(value, bool) else str(value)
