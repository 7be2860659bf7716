"""What the comment needs from GitHub or GitLab."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from agenteval.errors import AgentevalError


@dataclass(frozen=True)
class Change:
    """A pull or merge request's two commits."""

    base: str
    head: str
    base_branch: str
    head_branch: str

    def __post_init__(self) -> None:
        if not all(re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", commit) for commit in (self.base, self.head)):
            raise AgentevalError("The CI environment gives no commit ids for this request. Use --from FILE.")


class Forge(Protocol):
    """The methods that call the API raise ForgeError."""

    token: str
    token_advice: str
    max_bytes: int
    relays_another_job: bool

    def change(self) -> Change: ...

    def own_comments(self) -> Iterator[tuple[int, str]]:
        """The id and text of each that this token's account wrote, oldest first."""

    def write(self, body: str, comment_id: int | None) -> None: ...


def required(env: Mapping[str, str], name: str) -> str:
    if value := env.get(name):
        return value
    raise AgentevalError(f"{name} is not set, though CI always sets it. In a container, pass it through.")
