"""Trials: one attempt, from task to scored trace; the cache of trials; and the samplers for the gate and searches."""
