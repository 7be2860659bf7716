"""Tells a change from noise: the gate, and the searches behind bisect, blame and coverage.

It does no I/O, so the benchmarks drive it with simulated agents.
"""

# The modules that other parts may import. None is loaded until it is needed.
__all__ = [
    "agreement",
    "behaviour",
    "gate",
    "metrics",
    "moves",
    "pinning",
    "preference",
    "search",
    "shifts",
]
