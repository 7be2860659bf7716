"""The verdict: whether head is worse than base, or only unlucky."""

from agenteval.gate.decision import Decision, Question, Status, TaskDecision, findings_of
from agenteval.gate.sampling import Draw, Sample, Sampler, Side
from agenteval.gate.verdict import decide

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
