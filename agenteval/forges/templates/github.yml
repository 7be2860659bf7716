name: agenteval

on:
  pull_request:
  push: # scores the default branch, so that pull requests find their base in the cache
    branches: [__BRANCH__]

permissions:
  contents: read
  pull-requests: write

concurrency: # an older run must not overwrite a newer one's comment
  group: agenteval-${{ github.ref }}
  cancel-in-progress: true

jobs:
  agenteval:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      PROJECT: __PROJECT__
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install what the agent needs, in .venv
        working-directory: ${{ env.PROJECT }}
        run: |
          python -m venv .venv
          if [ -f requirements.txt ]; then
            .venv/bin/pip install -r requirements.txt
          elif [ -f pyproject.toml ]; then
            .venv/bin/pip install -e .
          fi
      - uses: YOUR_ORG/agenteval@main # the repository that holds agenteval; best pinned to a commit
        with:
          working-directory: ${{ env.PROJECT }}
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
