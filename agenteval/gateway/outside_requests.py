"""A request to an outside host, as the cache and the trace know it: without its credentials."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote_plus

from agenteval.gateway.requests import (
    CREDENTIAL_HEADER,
    CREDENTIAL_NAME,
    UNKEYED,
    Addressed,
    Masks,
    Request,
    describe,
)
from agenteval.jsondata import decode_or_keep, digest, shorten
from agenteval.trace.secrets import HIDDEN, LEAST_KEY_LENGTH, Secrets

# A name that is only perhaps a credential's stays in the cache key, since `key` or `token` may choose the answer.
_CREDENTIAL = re.compile(rf"""(?i)((?:^|[?&"])({CREDENTIAL_NAME})(?:=|"\s*:\s*"))([^&"]+)""")
_PERHAPS = (
    r"(?:[\w-]{0,40}[_-])?(?:key|token|secret|password|sig|signature|credential|appid)|(?:access|refresh|id)Token"
)
_PERHAPS_CREDENTIAL = re.compile(rf"""(?i)((?:^|[?&"])({_PERHAPS})(?:=|"\s*:\s*"))([^&"]{{{LEAST_KEY_LENGTH},}})""")
_GRANT = re.compile(rb'(?i)(?:^|[&"])(?:access|refresh|id)_?token(?:=|"\s*:\s*")')
_CHOOSES_THE_FORMAT = ("accept", "accept-language", "content-type")
_LONGEST_IN_TRACE = 20_000


def grants_access(content: bytes) -> bool:
    """Whether a reply holds a new token, which must not be stored, and would have expired by its replay."""
    return _GRANT.search(content) is not None


@dataclass(frozen=True)
class OutsideRequest:
    method: str
    origin: str
    path: str  # with its query
    headers: Mapping[str, str]  # by lower-case name
    content: bytes
    secrets: Secrets

    @property
    def url(self) -> str:
        return self.origin + self.path

    @cached_property
    def _credentials(self) -> dict[str, str]:
        """By the name of the header, parameter or field."""
        found = {name: v.rpartition(" ")[2] for name, v in self.headers.items() if CREDENTIAL_HEADER.fullmatch(name)}
        for text in (self.path, self.content.decode("latin-1")):
            found |= {match[2]: match[3] for match in _CREDENTIAL.finditer(text)}
        return found

    def described(self, masks: Masks) -> Request:
        headers, content = dict(self.headers), self.content
        if boundary := re.search(r'boundary="?([^";]+)', headers.get("content-type", "")):  # it is random
            headers["content-type"] = headers["content-type"].replace(boundary[1], "")
            content = content.replace(boundary[1].encode(errors="replace"), b"")
        text = _as_text(content)
        if text is None:
            text = hashlib.sha256(content).hexdigest()
        own: dict[str, Any] = {"method": self.method, "url": self.url, "body": text, "headers": headers}
        own |= {name: headers.get(name) for name in _CHOOSES_THE_FORMAT}
        plain = self.secrets.conceal_in_data(
            own | {"url": _less(_CREDENTIAL, self.url), "body": _less(_CREDENTIAL, text)}
        )
        hidden = [part for part in ("url", "body") if plain[part] != own[part]]
        keyed_headers, plain["body"] = plain.pop("headers"), decode_or_keep(plain["body"])
        # A header that is out of the key anyway keeps its value, of which only a digest is recorded.
        keyed_headers |= {name: value for name, value in headers.items() if CREDENTIAL_HEADER.fullmatch(name)}
        keyed = Addressed(self.origin, plain)
        request = describe(keyed, keyed, self.path.encode(errors="replace") + content, keyed_headers, {}, masks)
        withheld = {f"{UNKEYED}the credentials in the {part}": digest(own[part])[:8] for part in hidden}
        client = digest([self.origin, self._credentials])[:8]
        return request._replace(withheld=request.withheld | withheld, client=client)

    def _stand_ins(self) -> list[tuple[bytes, bytes]]:
        spellings = (
            (text, f"[agenteval-{kind}:{name}]")
            for name, value in self._credentials.items()
            for kind, text in (("credential", value), ("decoded", unquote_plus(value)))
            if len(text) >= LEAST_KEY_LENGTH
        )
        return [(text.encode(errors="replace"), stand_in.encode(errors="replace")) for text, stand_in in spellings]

    def sealed(self, reply: bytes) -> bytes:
        """A reply may repeat the request's key, as in a link to its next page."""
        for credential, stand_in in self._stand_ins():
            reply = reply.replace(credential, stand_in)
        return reply

    def unsealed(self, reply: bytes) -> bytes:
        for credential, stand_in in self._stand_ins():
            reply = reply.replace(stand_in, credential)
        return reply

    def shown(self, content: bytes) -> Any:
        """This request's URL, its body or its reply, for the trace."""
        for credential, _ in self._stand_ins():
            content = content.replace(credential, HIDDEN.encode())
        if (text := _as_text(content)) is None:
            return f"[{len(content)} bytes]"
        text = _less(_PERHAPS_CREDENTIAL, _less(_CREDENTIAL, text))
        # Concealed before it is cut, or half a secret would no longer be known.
        return decode_or_keep(shorten(self.secrets.conceal(text), _LONGEST_IN_TRACE))


def _less(credential: re.Pattern[str], text: str) -> str:
    return credential.sub(rf"\1{HIDDEN}", text)


def _as_text(content: bytes) -> str | None:
    try:
        return content.decode()
    except UnicodeDecodeError:
        return None
