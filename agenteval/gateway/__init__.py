"""The loopback server through which an agent's model calls and external HTTP requests go.

It records each in the trace, replays it from the cache where it can, retries it, and counts its cost.
"""

# The modules that other parts may import. None is loaded until it is needed.
__all__ = [
    "addresses",
    "attempt",
    "budget",
    "call_cache",
    "embedding_cache",
    "external_rules",
    "listening",
    "misses",
    "network",
    "own_calls",
    "pacing",
    "recorder",
    "requests",
    "server",
    "startup",
]
