agent:
  python: agent:agent
