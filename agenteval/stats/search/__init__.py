"""Searches that work on noisy trials.

`bisect` finds the commit that broke a task, `blame` the lines, and `coverage` the prompt lines that tasks need.
`drafts` proves that a proposed task guards a line. They do no I/O: `trials` defines how they ask for trials.
"""
