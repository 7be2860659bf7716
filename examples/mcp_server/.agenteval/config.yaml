format: 1

agent:
  builtin:
    prompt: prompt.md
    mcp: [[python, server.py]]

models: [{model: gpt-5.4-mini}]
