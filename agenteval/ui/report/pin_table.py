"""What `pin` did, for a terminal."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agenteval.core.jsondata import to_text
from agenteval.core.results.pin import PinnedTask, PinResult
from agenteval.core.wording import plural, shorten
from agenteval.ui.report import text
from agenteval.ui.report.options import RenderOptions
from agenteval.ui.report.text import safe

_MOST_TASKS, _LONGEST_CHECK = 30, 110
_NEXT_STEP = (
    "These checks say what the agent does now, not what is right. Read them, and delete any that should not hold.",
    "Then commit the tasks on their own, on the branch that you compare with:",
    "  git add tasks && git commit -m 'Pin tasks' -- tasks",
    "From then on, `agenteval diff` blocks a change that breaks them.",
)
_NO_TASK = "Every selected task has checks already. To pin questions from a file: agenteval pin --inputs questions.txt"


def render(result: PinResult, _: RenderOptions) -> str:
    if not result.tasks:
        return f"Nothing to pin. {_NO_TASK}"
    pinned = [task for task in result.tasks if task.status == "pinned"]
    heading = f"{text.version(result.version)} · {plural(len(result.tasks), 'task')}"
    spent = f"{plural(result.usage.trials, 'trial')} · {text.usage(result.usage)}"
    ending = text.verdict_lines(result, f": pinned {len(pinned):,} of {plural(len(result.tasks), 'task')}.")
    if result.verdict == "ok" and not pinned:
        ending[-1] = "Nothing was pinned, so no task gained a check."
    return text.paragraphs(
        [heading], list(_pinned(pinned)), list(_left_alone(result)), _NEXT_STEP if pinned else (), [spent, *ending]
    )


def _name(task: PinnedTask) -> str:
    return f'"{safe(task.input)}"' if task.id.startswith("input_") and task.input else safe(task.id)


def _pinned(tasks: list[PinnedTask]) -> Iterator[str]:
    for task in tasks[:_MOST_TASKS]:
        yield f"{_name(task)}  {text.dim(f'{safe(task.path)} · {task.trials} trials')}"
        yield from (f"  {safe(shorten(line, _LONGEST_CHECK))}" for line in _in_words(task.checks))
    if len(tasks) > _MOST_TASKS:
        yield f"and {len(tasks) - _MOST_TASKS:,} more, which `--format json` lists"


def _in_words(checks: dict[str, Any]) -> Iterator[str]:
    evaluation = checks.get("evaluation", {})
    trajectory = evaluation.get("trajectory", {})
    if "required_tools" in trajectory:
        yield f"calls {', '.join(trajectory['required_tools'])}"
    for call in trajectory.get("calls", ()):
        yield f"calls {call['tool']} with {to_text(call['args'])}"
    for tool, count in trajectory.get("max_calls", {}).items():
        yield f"calls {tool} at most {plural(count, 'time')}"
    if "forbidden_tools" in trajectory:
        yield f"never calls {', '.join(trajectory['forbidden_tools'])}"
    if "max_steps" in trajectory:
        yield "calls no tool"
    if "json" in evaluation:
        schema = evaluation["json"]["schema"]
        keys = f" with {', '.join(schema['required'])}" if "required" in schema else ""
        yield f"answers with a JSON {schema['type']}{keys}"
    if "expected" in checks:
        yield f"ends with the state {to_text(checks['expected'])}"


def _left_alone(result: PinResult) -> Iterator[str]:
    by_reason = defaultdict(list)
    for task in result.tasks:
        if task.status != "pinned":
            by_reason[task.status, task.reason].append(_name(task))
    for (status, reason), names in by_reason.items():
        yield f"Not pinned: {text.some(names, 5, str)}"
        yield f"  {safe(reason)}"
        if status == "nothing_steady":
            yield "  `pin` does not read an answer's wording. For that, write a check such as `must_contain`."
