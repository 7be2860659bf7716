"""Harmless and harmful changes, judged by the installed command. See benchmarks/README.md."""
