"""What the demo's simulated model says: keyword intents and scripted playbooks, steered by the prompt's rules."""
