"""`--draft`: a model proposes tasks for a prompt's unguarded lines, and those that new trials prove are written.

Start with drafting.py. `briefing` is what the writer is shown, `proposals` what it may reply, `artefacts` what would
make a proof worthless, `proving` the trials, and `files` what is written. `changed` does all this for a diff.
"""
