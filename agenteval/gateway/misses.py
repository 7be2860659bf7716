"""Explains why a repeated request missed the cache, and suggests the `cache.ignore` pattern that would fix it."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

from agenteval.core.jsondata import leaves, map_texts
from agenteval.core.trace.folders import without_trial_folders
from agenteval.core.trace.steps import ExternalRequestStep, ModelCallStep, Step
from agenteval.gateway.requests import Masks, ModelRequest
from agenteval.suite.redaction import Hide

_DATE = r"\d{4}-\d\d-\d\d"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d)?"
# What timestamps and generated ids look like.
_SHAPES = (
    rf"{_DATE}[T ]\d\d:\d\d[\d:.]*{_ZONE}",
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    _DATE,
    r"\d\d?:\d\d:\d\d(?:\.\d+)?",
    r"\d{10,}(?:\.\d+)?\b",
    r"[0-9a-f]{8,}",
)
_GENERATED = re.compile("(?<![0-9A-Za-z])(?:" + "|".join(f"({shape})" for shape in _SHAPES) + ")")
_LEAD = re.compile(r"[A-Za-z][A-Za-z_ ]{0,15}[ :=#\"_-]{0,4}\Z")
_CONTEXT = 30
Cacheable = ModelCallStep | ExternalRequestStep


@dataclass(frozen=True)
class RequestDifference:
    """A field that differs between two runs of the same request."""

    path: str
    before: Any
    after: Any

    @cached_property
    def generated(self) -> list[tuple[re.Match[str], re.Match[str]]]:
        """The timestamps and ids that differ, if nothing else does."""
        texts = (self.before, self.after)
        if not all(isinstance(text, str) for text in texts):
            return []
        if _GENERATED.sub("\0", self.before) != _GENERATED.sub("\0", self.after):
            return []
        pairs = zip(*map(_GENERATED.finditer, texts), strict=False)
        return [(old, new) for old, new in pairs if old[0] != new[0]]

    def shown(self, hide: Hide) -> str:
        """The field's path and the text around the first difference, redacted."""
        # It is redacted before it is shortened, or half a private value would no longer match its rule.
        old, new = (hide(v if isinstance(v, str) else json.dumps(v)) for v in (self.before, self.after))
        if old == new:
            return f"{hide(self.path)}, in redacted text"
        middle = next(index for index, (a, b) in enumerate(zip_longest(old, new)) if a != b)
        start, end = max(0, middle - _CONTEXT), middle + _CONTEXT
        return f'{hide(self.path)}: "{_excerpt(old, start, end)}" → "{_excerpt(new, start, end)}"'

    def patterns(self, hide: Hide) -> Iterator[str]:
        """Patterns for `cache.ignore`. Each is anchored to the words before it, so that it masks little else."""
        for old, new in self.generated:
            shape = _SHAPES[max(old.lastindex or 1, new.lastindex or 1) - 1]  # a hex id may be all digits
            lead = _LEAD.search(_GENERATED.sub("\0", self.after[: new.start()]))
            yield f"(?<={lead[0]}){shape}" if lead and lead[0] in hide(self.after) else shape


def _excerpt(text: str, start: int, end: int) -> str:
    before, after = "…" if start else "", "…" if len(text) > end else ""
    return before + " ".join(text[start:end].split()) + after


@dataclass(frozen=True)
class Miss:
    """The first call of a repeated trial that was not in the cache."""

    call: str  # its name in messages
    differences: list[RequestDifference]  # from the first run's most similar call; empty if no trace shows them
    fields: Sequence[str] = ()  # the headers and nested fields that differ, whose values are not kept

    def fix(self, hide: Hide) -> str:
        """A sentence that tells the user how to fix it."""
        if not self.differences or not isinstance(self.differences[0].after, str):
            return "Make it the same on every run."
        patterns = list(dict.fromkeys(pattern for each in self.differences for pattern in each.patterns(hide)))
        listed = ", ".join(f"'{pattern}'" for pattern in patterns[:4]) or "'A PATTERN THAT MATCHES IT'"
        setting = f"`cache: {{ignore: [{listed}]}}`"
        return f"Make it the same on every run or, if it cannot change the answer, put {setting} in base's config."


def first_miss(first: Sequence[Step], again: Sequence[Step], masks: Masks) -> Miss | None:
    """Compares the traces of two runs of one trial, of which the second could use only the cache."""
    numbers: Counter[str] = Counter()
    for call in _cacheable(again):
        numbers[call.type] += 1
        number = numbers[call.type]
        earlier = [one for one in _cacheable(first) if one.type == call.type]
        if earlier and not call.cached:
            # Concurrent calls arrive in any order, so the most similar one is compared.
            candidates = [*earlier[number - 1 : number], *earlier]
            name = f"a call to {call.host}" if isinstance(call, ExternalRequestStep) else f"model call {number}"
            return Miss(name, min((_unmasked_differences(one, call, masks) for one in candidates), key=len))
    return None


def differing_fields(first: Sequence[ModelRequest], again: Sequence[ModelRequest]) -> list[str]:
    """The headers and nested fields in which the second run's first new request differs from the most similar one."""
    known = {request.sent for request in first}
    new = next((request.side_fields for request in again if request.sent not in known), None)
    if new is None:
        return []
    candidates = []
    for request in first:
        old = request.side_fields
        candidates.append([name for name in {**old, **new} if old.get(name) != new.get(name)])
    return min(candidates, key=len, default=[])


def _cacheable(steps: Sequence[Step]) -> list[Cacheable]:
    return [step for step in steps if isinstance(step, Cacheable) and step.cached is not None]


def _request_of(call: Cacheable) -> dict[str, Any]:
    if isinstance(call, ExternalRequestStep):
        return {"method": call.method, "url": call.url, "body": call.body}
    return {"model": call.model, "prompt": call.prompt, **call.parameters, "tool_schemas": call.tool_schemas}


def _unmasked_differences(before: Cacheable, after: Cacheable, masks: Masks) -> list[RequestDifference]:
    old, new = (dict(leaves(map_texts(without_trial_folders, _request_of(call)))) for call in (before, after))
    paths = (path for path in old | new if masks.canonical(old.get(path)) != masks.canonical(new.get(path)))
    return [RequestDifference(path, old.get(path), new.get(path)) for path in paths]
