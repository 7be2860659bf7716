"""Harmless and harmful changes, judged by the installed command. See docs/benchmarks.md."""
