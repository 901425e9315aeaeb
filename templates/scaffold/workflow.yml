# Checks every change. A branch named hotfix/<skill id> or hotfix/<skill id>/<anything> is also
# released, fuzzed on staging and, once a reviewer approves, activated. Every night, `skillc drift`
# compares the skills with their upstreams and databases.
#
# Fill in SKILLC_SOURCE below, and set these in the repository's settings for drift:
#   SKILLC_DRIFT_ENV      secret: a NAME=value line for each SKILL_<ID>__<UPSTREAM>__SPEC_URL and
#                         SKILL_<ID>__DATABASE_URL. What it does not name is skipped.
# and for hotfixes:
#   SKILLC_GATEWAY        variable: the gateway's URL
#   SKILLC_DATABASE_URL   secret of the environments staging and production: the registry
#   SKILLC_TOKEN          secret of staging: a key with skillc:review and the skill's scopes
#   SKILLC_RELEASE_KEY    secret of staging, for gateways with SKILLC_APPROVERS: an OpenSSH key that
#                         signs the release. The reviewer then runs `skillc approve --key` first.
#   required reviewers    on the environment production
name: skillc

on:
  pull_request:
  push:
    branches: [main, master, "hotfix/**"]
  schedule:
    - cron: "17 4 * * *"
  workflow_dispatch:

env:
  # Where pip gets skillc, such as git+https://HOST/PATH.git@TAG. It stands in this file because
  # a pull request from a fork gets none of the repository's variables.
  SKILLC_SOURCE: ""

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    if: github.event_name == 'push' || github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - &checkout
        uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - &python
        uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - &install
        name: Install skillc
        # skillc is not on PyPI: a package of that name there would be somebody else's.
        run: |
          pip install "skillc[all] @ ${SKILLC_SOURCE:?set it to a URL of skillc at the top of this workflow}"
          if [ -f requirements.txt ]; then pip install -r requirements.txt; fi
      - &semgrep
        name: Install semgrep in an environment of its own
        run: pipx install semgrep==1.190.0
      - name: Check
        env:
          # The pull request's target, the default branch for a hotfix, or the commit before a push.
          BASE: >-
            ${{ github.event.pull_request.base.sha
            || startsWith(github.ref_name, 'hotfix/') && format('origin/{0}', github.event.repository.default_branch)
            || github.event.before }}
        run: |
          base=()
          if [[ "$BASE" =~ [^0] ]]; then  # all zeros on the first push
            commit=$(git merge-base HEAD "$BASE" || echo "$BASE")
            base=(--base "$commit")
          fi
          skillc check "${base[@]}" --require all --format github \
            --markdown "$GITHUB_STEP_SUMMARY" --junit reports/skillc.xml --sarif reports/skillc.sarif
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: skillc-reports
          path: reports/

  drift:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - *checkout
      - *python
      - *install
      - name: Compare with the upstreams and databases
        env:
          VARIABLES: ${{ secrets.SKILLC_DRIFT_ENV }}
        run: |
          while IFS= read -r line; do
            if [[ "$line" == SKILL_*=* ]]; then export "${line?}"; fi
          done <<<"$VARIABLES"
          skillc drift --format github

  stage:
    if: github.event_name == 'push' && startsWith(github.ref_name, 'hotfix/')
    needs: check
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: staging
    outputs:
      skill: ${{ steps.release.outputs.skill }}
      version: ${{ steps.release.outputs.version }}
      digest: ${{ steps.release.outputs.digest }}
    steps:
      - *checkout
      - *python
      - *install
      - *semgrep
      - name: Release
        id: release
        env:
          SKILLC_DATABASE_URL: ${{ secrets.SKILLC_DATABASE_URL }}
          RELEASE_KEY: ${{ secrets.SKILLC_RELEASE_KEY }}
        run: |
          : "${SKILLC_DATABASE_URL:?set this secret, or the release would go to a registry on the runner}"
          skill=$(cut -d/ -f2 <<<"$GITHUB_REF_NAME")
          signing=()
          if [ -n "$RELEASE_KEY" ]; then
            (umask 077 && printf '%s\n' "$RELEASE_KEY" >"$RUNNER_TEMP/release-key")
            signing=(--key "$RUNNER_TEMP/release-key")
          fi
          skillc release --check "${signing[@]}" --by "$GITHUB_ACTOR" --format json -- "$skill" |
            jq -r '"skill=\(.skill)", "version=\(.version)", "digest=\(.digest)"' >>"$GITHUB_OUTPUT"
      - name: Keep the migration, to be committed
        uses: actions/upload-artifact@v6
        with:
          name: migrations
          path: migrations/
      - name: Fuzz on staging
        env:
          GATEWAY: ${{ vars.SKILLC_GATEWAY }}
          SKILLC_TOKEN: ${{ secrets.SKILLC_TOKEN }}
          SKILL: ${{ steps.release.outputs.skill }}
          VERSION: ${{ steps.release.outputs.version }}
        run: skillc fuzz "$SKILL" --url "${GATEWAY:?set SKILLC_GATEWAY}/staging/$SKILL/$VERSION"
      - name: Show the reviewer what changes
        env:
          SKILLC_DATABASE_URL: ${{ secrets.SKILLC_DATABASE_URL }}
          SKILL: ${{ steps.release.outputs.skill }}
          VERSION: ${{ steps.release.outputs.version }}
        run: |
          skillc approve "$SKILL" "$VERSION" --by "$GITHUB_ACTOR" --dry-run |
            sed 's/^/    /' >>"$GITHUB_STEP_SUMMARY"

  activate:
    needs: stage
    runs-on: ubuntu-latest
    timeout-minutes: 15
    environment: production # the job waits here for a reviewer
    permissions:
      actions: read
      contents: read
    steps:
      - *checkout
      - *python
      - *install
      - name: Record the approval and activate
        env:
          GH_TOKEN: ${{ github.token }}
          SKILLC_DATABASE_URL: ${{ secrets.SKILLC_DATABASE_URL }}
          SKILL: ${{ needs.stage.outputs.skill }}
          VERSION: ${{ needs.stage.outputs.version }}
          DIGEST: ${{ needs.stage.outputs.digest }}
        # An environment without reviewers does not wait, so look for the person who approved.
        run: |
          reviewer=$(gh api "repos/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID/approvals" |
            jq -r 'map(select(.state == "approved" and any(.environments[]; .name == "production")))
                   | .[0].user.login // empty')
          : "${reviewer:?nobody approved: give the environment production required reviewers}"
          skillc approve "$SKILL" "$VERSION" --by "$reviewer" --digest "$DIGEST"
          skillc activate "$SKILL" "$VERSION" --by "$reviewer"
