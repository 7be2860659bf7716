# A script, not `language: python`: the agent needs the project's own environment, which pre-commit's would hide.
- id: agenteval
  name: agenteval
  description: Block a push that makes the agent worse.
  entry: hooks/pre-push
  language: script
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  verbose: true # or a passing hook's "incomplete" would go unseen
  minimum_pre_commit_version: "3.2.0"
