agent:
  python: agent:answer
