"""Git-native regression tests for LLM agents."""
