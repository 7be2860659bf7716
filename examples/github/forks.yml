# Posts the result of a fork's job as a comment. Put it in .github/workflows/ on the default branch.
# It checks out nothing, and finds the request by the commit that GitHub recorded for the run.
name: agenteval for forks

on:
  workflow_run:
    workflows: [agenteval]
    types: [completed]

permissions:
  actions: read
  pull-requests: write

jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      github.event.workflow_run.conclusion != 'cancelled' &&
      github.event.workflow_run.head_repository.full_name != github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v7
        continue-on-error: true # with no result, the comment says that nothing was tested
        with:
          name: agenteval-default
          path: ${{ runner.temp }}/fork
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: YOUR_ORG/agenteval@main
        with:
          from: ${{ runner.temp }}/fork/result.json
