      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
<% if needs.submodules %>
          submodules: recursive # for private ones, add a `token` that can read them and this repository
<% endif %>
<% if needs.lfs %>
          lfs: true
          persist-credentials: true # Git LFS fetches the files of other versions when they are tested
<% else %>
          persist-credentials: false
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
