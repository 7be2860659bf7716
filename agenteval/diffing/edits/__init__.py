"""What head changes that a trial could read, send or run: files, lines of prompts, Python functions, and other code."""
