"""Results as text. Whatever came from a task or a model stays text."""
