"""The schema of .agenteval/config.yaml. The docstring below each key is its entry in the manual's reference."""
