"""Decides whether head is worse than base, or only unlucky.

Start at `methods.decide`. `interface` has the types, `suspects` screens the tasks, `confirm` tests one task, `suite`
tests them together, and `retries` compares how often the sides crash. Where base cannot be run, `stored` tests head
against its stored trials. `controls` rules out an outage. `sheets` lets the rows of a dataset trade places.
`claims` tests whether head is better or no worse, and `claim_rounds` runs the trials for that.
"""

from agenteval.stats.gate.claims import claim_of, tasks_needed
from agenteval.stats.gate.interface import (
    ClaimRule,
    Decision,
    GateQuestion,
    Sample,
    SampleKey,
    Sampler,
    ScoredTrial,
    Side,
    Status,
    TaskDecision,
    TaskHistory,
    findings_of,
)
from agenteval.stats.gate.methods import decide, first_sample_keys

__all__ = [
    "ClaimRule",
    "Decision",
    "GateQuestion",
    "Sample",
    "SampleKey",
    "Sampler",
    "ScoredTrial",
    "Side",
    "Status",
    "TaskDecision",
    "TaskHistory",
    "claim_of",
    "decide",
    "findings_of",
    "first_sample_keys",
    "tasks_needed",
]
