"""Which values may go into a pinned check. Being steady is not enough: trials on one day agree on today's date.

These values are left out, however steady:

- What looks like a date, a time, a generated id, an absolute path or a local address, unless the task spells it out.
- Keys, passwords, e-mail addresses, card numbers, and whatever redaction hides.
- Long text, such as a search query that a harmless edit would reword, and text that looks like a template.
"""

import re
from collections.abc import Sequence
from typing import Any

from agenteval.core.jsondata import as_text, leaves, to_text
from agenteval.core.trace.secrets import HIDDEN
from agenteval.suite.documents.schema import canonical
from agenteval.suite.library.task import Task
from agenteval.suite.redaction import Hide

_LONGEST_VALUE = 160  # characters of JSON
_LONGEST_TEXT = 60
"""Characters in a pinned text"""
_MOST_WORDS = 4
"""Words in a pinned text; more is the model's own wording"""
_MOST_WORDS_UNSPACED = 12  # the same limit in characters, for scripts that put no space between words
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_REDACTED = re.compile(rf"\[redacted\]|\[hash:|{re.escape(HIDDEN)}")
_SECRET_NAME = re.compile(r"(?i)pass(word|wd|phrase|code)|secret|credential|authorization|(api|_)key$|token$")
_TEMPLATE = re.compile(r"\{\{|\{%|\$\{")
_VOLATILE = re.compile(
    r"""(?<!\d)20[2-9]\d(?!\d) | \d{8} | \d:\d\d | \d/\d | \d[.-]\d\d?[.-]\d   # years, dates, times and timestamps
    | \b(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?\b
    | \b(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|(sept?|nov|dec)(ember)?|oct(ober)?)\b
    | (?=[a-f]{0,7}\d)(?=\d{0,7}[a-f])[0-9a-f]{7} | (?=[a-z]{0,15}\d)[a-z0-9]{16}  # commits, UUIDs and random ids
    | (^|[\s=:'"])~?/[\w.] | file:// | \btmp\w{6} | localhost | 127\.0\.0\.1      # paths and ports of one machine
    """,
    re.VERBOSE | re.IGNORECASE,
)
_VOLATILE_NAME = re.compile(r"(^|_)(date|days?|weekday|week|month|year|hour|time|timestamp|at|pid|port|host(name)?)$")


def is_redacted(value: Any) -> bool:
    return bool(_REDACTED.search(as_text(value)))


class ValueFilter:
    """Decides for one trial's redacted trace which names and values a check may hold."""

    def __init__(self, task: Task, hide: Hide) -> None:
        self._hide = hide
        given = [task.messages, canonical([task.input, task.user, task.state, task.tools, task.http])]
        self._given = "\n".join(f"{path} {as_text(value)}" for path, value in leaves(given))

    def allows_name(self, name: str) -> bool:
        """For a tool's name, which is never volatile."""
        is_text = bool(name) and name.isprintable() and not _TEMPLATE.search(name)
        return is_text and not is_redacted(name) and self._hide(name) == name

    def allows_key(self, key: str) -> bool:
        return self.allows_name(key) and (not _VOLATILE.search(key) or self._is_given(key))

    def allows(self, path: Sequence[str], value: Any) -> bool:
        """Whether a check may ask for this value under these keys."""
        if len(to_text(value)) > _LONGEST_VALUE or not all(map(self.allows_key, path)):
            return False
        if any(map(_SECRET_NAME.search, path)):
            return False
        if isinstance(value, dict):
            return all(self.allows([*path, key], child) for key, child in value.items())
        if isinstance(value, list):
            return all(self.allows(path, child) for child in value)
        if value is None or isinstance(value, bool) or value == "":
            return True
        text = as_text(value)
        if not self.allows_name(text) or text in ("NaN", "Infinity", "-Infinity") or _is_prose(text):
            return False
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", path[-1]).lower()
        return not (_VOLATILE.search(text) or _VOLATILE_NAME.search(name)) or self._is_given(text)

    def _is_given(self, text: str) -> bool:
        """A date or an id that the task itself spells out is the same on any day."""
        return bool(re.search(rf"(?<![\w-]){re.escape(text)}(?![\w-])", self._given))


def _is_prose(text: str) -> bool:
    too_many_words = len(text.split()) > _MOST_WORDS or len(_UNSPACED.findall(text)) > _MOST_WORDS_UNSPACED
    return too_many_words or len(text) > _LONGEST_TEXT
