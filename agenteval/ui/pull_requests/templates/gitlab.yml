# Set these CI/CD variables. Protected ones do not reach most merge requests.
#   AGENTEVAL_GIT_URL   where pip gets agenteval: https://HOST/GROUP/agenteval.git@COMMIT
#   GITLAB_TOKEN        masked: a project access token with the `api` scope
<% for key in needs.keys %>
#   << key.ljust(19) >> masked: a key that the agent or the judge needs
<% endfor %>

agenteval:
  image: << "node:lts" if needs.node else "python:" ~ needs.python >>
  stage: << stage | quoted >>
  needs: []
  inherit:
    default: [tags]
  interruptible: true
  resource_group: agenteval-$CI_COMMIT_REF_SLUG
  rules: # on the default branch it scores the commit, so that others find their base and its history in the cache
<% if on_requests %>
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
<% else %>
    - if: $CI_COMMIT_BRANCH # beside your other jobs. A merge request pipeline of its own would replace them as the gate.
<% endif %>
  variables:
    PROJECT: << project | quoted >>
    GIT_DEPTH: "0"
<% if needs.submodules %>
    GIT_SUBMODULE_STRATEGY: recursive # a private one must allow this project's job token
    GIT_SUBMODULE_DEPTH: "0" # base may need an older commit of it
    GIT_SUBMODULE_FORCE_HTTPS: "true"
<% endif %>
    AGENTEVAL_CACHE_DIR: $CI_PROJECT_DIR/.agenteval-cache
    KEEP_CACHE: auto # it holds raw text, so with redaction rules it is kept only if this is "true"
  cache:
    key: agenteval-$CI_COMMIT_REF_SLUG
    fallback_keys: [agenteval-$CI_DEFAULT_BRANCH]
    paths: [.agenteval-cache/cache, .agenteval-cache/salt]
    when: always
  before_script:
<% if needs.node %>
    - apt-get update -qq && apt-get install -qq python3-venv
<% endif %>
<% if needs.lfs %>
    - git lfs version || (apt-get update -qq && apt-get install -qq git-lfs)
    - git lfs install --skip-repo # it then fetches the files of other versions when they are tested
<% endif %>
    - python3 -m venv /tmp/agenteval
    - /tmp/agenteval/bin/pip install -q "git+${AGENTEVAL_GIT_URL:?set it under CI/CD variables}"
    - cd "$PROJECT"
<% if needs.commands %>
    - | # what the agent needs
<% if "$tools" in needs.commands | join %>
      tools=$(mktemp -d)
      mkdir "$tools/bin"
      export PATH="$tools/bin:$PATH"
<% endif %>
<% for command in needs.commands %>
      << command >>
<% endfor %>
<% endif %>
  script:
    - |
      if [ -n "$CI_MERGE_REQUEST_IID" ]; then
        set -- comment
      elif [ "$CI_COMMIT_BRANCH" = "$CI_DEFAULT_BRANCH" ]; then
        set -- run HEAD
      else
        git fetch -q origin "+refs/heads/$CI_DEFAULT_BRANCH:refs/remotes/origin/$CI_DEFAULT_BRANCH"
        set -- diff "origin/$CI_DEFAULT_BRANCH...HEAD" --tasks-from both
        if [ -n "$CI_OPEN_MERGE_REQUESTS" ]; then set -- comment; fi
      fi
    - reports="$CI_PROJECT_DIR/agenteval-reports"
    - /tmp/agenteval/bin/agenteval "$@" -o "$reports/result.json" -o "$reports/report.html" -o "$reports/junit.xml"
  after_script:
    - cd "$PROJECT"
    - test "$KEEP_CACHE" = true || /tmp/agenteval/bin/python -P -m agenteval.ci.cache_guard || rm -rf "$AGENTEVAL_CACHE_DIR"
  artifacts:
    when: always
    paths: [agenteval-reports/]
    reports:
      junit: agenteval-reports/junit.xml

# Runs the code behind a baseline live, and fails if a model or service has made it worse. It needs a nightly pipeline
# schedule for the default branch, and is left out until a baseline is committed.
agenteval-drift:
  extends: agenteval
  interruptible: false
  resource_group: agenteval-drift
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      exists: [<< baselines | quoted >>]
  variables:
    BASELINE: default
  cache: []
  script:
    - reports="$CI_PROJECT_DIR/agenteval-reports"
    - /tmp/agenteval/bin/agenteval drift --baseline "$BASELINE" -o "$reports/result.json" -o "$reports/report.html" -o "$reports/junit.xml"
  after_script: []
