agent:
  command: [python, agent.py, "${MESSAGE}"]
