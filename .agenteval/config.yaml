format: 1

# The example refund agent. Its calls go to OPENAI_BASE_URL, with OPENAI_API_KEY.
agent:
  python: examples.refund_agent.agent:answer
  ignore: [agenteval/, benchmarks/, docs/, tests/, README.md]
