"""Trials that are cached, or run and scored: what the gate and the workflows draw from."""
