# Set these CI/CD variables. Protected ones do not reach most merge requests.
#   AGENTEVAL_GIT_URL   where pip gets agenteval: https://HOST/GROUP/agenteval.git@COMMIT
#   GITLAB_TOKEN        masked: a project access token with the `api` scope
#   OPENAI_API_KEY      masked: the model's key

agenteval:
  image: python:3.11
  interruptible: true
  resource_group: agenteval-$CI_COMMIT_REF_SLUG
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    PROJECT: __PROJECT__
    AGENTEVAL_CACHE_DIR: $CI_PROJECT_DIR/.agenteval-cache
    KEEP_CACHE: auto # it holds raw text, so with redaction rules it is kept only if this is "true"
  cache:
    key: agenteval-$CI_COMMIT_REF_SLUG
    fallback_keys: [agenteval-$CI_DEFAULT_BRANCH]
    paths: [.agenteval-cache/cache, .agenteval-cache/salt]
    when: always
  before_script:
    - python -m venv /tmp/agenteval
    - /tmp/agenteval/bin/pip install -q "git+${AGENTEVAL_GIT_URL:?set it under CI/CD variables}"
    - cd "$PROJECT"
    - python -m venv .venv # for what the agent needs
    - if [ -f requirements.txt ]; then .venv/bin/pip install -r requirements.txt; elif [ -f pyproject.toml ]; then .venv/bin/pip install -e .; fi
  script:
    - reports="$CI_PROJECT_DIR/agenteval-reports"
    - if [ -n "$CI_MERGE_REQUEST_IID" ]; then set -- comment; else set -- run HEAD; fi
    - /tmp/agenteval/bin/agenteval "$@" -o "$reports/result.json" -o "$reports/report.html" -o "$reports/junit.xml"
  after_script:
    - cd "$PROJECT"
    - test "$KEEP_CACHE" = true || /tmp/agenteval/bin/python -P -m agenteval.ci.cache_guard || rm -rf "$AGENTEVAL_CACHE_DIR"
  artifacts:
    when: always
    paths: [agenteval-reports/]
    reports:
      junit: agenteval-reports/junit.xml
