"""The prompts in a version's files: their lines, how they changed, and whether a model was sent them.

Reach, coverage and blame all ask here, so that they cannot disagree:

- `formats` and `lines`: which files can hold a prompt, and what a line of one is.
- `phrases`: what a placeholder is, and which words of a line must appear in a request.
- `sent`: whether a trace holds those words.
- `request_diff`: how the requests of two trials differ.
- `edits`, with `passages`, `python_source` and `script_source`: the prose and functions that head changed.
- `instructions`: what head changed in the instructions and skills that are copied into workspaces.
- `references`: which files the agent's code could load.
- `hunks`, `patches` and `changes`: a diff as single lines that can be applied or reverted.
- `relevance`: which lines share words with a task.
- `rewording`: a paraphrase in the place of a line.
"""
