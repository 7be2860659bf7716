"""Replaces a text in a stream of server-sent events, also where it is split across several of them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from agenteval.core.jsondata import decode_object, encode
from agenteval.gateway.providers.streams import event_data, split_events

_POSITIONS = ("type", "index", "output_index", "content_index")  # these say which text a piece belongs to
_Piece = tuple[int, Any, Any]  # the number of its event, and the object or list that holds it, with its key there


def replace_across_events(content: bytes, old: str, new: str) -> bytes:
    """The stream keeps its events, each with a piece of the same length as before, as far as `new` allows."""
    events, rest = split_events(content)
    values = [decode_object(event_data(event)) for event in events]
    texts: dict[str, list[_Piece]] = defaultdict(list)
    for number, value in enumerate(values):
        for place, holder, key in _strings_in(value, ""):
            texts[place].append((number, holder, key))
    changed = {number for pieces in texts.values() for number in _replace_in(pieces, old, new)}
    for number in changed:
        fields = [line for line in events[number].splitlines() if line and not line.startswith(b"data:")]
        events[number] = b"\n".join([*fields, b"data: " + encode(values[number]), b"", b""])
    return b"".join([*events, rest.replace(old.encode(), new.encode())])


def _strings_in(value: Any, place: str) -> Iterator[tuple[str, Any, Any]]:
    children: list[tuple[Any, Any]] = []
    if isinstance(value, dict):
        # A tool call's first piece has a `type` that later ones lack, so only the event's own is used.
        names = _POSITIONS[1:] if place else _POSITIONS
        place += str([value.get(name) for name in names])
        children = list(value.items())
    elif isinstance(value, list):
        children = list(enumerate(value))
    for key, child in children:
        if isinstance(child, str):
            yield f"{place}.{key}", value, key
        else:
            yield from _strings_in(child, place if isinstance(value, list) else f"{place}.{key}")


def _replace_in(pieces: list[_Piece], old: str, new: str) -> Iterator[int]:
    """Edits the pieces of one text, and gives the numbers of the events that changed."""
    whole = "".join(holder[key] for _, holder, key in pieces)
    if old not in whole:
        return
    letters = list(whole)
    # One entry for each old letter. The last takes what is left of the new text.
    replacement = [*(new[at : at + 1] for at in range(len(old) - 1)), new[len(old) - 1 :]]
    for match in re.finditer(re.escape(old), whole):
        letters[match.start() : match.end()] = replacement
    start = 0
    for number, holder, key in pieces:
        end = start + len(holder[key])
        piece, start = "".join(letters[start:end]), end
        if piece != holder[key]:
            holder[key] = piece
            yield number
