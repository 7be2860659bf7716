"""Keeps the cached replies of different credentials apart, since a proxy's key may choose the model.

An account is a salted digest of a request's credentials. One that is new in each run, such as a short-lived token,
would defeat the cache, so it is left out. Its shape says at first whether it is one, and a diff corrects that guess.
"""

from agenteval.core.cache import Cache
from agenteval.core.jsondata import digest
from agenteval.gateway.requests import UNKEYED, ModelRequest, is_credential


class Accounts:
    """Works out a request's account, and remembers which account last got a reply to each request."""

    def __init__(self, cache: Cache, not_before: float) -> None:
        self._cache = cache
        self._not_before = not_before
        self._salt = cache.salt().hex()
        self._learned: dict[tuple[str, str], bool | None] = {}

    def identified(self, request: ModelRequest) -> ModelRequest:
        """The request with its account, and with salt in each digest that may be of a secret."""
        withheld = {
            part: self.salted(text) if part.startswith(UNKEYED) else text for part, text in request.withheld.items()
        }
        steady = {
            part: text for part, text in withheld.items() if is_credential(part) and not self._varies(request, part)
        }
        return request._replace(withheld=withheld, client=self.salted(request.client), account=self.salted(steady))

    def salted(self, value: object) -> str:
        return digest([self._salt, value])[:12]

    def _varies(self, request: ModelRequest, part: str) -> bool:
        name = (request.model, part)
        if name not in self._learned:
            stored = self._cache.get("credential", digest(name), self._not_before)
            self._learned[name] = stored["varies"] if stored else None
        learned = self._learned[name]
        return (request.has_temporary_token or part == f"{UNKEYED}cookie") if learned is None else learned

    def learn(self, request: ModelRequest, part: str, *, varies: bool) -> None:
        """Tells later commands whether this credential is new in each run."""
        self._cache.put("credential", digest((request.model, part)), {"varies": varies})

    def last_used(self, call: str) -> str | None:
        """The account whose reply to this call stands in where the credentials are missing."""
        stored = self._cache.get("account", call, self._not_before)
        return stored["account"] if stored else None

    def note_use(self, call: str, account: str, *, from_environment: bool) -> None:
        """A key in the code displaces no other, since it is the environment's key that a later run may lack."""
        if from_environment or self.last_used(call) is None:
            self._cache.put_later("account", call, {"account": account})
