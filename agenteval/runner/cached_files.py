"""Keeps each file that cached traces hold in one entry of its own, however many trials and requests sent it."""

import base64
import hashlib
from typing import Any

from agenteval.core.cache import Cache
from agenteval.core.jsondata import encode, map_texts
from agenteval.core.trace.attachments import Attachment, may_hold_attachments, with_attachments_replaced
from agenteval.core.trace.files import MARKER, is_text, marker_for
from agenteval.core.trace.steps import Record

_KIND = "file"


class CachedFiles:
    """Takes the files out of a trace's records, and puts them back as they were sent.

    Each command that caches a trial writes its files anew, so a file grows old with the last trial that holds it.
    """

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._written: set[str] = set()

    def take_out(self, records: list[Record]) -> tuple[list[Record], list[str]]:
        """The records with a marker for each file, and the files' keys. The cache's next flush writes the files."""
        keys: set[str] = set()

        def store(attachment: Attachment) -> str:
            key = hashlib.sha256(attachment.encoded.encode()).hexdigest()
            if key not in self._written:
                self._cache.put_later(_KIND, key, self._entry_for(attachment))
                self._written.add(key)
            keys.add(key)
            return marker_for(key)

        if may_hold_attachments(encode(records)):
            records = with_attachments_replaced(records, store)
        return records, sorted(keys)

    def put_back(self, records: list[Record], keys: list[str]) -> list[Record] | None:
        """The whole records, or None if the cache has lost one of their files."""
        encoded = {}
        for key in keys:
            if (entry := self._cache.get(_KIND, key)) is None:
                self._written.discard(key)
                return None
            encoded[key] = entry.get("base64") or _as_base64(entry)

        def with_files(text: str) -> str:
            return MARKER.sub(lambda marker: encoded.get(marker[1], marker[0]), text)

        return map_texts(with_files, records) if keys else records

    def _entry_for(self, attachment: Attachment) -> dict[str, Any]:
        """A text that holds a secret is kept as text, since the cache cannot find the secret in base64."""
        secrets = self._cache.secrets
        if secrets and is_text(attachment.reference["media_type"]):
            text = attachment.content.decode(errors="surrogateescape")
            if secrets.conceal(text) != text:
                return {"text": secrets.hide(text), "url_safe": not {"-", "_"}.isdisjoint(attachment.encoded)}
        return {"base64": attachment.encoded}


def _as_base64(entry: dict[str, Any]) -> str:
    content = entry["text"].encode(errors="surrogateescape")
    return base64.b64encode(content, b"-_" if entry["url_safe"] else None).decode()
