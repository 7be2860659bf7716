"""A stored trace holds only once what each model call repeats from earlier ones, so it grows in step with the trial.

A prompt of more than 10 messages is stored without those that an earlier call had. Such a record has `format: 2`, and
its `prompt` holds only the new messages. Each entry of its `prompt_repeats` is `[at, step, start, count]`. Taking them
in order, insert at position `at` the `count` messages from position `start` of the whole prompt of the record whose
`step_index` is `step`. An agent that sends its whole conversation as one growing message gains nothing from this.

A call that offers the same tool schemas as an earlier one has `tool_schemas_from`, the `step_index` of that call, in
place of `tool_schemas`. Scorers and `agenteval show TASK --format json` get every prompt and schema whole.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from agenteval.core.jsondata import encode
from agenteval.core.trace.steps import SHORTENED, WHOLE, ModelCallStep, Record, Step, from_record, to_record

LONGEST_WHOLE_PROMPT = 10  # messages
_LOST = {"role": "unknown", "content": "(The line of the trace that holds this message could not be read.)"}


class Shortener:
    """Takes one trace's steps in order, and gives the record to store for each."""

    def __init__(self) -> None:
        self._prompts: dict[int, list[Any]] = {}  # by step index
        self._places: dict[bytes, tuple[int, int]] = {}  # the step and position where a message was last seen
        self._unlisted: list[int] = []  # the steps that are not yet in `_places`; most traces never need them
        self._first_offers: dict[bytes, ModelCallStep] = {}  # the first call that had each set of tool schemas

    def shorten(self, step: Step, record: Record) -> Record:
        """Gives `record`, which is the whole step, or a shorter copy of it.

        The step is changed to share what it repeats with earlier steps, so that memory also holds that only once.
        """
        if not isinstance(step, ModelCallStep):
            return record
        return self._shorten_schemas(step, self._shorten_prompt(step, record))

    def _shorten_schemas(self, step: ModelCallStep, record: Record) -> Record:
        if not step.tool_schemas:
            return record
        first = self._first_offers.setdefault(encode(step.tool_schemas), step)
        if first is step:
            return record
        step.tool_schemas = first.tool_schemas
        short = record | {"tool_schemas_from": first.step_index}
        del short["tool_schemas"]
        return short

    def _shorten_prompt(self, step: ModelCallStep, record: Record) -> Record:
        if not isinstance(step.prompt, list):
            return record
        index = step.step_index
        if len(step.prompt) <= LONGEST_WHOLE_PROMPT:
            self._prompts[index] = step.prompt
            self._unlisted.append(index)
            return record
        for earlier in self._unlisted:
            self._places |= {encode(message): (earlier, at) for at, message in enumerate(self._prompts[earlier])}
        self._unlisted.clear()
        step.prompt = list(step.prompt)
        new, repeats = self._split(step.prompt, index)
        self._prompts[index] = step.prompt
        if not repeats:
            return record
        return record | {"format": SHORTENED, "prompt": new, "prompt_repeats": repeats}

    def _split(self, prompt: list[Any], index: int) -> tuple[list[Any], list[list[int]]]:
        """The prompt's new messages, and the entries of `prompt_repeats` for the others."""
        new, repeats, places = [], [], {}
        at = 0
        while at < len(prompt):
            key = encode(prompt[at])
            places[key] = index, at
            source, start = self._places.get(key, (index, 0))
            known = self._prompts.get(source, [])[start:]
            count = _shared_start(known, prompt[at:])
            if count:
                prompt[at : at + count] = known[:count]
                repeats.append([at, source, start, count])
                at += count
            else:
                new.append(prompt[at])
                at += 1
        self._places |= places
        return new, repeats


def _shared_start(first: list[Any], second: list[Any]) -> int:
    """How many items at the start of both lists are equal."""
    for position, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return position
    return min(len(first), len(second))


def shortened(steps: Iterable[Step]) -> list[Record]:
    """The records to store for these steps."""
    shortener = Shortener()
    return [shortener.shorten(step, to_record(step)) for step in steps]


def restored(records: list[Record]) -> list[Step]:
    """The whole steps that stored records hold. The records are changed in place."""
    prompts: dict[int, list[Any]] = {}
    schemas: dict[int, dict[str, Any]] = {}
    for record in records:
        # A damaged record keeps what it has.
        if "prompt" in record:
            with suppress(LookupError, TypeError, ValueError):
                _restore_prompt(record, prompts)
        if "tool_schemas" in record or "tool_schemas_from" in record:
            with suppress(LookupError, TypeError):
                _restore_schemas(record, schemas)
    return [from_record(record) for record in records]


def _restore_prompt(record: Record, prompts: dict[int, list[Any]]) -> None:
    if "prompt_repeats" in record:
        prompt = list(record["prompt"])
        for at, source, start, count in record["prompt_repeats"]:
            prompt[at:at] = prompts[source][start : start + count] if source in prompts else [_LOST] * count
        record |= {"format": WHOLE, "prompt": prompt}
        del record["prompt_repeats"]
    prompts[record["step_index"]] = record["prompt"]


def _restore_schemas(record: Record, schemas: dict[int, dict[str, Any]]) -> None:
    if "tool_schemas_from" in record:
        record["tool_schemas"] = schemas[record["tool_schemas_from"]]
        del record["tool_schemas_from"]
    schemas[record["step_index"]] = record["tool_schemas"]
