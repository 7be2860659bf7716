format: 1

# The example refund agent.
agent:
  python: examples.refund_agent.agent:answer
  ignore: [agenteval, benchmarks, docs, tests, hooks, examples/frameworks, examples/own_database,
           .ci, .gitignore, .pre-commit-hooks.yaml, action.yml, Makefile, README.md, pyproject.toml]

models:
  - name: simulated  # a small program, not a language model; `agenteval demo --serve 8765` starts it
    model: simulated
    base_url: http://127.0.0.1:8765/v1
  - name: real       # with --model real: OPENAI_BASE_URL and OPENAI_API_KEY, and the model that the agent asks for
