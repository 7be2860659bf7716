"""Chat logs, trace exports and promptfoo suites into tasks."""
