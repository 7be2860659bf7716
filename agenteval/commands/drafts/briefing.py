"""What the writer is shown: the prompt, the tools and a few of the suite's tasks. It is redacted, and kept short."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from agenteval.commands.drafts.proposals import allowed_part
from agenteval.commands.prompt_trials import PromptTrials
from agenteval.core.jsondata import Json, map_texts, to_text
from agenteval.core.trace.records import Trace
from agenteval.core.wording import shorten
from agenteval.runner.judging import turns_of
from agenteval.suite.documents.schema import canonical

_EXAMPLES = 3
_OTHER_LINES = 5
# In characters. Together they leave a model with a context of 8,000 tokens some room to answer.
_PROMPT_SIZE, _TOOLS_SIZE, _VALUE_SIZE, _TEXT_SIZE = 6000, 5000, 700, 400
_CALLS_SHOWN = 4  # of a turn


def briefing(trials: PromptTrials, number: int, open_lines: Iterable[int], attempt: int) -> Json:
    """The record for one request about a line. Each attempt keeps the nearest example, and shows new ones with it."""
    prompt = trials.prompt
    nearest, *others = sorted(prompt.sent_to[number], key=lambda task: -trials.relevance[task][number])
    start = attempt * (_EXAMPLES - 1) % max(1, len(others))
    examples = [nearest, *(others[start:] + others[:start])[: _EXAMPLES - 1]]

    def by_distance(numbers: Iterable[int]) -> list[int]:
        return sorted(numbers, key=lambda other: abs(other - number))

    rules = by_distance(at for at in range(len(prompt.lines)) if prompt.sent_to[at] and not prompt.is_in_tool(at))
    shown = len(_as_many_as_fit([prompt.redacted[at].text for at in rules], _PROMPT_SIZE))
    earlier = trials.earlier_text(number)
    return {
        "prompt": [prompt.redacted[at].text for at in sorted(rules[:shown])],
        "tools": _as_many_as_fit(_tools([trials.traces[task] for task in (*examples, *others)]), _TOOLS_SIZE),
        "examples": [_example(trials, task) for task in examples],
        "other_lines": [prompt.redacted[at].text for at in by_distance(open_lines)[:_OTHER_LINES]],
        "line": prompt.redacted[number].text,
        **({"earlier_wording": earlier} if earlier else {}),
    }


def what_happened(trace: Trace) -> list[Json]:
    """A redacted trace's conversation, with long values cut."""
    turns = []
    for turn in turns_of(trace)[:2]:
        calls = [{key: _brief(value) for key, value in call.items()} for call in turn["tool_calls"][:_CALLS_SHOWN]]
        user, answer = (shorten(turn[key], _TEXT_SIZE) for key in ("user", "answer"))
        turns.append({"user": user, **({"tool_calls": calls} if calls else {}), "answer": answer})
    return turns


def _example(trials: PromptTrials, task: str) -> Json:
    entry, trace = trials.entries[task], trials.traces[task]
    redaction = trials.runner.resources.redaction
    redactor = redaction.redactor(entry, trace)
    keys = allowed_part(canonical(entry.task) | {"tools": list(entry.tools)})
    if files := entry.input_files.get(1):
        keys["files_that_a_test_like_it_gets_too"] = [file.name for file in files]
    # The task is redacted here, by its fields and then by its texts. The trace already is.
    keys = map_texts(partial(redaction.text, redactor=redactor), redactor.data(keys))
    given = {key: _brief(value) for key, value in keys.pop("input", {}).items()}
    shown = {key: _brief(value) for key, value in keys.items()}
    return shown | {"id": task, "input": given, "what_happened": what_happened(trace)}


def _tools(traces: Sequence[Trace]) -> list[Json]:
    """Each tool that a model was offered, with the names of its arguments."""
    tools: dict[str, Json] = {}
    for call in (call for trace in traces for call in trace.model_calls):
        for offered in call.parameters.get("tools") or ():
            name, _, description = str(offered).partition(": ")
            schema = (call.tool_schemas or {}).get(name)
            properties = schema.get("properties") if isinstance(schema, dict) else None
            arguments = list(properties) if isinstance(properties, dict) else []
            tools.setdefault(name, {"name": name, "description": shorten(description, 200), "arguments": arguments})
    return list(tools.values())


def _brief(value: Any) -> Any:
    text = to_text(value)
    return value if len(text) <= _VALUE_SIZE else shorten(value if isinstance(value, str) else text, _VALUE_SIZE)


def _as_many_as_fit(items: Sequence[Any], characters: int) -> list[Any]:
    for count, item in enumerate(items):
        characters -= len(to_text(item))
        if characters < 0:
            return list(items[:count])
    return list(items)
