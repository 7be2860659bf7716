"""From a task and a raw trace to a score, and to the reason for each failure."""
