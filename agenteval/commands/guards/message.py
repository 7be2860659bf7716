"""Did the task's message reach a model? An agent that ignores it gives the same answer to every task."""

import html
import re
from typing import Literal
from urllib.parse import unquote

from agenteval.core.jsondata import decode_or_keep, leaves
from agenteval.core.trace.records import Trace
from agenteval.core.trace.steps import HttpCallStep, MessageStep, ModelCallStep

_UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff"  # Thai, Japanese and Chinese, where each character counts as a word
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])")
_PATH_OR_URL = re.compile(r"\w+://\S+|\S*\w\.[A-Za-z]\w{1,4}")
_PHRASE = 3  # fewer words in a row may be in a prompt by chance
_ENOUGH_WORDS = 12  # of a long message, which the agent may have cut


def message_was_sent(trace: Trace) -> Literal["yes", "no", "unknown"]:
    """Whether any of the user's messages is in any model request of the trace."""
    calls = trace.of_type(ModelCallStep)
    messages = [step.text for step in trace.of_type(MessageStep)]
    # An agent may take a JSON message apart, and put its values into a template.
    values = [str(value) for message in messages for _, value in leaves(decode_or_keep(message))]
    wanted = [words for words in map(_words, [*messages, *values]) if words]
    sent = _words(" ".join(str(value) for call in calls for _, value in leaves(call.prompt)))
    if any(_is_mostly_in(words, sent) for words in wanted):
        return "yes"
    unread = not calls or any(call.unread_format for call in calls)
    # A trace does not hold the text that was embedded, and an agent may send a file in place of its name.
    may_be_embedded = any("embed" in step.path.lower() for step in trace.of_type(HttpCallStep))
    names_a_file = any(_PATH_OR_URL.fullmatch(value.strip()) for value in values)
    has_files = any(step.files for step in trace.of_type(MessageStep))
    return "unknown" if unread or may_be_embedded or names_a_file or has_files or not wanted else "no"


def _words(text: str) -> list[str]:
    """The text's words, whatever its case and punctuation, and its escaping for JSON, Python, HTML or a URL."""
    plain = _ESCAPE.sub(lambda found: chr(int(found[1] or found[2] or "20", 16)), html.unescape(unquote(text)))
    return _WORD.findall(plain.casefold())


def _is_mostly_in(words: list[str], sent: list[str]) -> bool:
    """Whether phrases that were sent make up half of the message. The agent may have masked or dropped the rest."""
    size = min(_PHRASE, len(words))
    phrases = {tuple(sent[start : start + size]) for start in range(len(sent))}
    found: set[int] = set()
    for start in range(len(words) - size + 1):
        if tuple(words[start : start + size]) in phrases:
            found.update(range(start, start + size))
    letters = sum(len(words[index]) for index in found)
    return len(found) >= _ENOUGH_WORDS or 2 * letters >= sum(map(len, words))
