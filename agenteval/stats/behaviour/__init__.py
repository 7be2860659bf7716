"""Tells a change in an agent's behaviour from its usual variation.

Start at `find.find_changes`. `candidates` counts each feature in each task, `exact` tests the counts, `changes` gives a
change its size and figures, and `stories` picks the lines to list. `steady` compares answers word for word.
Like the gate, it does no I/O.
"""

from agenteval.stats.behaviour.candidates import MoreTrials, Pairs
from agenteval.stats.behaviour.changes import FeatureChange
from agenteval.stats.behaviour.find import find_changes

__all__ = ["FeatureChange", "MoreTrials", "Pairs", "find_changes"]
