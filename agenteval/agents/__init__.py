"""Runs one version's agent on a task, and returns the raw trace."""
