agent:
  python: agent:graph
