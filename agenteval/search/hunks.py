"""One file's edit: as hunks of line-level changes, any subset of which can be applied, and as a patch for git."""

import hashlib
import os
import zlib
from base64 import b85encode
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from io import BytesIO
from string import ascii_lowercase, ascii_uppercase

_MOST_PAIRS_TO_ALIGN = 2500
_MOST_PAIRS_TO_DIFF_FULLY = 4_000_000
_ALIKE = 0.6

_CONTEXT = 3
_BINARY_LENGTHS = (ascii_uppercase + ascii_lowercase).encode()  # a line's first letter says how many bytes it holds


@dataclass(frozen=True, slots=True)
class Change:
    """A line replaced, added or removed; or the whole of a file that is added, deleted or binary."""

    index: int  # how many lines of the old text come before it
    line: int  # its line in the new text, from 1; for a removal, the line that follows, or else the last
    removed: bytes
    added: bytes


Hunk = tuple[Change, ...]


class FileEdit:
    """None stands for a file that does not exist. Hunks are runs of changed lines, with no context."""

    def __init__(self, old: bytes | None, new: bytes | None) -> None:
        self.old, self.new = old, new
        self.whole = old is None or new is None or is_binary(old) or is_binary(new)
        self._old_lines = [] if self.whole else split_lines(old)
        self.hunks: list[Hunk] = []
        if not self.whole:
            self.hunks = list(_split(self._old_lines, split_lines(new)))
        elif old != new:
            self.hunks = [(Change(0, 1, old or b"", new or b""),)]

    def apply(self, chosen: Container[tuple[int, int]]) -> bytes | None:
        """The old text with the chosen (hunk, line) changes made."""
        if self.whole:
            return self.new if (0, 0) in chosen else self.old
        lines: list[bytes] = []
        copied = 0
        for number, hunk in enumerate(self.hunks):
            for line, change in enumerate(hunk):
                if (number, line) in chosen:
                    lines += [*self._old_lines[copied : change.index], change.added]
                    copied = change.index + bool(change.removed)
        lines = [line for line in (*lines, *self._old_lines[copied:]) if line]
        # A last line with no newline may not be last in a mixture, and must not run into the next.
        newline = b"\r\n" if any(line.endswith(b"\r\n") for line in lines) else b"\n"
        return b"".join([*(line if line.endswith(b"\n") else line + newline for line in lines[:-1]), *lines[-1:]])


def is_binary(content: bytes | None) -> bool:
    return content is not None and b"\0" in content[:8000]  # git's own test


def split_lines(content: bytes | None) -> list[bytes]:
    return BytesIO(content or b"").readlines()  # as for git, a lone CR ends no line


def differing_runs(old: Sequence[bytes], new: Sequence[bytes]) -> list[tuple[range, range]]:
    """Which old lines give way to which new lines."""
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    tail = next((n for n in range(shorter - head) if old[~n] != new[~n]), shorter - head)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    # Matching on common lines too gives smaller hunks, but takes quadratic time.
    matcher = SequenceMatcher(None, old, new, autojunk=len(old) * len(new) > _MOST_PAIRS_TO_DIFF_FULLY)
    return [
        (range(head + old_start, head + old_stop), range(head + new_start, head + new_stop))
        for tag, old_start, old_stop, new_start, new_stop in matcher.get_opcodes()
        if tag != "equal"
    ]


def _split(old: list[bytes], new: list[bytes]) -> Iterator[Hunk]:
    for gone, come in differing_runs(old, new):
        index, line = gone.start, come.start + 1
        changes = []
        for removed, added in _pair(old[gone.start : gone.stop], new[come.start : come.stop]):
            if removed != added:
                changes.append(Change(index, max(1, min(line, len(new))), removed, added))
            index, line = index + bool(removed), line + bool(added)
        if changes:
            yield tuple(changes)


def _pair(old: list[bytes], new: list[bytes]) -> list[tuple[bytes, bytes]]:
    """Each reworded line with the line it replaces, so that no mixture has both. Empty bytes stand for no line."""
    if 1 < len(old) * len(new) <= _MOST_PAIRS_TO_ALIGN and (anchor := _most_alike(old, new)):
        i, j = anchor
        return [*_pair(old[:i], new[:j]), (old[i], new[j]), *_pair(old[i + 1 :], new[j + 1 :])]
    length = max(len(old), len(new))
    return list(zip(old + [b""] * (length - len(old)), new + [b""] * (length - len(new)), strict=True))


def _most_alike(old: list[bytes], new: list[bytes]) -> tuple[int, int] | None:
    old_grams, new_grams = ([{line[n : n + 2] for n in range(len(line))} for line in side] for side in (old, new))
    likeness = {
        (i, j): 2 * len(a & b) / (len(a) + len(b)) for i, a in enumerate(old_grams) for j, b in enumerate(new_grams)
    }
    best = max(likeness, key=likeness.__getitem__)
    return best if likeness[best] >= _ALIKE else None


def render_patch(
    path: str,
    old: bytes | None,
    new: bytes | None,
    *,
    old_mode: str = "100644",
    new_mode: str = "100644",
    object_format: str = "sha1",
) -> bytes:
    """None stands for a file that does not exist. Patches of several files can be joined end to end.

    Git checks a binary patch against object ids, so `object_format` must be the repository's.
    """
    if old == new and (old is None or old_mode == new_mode):
        return b""
    old_name, new_name = _quote(f"a/{path}"), _quote(f"b/{path}")
    header = f"diff --git {old_name} {new_name}\n"
    if old is None:
        header += f"new file mode {new_mode}\n"
    elif new is None:
        header += f"deleted file mode {old_mode}\n"
    elif old_mode != new_mode:
        header += f"old mode {old_mode}\nnew mode {new_mode}\n"
    if (old or b"") == (new or b""):
        return header.encode()
    if is_binary(old) or is_binary(new):
        header += f"index {_object_id(old, object_format)}..{_object_id(new, object_format)}\nGIT binary patch\n"
        return header.encode() + _literal(new or b"") + _literal(old or b"")
    end = "\t\n" if " " in path else "\n"
    header += f"--- {old_name}{end}" if old is not None else "--- /dev/null\n"
    header += f"+++ {new_name}{end}" if new is not None else "+++ /dev/null\n"
    return header.encode() + b"".join(_text_hunks(split_lines(old), split_lines(new)))


def _text_hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    groups: list[list[tuple[range, range]]] = []
    for gone, come in differing_runs(old, new):
        if not groups or gone.start - groups[-1][-1][0].stop > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append((gone, come))
    for group in groups:
        (first_gone, first_come), (last_gone, last_come) = group[0], group[-1]
        before, after = min(_CONTEXT, first_gone.start), min(_CONTEXT, len(old) - last_gone.stop)
        old_span = _span(first_gone.start - before, last_gone.stop + after)
        new_span = _span(first_come.start - before, last_come.stop + after)
        yield f"@@ -{old_span} +{new_span} @@\n".encode()
        shown = first_gone.start - before
        for gone, come in group:
            yield from _marked(b" ", old[shown : gone.start])
            yield from _marked(b"-", old[gone.start : gone.stop])
            yield from _marked(b"+", new[come.start : come.stop])
            shown = gone.stop
        yield from _marked(b" ", old[shown : shown + after])


def _span(start: int, stop: int) -> str:
    return f"{start + (stop > start)},{stop - start}"


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _literal(content: bytes) -> bytes:
    packed, step = zlib.compress(content), len(_BINARY_LENGTHS)
    chunks = (packed[start : start + step] for start in range(0, len(packed), step))
    body = b"".join(b"%c%b\n" % (_BINARY_LENGTHS[len(chunk) - 1], b85encode(chunk, pad=True)) for chunk in chunks)
    return b"literal %d\n%b\n" % (len(content), body)


def _object_id(content: bytes | None, object_format: str) -> str:
    digest = hashlib.new(object_format, usedforsecurity=False)
    if content is None:
        return "00" * digest.digest_size
    digest.update(b"blob %d\0%b" % (len(content), content))
    return digest.hexdigest()


def _quote(name: str) -> str:
    """Git's quoting of unusual file names, with every unusual byte in octal."""
    escaped = "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in os.fsencode(name))
    return name if escaped == name else f'"{escaped}"'
