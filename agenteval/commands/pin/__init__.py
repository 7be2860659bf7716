"""The command `pin`, which writes checks from what the agent steadily does. Start with pin.py."""
