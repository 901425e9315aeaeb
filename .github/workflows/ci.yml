name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - name: Test, and check this repository's own skills
        run: .ci/run
      - name: Compare the skills with the branch that they are merged into
        if: github.event_name == 'pull_request'
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          export PATH="$PWD/.venv/bin:$PWD/.tools/bin:$PATH"
          skillc check --skip tests --base "$BASE" --require all --format github --markdown "$GITHUB_STEP_SUMMARY"
