"""Each request of a conversation repeats the earlier ones. Stored whole, ten times the steps take 100 times the room.

So a long prompt is stored as its new messages, and `prompt_repeats` says where the others are.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from agenteval.jsondata import encode

Step = dict[str, Any]
WHOLE, SHORTENED = 1, 2  # a record's `format`
LONGEST_WHOLE_PROMPT = 10  # messages
_LOST = {"role": "unknown", "content": "(The line of the trace that holds this message could not be read.)"}


class Shortener:
    """Takes a trace's records in order."""

    def __init__(self) -> None:
        self._prompts: dict[int, list[Any]] = {}  # by step
        self._places: dict[bytes, tuple[int, int]] = {}  # the step and position where a message was last seen
        self._unlisted: list[int] = []  # the steps that are not yet in `_places`; most traces never need them

    def shorten(self, step: Step) -> Step:
        """The record to store. `step` itself comes to share its repeated messages, so that memory holds them once."""
        if not isinstance(prompt := step.get("prompt"), list):
            return step
        number = step["step_index"]
        if len(prompt) <= LONGEST_WHOLE_PROMPT:
            self._prompts[number] = prompt
            self._unlisted.append(number)
            return step
        for earlier in self._unlisted:
            self._places |= {encode(message): (earlier, at) for at, message in enumerate(self._prompts[earlier])}
        self._unlisted.clear()
        step["prompt"] = prompt = list(prompt)
        new, repeats = self._split(prompt, number)
        self._prompts[number] = prompt
        return step | {"format": SHORTENED, "prompt": new, "prompt_repeats": repeats} if repeats else step

    def _split(self, prompt: list[Any], number: int) -> tuple[list[Any], list[list[int]]]:
        new, repeats, places, at = [], [], {}, 0
        while at < len(prompt):
            places[key := encode(prompt[at])] = number, at
            source, start = self._places.get(key, (number, 0))
            known = self._prompts.get(source, [])[start:]
            differing = (n for n, (old, now) in enumerate(zip(known, prompt[at:], strict=False)) if old != now)
            if count := next(differing, min(len(known), len(prompt) - at)):
                prompt[at : at + count] = known[:count]
                repeats.append([at, source, start, count])
            else:
                new.append(prompt[at])
            at += count or 1
        self._places |= places
        return new, repeats


def shortened(steps: Iterable[Step]) -> list[Step]:
    return list(map(Shortener().shorten, steps))


def restored(steps: list[Step]) -> list[Step]:
    """Puts the repeated messages back, in place."""
    prompts: dict[int, list[Any]] = {}
    for step in steps:
        with suppress(LookupError, TypeError, ValueError):  # a damaged record keeps what it has
            if "prompt_repeats" in step:
                prompt = list(step["prompt"])
                for at, source, start, count in step["prompt_repeats"]:
                    prompt[at:at] = prompts[source][start : start + count] if source in prompts else [_LOST] * count
                step |= {"format": WHOLE, "prompt": prompt}
                del step["prompt_repeats"]
            if "prompt" in step:
                prompts[step["step_index"]] = step["prompt"]
    return steps
