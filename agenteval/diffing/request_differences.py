"""Where two model requests differ, and the `cache.ignore` patterns that would make them one."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

from agenteval.engine.subject import Hide
from agenteval.gateway.masks import Masks
from agenteval.jsondata import leaves
from agenteval.trace.records import Step

DATE = r"\d{4}-\d\d-\d\d"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d)?"
_SHAPES = (
    rf"{DATE}[T ]\d\d:\d\d[\d:.]*{_ZONE}",
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    DATE,
    r"\d\d?:\d\d:\d\d(?:\.\d+)?",
    r"\d{10,}(?:\.\d+)?\b",
    r"[0-9a-f]{8,}",
)
_GENERATED = re.compile("(?<![0-9A-Za-z])(?:" + "|".join(f"({shape})" for shape in _SHAPES) + ")")
_LEAD = re.compile(r"[A-Za-z][A-Za-z_ ]{0,15}[ :=#\"_-]{0,4}\Z")
_CONTEXT = 30


def request_of(call: Step) -> dict[str, Any]:
    return {"model": call["model"], "prompt": call["prompt"], **call.get("parameters", {})}


@dataclass(frozen=True)
class Difference:
    path: str
    before: Any
    after: Any

    @cached_property
    def generated(self) -> list[tuple[re.Match[str], re.Match[str]]]:
        """The timestamps and ids that differ, if nothing else does."""
        texts = (self.before, self.after)
        if not all(isinstance(text, str) for text in texts) or len({_GENERATED.sub("\0", text) for text in texts}) > 1:
            return []
        pairs = zip(*map(_GENERATED.finditer, texts), strict=False)
        return [(old, new) for old, new in pairs if old[0] != new[0]]

    def is_masked(self, masks: Masks) -> bool:
        return bool(masks.canonical(self.before) == masks.canonical(self.after))

    def shown(self, hide: Hide) -> str:
        # Hidden before it is cut, or half a private value would no longer match its rule.
        old, new = (hide(v if isinstance(v, str) else json.dumps(v)) for v in (self.before, self.after))
        if old == new:
            return f"{hide(self.path)}, in redacted text"
        middle = next(index for index, (a, b) in enumerate(zip_longest(old, new)) if a != b)
        start, end = max(0, middle - _CONTEXT), middle + _CONTEXT
        old, new = ("…" * bool(start) + " ".join(t[start:end].split()) + "…" * (len(t) > end) for t in (old, new))
        return f'{hide(self.path)}: "{old}" → "{new}"'

    def patterns(self, hide: Hide) -> Iterator[str]:
        """Each is tied to the words before it, so that it masks as little else as it can."""
        for old, new in self.generated:
            shape = _SHAPES[max(old.lastindex or 1, new.lastindex or 1) - 1]  # a hex id may be all digits
            lead = _LEAD.search(_GENERATED.sub("\0", self.after[: new.start()]))
            yield f"(?<={lead[0]}){shape}" if lead and lead[0] in hide(self.after) else shape


def differences(before: Any, after: Any) -> list[Difference]:
    old, new = dict(leaves(before)), dict(leaves(after))
    return [Difference(path, old.get(path), new.get(path)) for path in old | new if old.get(path) != new.get(path)]


def unmasked(masks: Masks, before: Step, after: Step) -> list[Difference]:
    found = differences(request_of(before), request_of(after))
    return [each for each in found if not each.is_masked(masks)]


def advice(found: Sequence[Difference], hide: Hide, config: str) -> str:
    patterns = list(dict.fromkeys(pattern for each in found for pattern in each.patterns(hide)))
    listed = ", ".join(f"'{pattern}'" for pattern in patterns[:4]) or "'A PATTERN THAT MATCHES IT'"
    if not isinstance(found[0].after, str):
        return "Make it the same on every run; cache.ignore masks only text."
    setting = f"`cache: {{ignore: [{listed}]}}`"
    return f"Make it the same on every run or, if it cannot change the answer, put {setting} in {config}."
