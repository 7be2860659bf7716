agent:
  python: agent:chain
