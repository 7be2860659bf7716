"""A promptfoo suite as tasks and a config. None of the suite's code is run."""
