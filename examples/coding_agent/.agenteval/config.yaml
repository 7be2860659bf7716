format: 1

agent:
  command: [python, agent.py, "${MESSAGE}"]
  workspace_files: [AGENTS.md]
