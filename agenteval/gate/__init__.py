"""The verdict: whether head is worse than base, or only unlucky."""

from agenteval.gate.interface import (
    Decision,
    Draw,
    History,
    Observation,
    Question,
    Sample,
    Sampler,
    Side,
    Status,
    TaskDecision,
    findings_of,
)
from agenteval.gate.methods import decide, first_draws

__all__ = [
    "Decision",
    "Draw",
    "History",
    "Observation",
    "Question",
    "Sample",
    "Sampler",
    "Side",
    "Status",
    "TaskDecision",
    "decide",
    "findings_of",
    "first_draws",
]
