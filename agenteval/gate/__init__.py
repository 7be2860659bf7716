"""The verdict: whether head is worse than base, or only unlucky."""

from agenteval.gate.interface import Decision, Draw, Question, Sample, Sampler, Side, Status, TaskDecision, findings_of
from agenteval.gate.methods import decide

__all__ = [
    "Decision",
    "Draw",
    "Question",
    "Sample",
    "Sampler",
    "Side",
    "Status",
    "TaskDecision",
    "decide",
    "findings_of",
]
