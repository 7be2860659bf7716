format: 1

agent:
  python: agent:answer
  env: [ROOMS_DB]
  # Not OperationalError, which sqlite3 also raises for a mistake in the agent's own SQL.
  errors: [DatabaseUnavailable]
  ignore: [README.md]
