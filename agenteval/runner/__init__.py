"""Takes a trial from its request to its score.

`Resources` opens and closes what a command's trials need, `Runner` runs the trials or takes them from the cache, and
`Grader` scores them. Start with runner.py.
"""

# The modules that other parts may import. None is loaded until it is needed.
__all__ = [
    "agents",
    "environments",
    "facts",
    "git_notes",
    "grading",
    "judging",
    "marked_answers",
    "pair_sampler",
    "preferring",
    "preflight",
    "queue",
    "repeats",
    "resources",
    "runner",
    "search_sampler",
    "solutions",
    "subject",
    "trial",
    "writer",
]
