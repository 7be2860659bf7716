      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
<% if needs.submodules %>
          submodules: recursive # for private ones, add a `token` that can read them and this repository
<% endif %>
<% if needs.lfs %>
          lfs: true
<% endif %>
          persist-credentials: false
<% if needs.lfs %>
      - name: Fetch the LFS files of the versions to compare # before the project's code runs, so that no token stays on disk
        working-directory: ${{ env.PROJECT }}
        env:
          LFS_TOKEN: ${{ github.token }} # if the checkout has another `token`, use that
          BASE_SHA: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
          HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        run: |
          # shellcheck disable=SC2016
          helper='!f() { echo username=x-access-token; echo "password=$LFS_TOKEN"; }; f'
          with_token() { git -c credential.helper= -c "credential.$GITHUB_SERVER_URL.helper=$helper" "$@"; }
          {
            if [ -n "$BASE_SHA" ]; then
              printf '%s\n' "$BASE_SHA" "${HEAD_SHA:-HEAD}" HEAD^
              git merge-base "$BASE_SHA" "${HEAD_SHA:-HEAD}" || true
            fi
            sed -nE 's/^ *"commit": "([0-9a-f]+)".*/\1/p' baselines/*.json 2> /dev/null || true
          } | while read -r name; do
            if commit=$(git rev-parse -q --verify "$name^{commit}"); then
              with_token lfs fetch origin "$commit" < /dev/null
            fi
          done
<% if needs.submodules %>
          with_token submodule foreach --recursive git lfs fetch --all
<% endif %>
<% endif %>
      - uses: actions/setup-python@v6
        with:
          python-version: << needs.python | quoted >>
<% if needs.node %>
      - uses: actions/setup-node@v6
        with:
          node-version: lts/*
          package-manager-cache: false
<% endif %>
<% if needs.commands %>
      - name: Install what the agent needs
        working-directory: ${{ env.PROJECT }}
        run: |
<% if "$tools" in needs.commands | join %>
          tools="$RUNNER_TEMP/tools"
          mkdir -p "$tools/bin"
          echo "$tools/bin" >> "$GITHUB_PATH"
          export PATH="$tools/bin:$PATH"
<% endif %>
<% for command in needs.commands %>
          << command >>
<% endfor %>
<% endif %>
