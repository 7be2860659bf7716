"""Comparing two versions. Start with diff.py.

It is not called `diff`, since importing it would then replace the function `agenteval.diff`.
"""
