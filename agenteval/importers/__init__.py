"""Logged conversations, in OpenAI's chat format, into draft tasks."""
