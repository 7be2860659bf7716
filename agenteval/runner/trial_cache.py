"""Finished trials are cached ungraded, so an edit to a check reruns no agent. A trial runs again after a change to:

- the version's fingerprint: its files in git, less tasks, baselines, reviews and `agent.ignore`. It survives an amend
  or a squash;
- the model's settings, the timeouts, or anything in the task but its checks and labels;
- the code behind its tools, or a data file in `tasks/_support/`;
- the interpreter, an installed package, or what `agent.env`, `env_file`, `include` or `home` names;
- an ignored file, or a module from outside git, that a Python agent used. For a command, a server or a `setup` that
  builds, any ignored file counts;
- a variable that the agent or a tool read. Outside Python any variable counts, but those of the CI job and terminal.
"""

import asyncio
from contextlib import suppress
from typing import Any

from agenteval.core.cache import Cache
from agenteval.core.errors import AgentevalError
from agenteval.core.jsondata import digest
from agenteval.core.observations import Observation, Observations, Seen
from agenteval.core.trace.records import Trace
from agenteval.core.trace.repeats import restored, shortened
from agenteval.gateway.requests import ModelRequest
from agenteval.runner.cached_files import CachedFiles
from agenteval.runner.environments.host import Host
from agenteval.runner.environments.variables import VARIABLE_KINDS, Variables
from agenteval.runner.execution import RawTrial

_WRITE_DELAY = 0.05  # seconds
_Group = frozenset[Observation]


class TrialCache:
    """Stores and finds trials by their identity and key."""

    def __init__(self, cache: Cache, not_before: float) -> None:
        self._cache = cache
        self._not_before = not_before
        self._files = CachedFiles(cache)
        self._timer: asyncio.TimerHandle | None = None
        # Most trials have the same groups of observations, so a group is stored once, under its digest.
        self._digests: dict[_Group, str] = {}
        self._groups: dict[str, _Group] = {}
        self._same_variables: dict[tuple[Variables, str], bool] = {}  # by a version's variables and a group's digest

    def get(self, host: Host, identity: str, key: str) -> RawTrial | None:
        """None also where the trial read a file or a variable that `identity` leaves out, and that has changed."""
        stored = self._cache.get("trial", digest([identity, key]), self._not_before)
        if stored is None:
            return None
        seen = Observations()
        for name in stored["observations"]:
            if (group := self._stored_group(name)) is None or not self._has_same_variables(host.variables, name):
                return None
            seen.include(group)
        if not all(map(host.is_unchanged, seen.of_kind(Seen.IGNORED_FILE_READ, Seen.OUTSIDE_FILE_READ))):
            return None
        if (records := self._files.put_back(stored["trace"], stored["files"])) is None:
            return None
        return RawTrial(
            trace=Trace(restored(records)),
            observations=seen,
            model_requests=[ModelRequest(*fields) for fields in stored["requests"]],
            calls_digest=stored["calls"],
            at=stored["at"],
        )

    def put(self, identity: str, key: str, trial: RawTrial) -> None:
        if not trial.repeatable:
            return
        records, files = self._files.take_out(shortened(trial.trace.steps))
        stored = {
            "trace": records,
            "files": files,
            "observations": [self._store_group(group) for group in trial.observations.groups],
            "requests": trial.model_requests,
            "calls": trial.calls_digest,
            "at": trial.at,  # the time of its oldest model call, so that replaying does not delay expiry
        }
        self._put_soon("trial", digest([identity, key]), stored)

    def forget(self, identity: str, key: str) -> None:
        """Makes the trial too old to be reused."""
        self._cache.put_later("trial", digest([identity, key]), {"at": -1})

    def first_sight(self, fingerprint: str) -> bool:
        """Whether this version is new to the cache. From now on it is not."""
        seen = self._cache.get("version", fingerprint, self._not_before)
        if not seen:
            self._cache.put_later("version", fingerprint, {})
        return not seen

    def _store_group(self, group: _Group) -> str:
        if group not in self._digests:
            observed = sorted(group)
            self._digests[group] = digest(observed)
            self._put_soon("observations", self._digests[group], {"observed": observed})
        return self._digests[group]

    def _stored_group(self, name: str) -> _Group | None:
        if name not in self._groups and (stored := self._cache.get("observations", name)):
            self._groups[name] = frozenset(Observation(Seen(kind), *texts) for kind, *texts in stored["observed"])
        return self._groups.get(name)

    def _has_same_variables(self, variables: Variables, name: str) -> bool:
        """Whether the variables that a group read are unchanged. Unlike files, they cannot change during a command."""
        if (variables, name) not in self._same_variables:
            read = (one for one in self._groups[name] if one.kind in VARIABLE_KINDS)
            self._same_variables[variables, name] = all(map(variables.is_unchanged, read))
        return self._same_variables[variables, name]

    def _put_soon(self, kind: str, key: str, value: dict[str, Any]) -> None:
        """Writes the entry shortly, in a batch with others. That is safe, since losing it costs no model call."""
        self._cache.put_later(kind, key, value)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_WRITE_DELAY, self._write)

    def _write(self) -> None:
        self._timer = None
        with suppress(AgentevalError):  # it stays unwritten, and the next write reports the error
            self._cache.flush()
