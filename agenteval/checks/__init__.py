"""What a task can ask of a trial: a class for each check, all listed in registry.py.

The config and the task schema are built from the registry, so the checks import neither. Only score.py and judge.py,
which take whole tasks and traces, come after them.
"""
