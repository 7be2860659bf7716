"""What GitHub and GitLab share: the interface that the comment needs, and a client for their JSON APIs.

The API's address comes from the CI environment, so GitHub Enterprise and a self-managed GitLab work too. A rate
limit or a server error is tried again. With no token, or if the post fails, the report goes to GitHub's job summary
or stays in GitLab's job log, and the exit code is still the diff's.
"""

import itertools
import json
import re
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.client import HTTPException
from typing import Any, Protocol

from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import encode
from agenteval.core.wording import shorten

_TIMEOUT = 30
_PAUSE = 1


@dataclass(frozen=True)
class RequestCommits:
    """A pull or merge request's two commits."""

    base: str
    head: str
    base_branch: str
    head_branch: str

    def __post_init__(self) -> None:
        if not all(re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit) for commit in (self.base, self.head)):
            raise AgentevalError("The CI environment gives no commit ids for this request. Use --from FILE.")


class GitHost(Protocol):
    """GitHub or GitLab, as seen from one of its CI jobs. The methods that call its API raise ApiError."""

    token: str
    token_advice: str  # how to give the job a token that can write comments
    max_bytes: int  # of one comment
    relays_another_job: bool  # whether this job posts a result that another job made

    def change(self) -> RequestCommits: ...

    def own_comments(self) -> Iterator[tuple[int, str]]:
        """The id and text of each comment that this token's account wrote, oldest first."""

    def write(self, body: str, comment_id: int | None) -> None:
        """Replaces the text of a comment, or posts a new one if `comment_id` is None."""


def required(env: Mapping[str, str], name: str) -> str:
    if value := env.get(name):
        return value
    raise AgentevalError(f"{name} is not set, though CI always sets it. In a container, pass it through.")


class ApiError(Exception):
    """A request to GitHub's or GitLab's API failed."""

    def __init__(self, message: str, status: int = 0, retry_in: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_in = retry_in  # seconds, or None if a retry would not help


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Refuses redirects: urllib would send the token to any host, and turn a POST into a GET that seems to succeed."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


@dataclass(frozen=True)
class JsonClient:
    """A client for the JSON API at one address."""

    url: str
    headers: Mapping[str, str] = field(repr=False)

    def call(self, method: str, path: str, body: object = None) -> Any:
        return self._exchange(method, path, body)[0]

    def items(self, path: str) -> Iterator[Any]:
        """The items of every page. Pages are requested by number, so no address from a reply is ever followed."""
        for page in itertools.count(1):
            items, headers = self._exchange("GET", f"{path}{'&' if '?' in path else '?'}per_page=100&page={page}")
            yield from items
            if not items or not (headers.get("x-next-page") or 'rel="next"' in headers.get("link", "")):
                return

    def _exchange(self, method: str, path: str, body: object = None) -> tuple[Any, Message]:
        headers = {"User-Agent": "agenteval", "Content-Type": "application/json", **self.headers}
        data = None if body is None else encode(body)
        try:
            request = urllib.request.Request(self.url.rstrip("/") + path, data, headers, method=method)
            with urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT) as reply:
                return json.load(reply), reply.headers
        except urllib.error.HTTPError as error:
            with error:
                raise _error_from(method, error) from None
        except (OSError, HTTPException) as error:
            raise ApiError(f"the API did not answer ({error})", retry_in=_PAUSE) from None
        except ValueError:  # Its text may quote the header that holds the token, so it is dropped.
            raise ApiError("the API's address, the token or the reply is malformed") from None


def _error_from(method: str, error: urllib.error.HTTPError) -> ApiError:
    message = str(error.reason)
    with suppress(OSError, HTTPException, ValueError, LookupError, TypeError):
        message = str(json.load(error)["message"])
    retry_in: float | None = None
    if error.code in (403, 429):
        retry_in = _rate_limit_wait(error.headers, limited=error.code == 429 or "rate limit" in message.lower())
    elif error.code >= 500 or (error.code == 404 and method in ("PATCH", "PUT")):  # the comment was just deleted
        retry_in = _PAUSE
    return ApiError(f"the API answered {error.code}, {shorten(message, 1000)}", error.code, retry_in)


def _rate_limit_wait(headers: Message, limited: bool) -> float | None:
    if (after := headers.get("retry-after", "")).isdecimal():
        return int(after)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return max(0, int(reset) - time.time()) + 1
    return 60 if limited else None
