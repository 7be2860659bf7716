"""Files that some version of the agent was seen to read although its fingerprint left them out."""

from collections.abc import Collection

from agenteval.repo.git import Repo
from agenteval.store.cache import Cache


def ignored_reads(cache: Cache, repo: Repo) -> set[str]:
    return set((cache.get("reads", repo.prefix) or {}).get("paths", []))


def add_ignored_reads(cache: Cache, repo: Repo, paths: Collection[str]) -> None:
    if paths and not (known := ignored_reads(cache, repo)).issuperset(paths):
        cache.put_later("reads", repo.prefix, {"paths": sorted(known.union(paths))})
