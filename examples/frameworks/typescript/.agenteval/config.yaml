agent:
  node: agent.ts:answer
