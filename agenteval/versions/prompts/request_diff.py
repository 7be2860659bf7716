"""What changed in what the model was sent, from the traces of two trials."""

import re
from difflib import unified_diff
from itertools import islice

from agenteval.core.jsondata import objects_in, to_text
from agenteval.core.trace.attachments import links_in
from agenteval.core.trace.files import MARKER, description
from agenteval.core.trace.folders import TRIAL_FOLDERS
from agenteval.core.trace.messages import is_system, text_of
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import ModelCallStep
from agenteval.core.wording import shorten

_TRIAL_FOLDER = re.compile("|".join(pattern.pattern for pattern in TRIAL_FOLDERS.values()))
_MOST_LINES, _LONGEST_LINE = 80, 2000


def request_changes(base: Trace, head: Trace) -> dict[str, str]:
    """A patch for each part of the requests that differs, by the part's name.

    Once the model's replies differ, later requests differ as a result, so they are left out.
    """
    patches: dict[str, str] = {}
    for number, (old_call, new_call) in enumerate(zip(base.model_calls, head.model_calls, strict=False)):
        before = _parts(base, old_call, with_messages=number == 0)
        after = _parts(head, new_call, with_messages=number == 0)
        for part in before:
            if part not in patches and before[part] != after[part]:
                patches[part] = unified_patch(before[part], after[part])
        if old_call.output != new_call.output:
            break
    return patches


def text_sent(trace: Trace) -> str:
    """The text of every message that the model was sent."""
    texts = (text_of(message.get("content")) for call in trace.model_calls for message in objects_in(call.prompt))
    return "\n".join(dict.fromkeys(texts))


def _files_sent(trace: Trace, call: ModelCallStep) -> list[str]:
    """A line for each file that the request holds or links to."""
    digests = MARKER.findall(to_text(call.prompt)) if trace.files else []
    return [*(description(trace.files[one]) for one in digests if one in trace.files), *links_in(call.prompt)]


def _parts(trace: Trace, call: ModelCallStep, *, with_messages: bool) -> dict[str, list[str]]:
    messages, settings = objects_in(call.prompt), dict(call.parameters or {})
    others = [one for one in messages if with_messages and not is_system(one)]
    texts = {
        "system prompt": [text_of(one.get("content")) for one in messages if is_system(one)],
        "first message": [text_of(one.get("content")) for one in others],
        "files": _files_sent(trace, call),
        "tools": settings.pop("tools", []),
        "model": [str(call.model)],
        "settings": [f"{name}: {to_text(value)}" for name, value in sorted(settings.items())],
    }
    return {part: _TRIAL_FOLDER.sub("…", "\n".join(map(str, own))).splitlines() for part, own in texts.items()}


def unified_patch(before: list[str], after: list[str]) -> str:
    """A unified diff of bounded size, without its header or line numbers."""
    diff = islice(unified_diff(before, after, n=1, lineterm=""), 3, None)
    lines = ["…" if line.startswith("@@") else line for line in diff]
    more = [f"… and {len(lines) - _MOST_LINES:,} more lines"] if len(lines) > _MOST_LINES else []
    return "\n".join([*(shorten(line, _LONGEST_LINE) for line in lines[:_MOST_LINES]), *more])


def changed_lines(patch: str, most: int) -> list[str]:
    """The lines that the patch adds or removes. Those after `most` are counted, where that saves a line."""
    lines = [line for line in patch.splitlines() if line.startswith(("+", "-"))]
    return lines if len(lines) <= most + 1 else [*lines[:most], f"… and {len(lines) - most:,} more"]
