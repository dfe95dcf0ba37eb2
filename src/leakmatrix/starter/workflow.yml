# Runs matrix.yaml and publishes its table. GPU cells run once the repository variable
# LEAKMATRIX_GPU_RUNNERS names the drivers that have a self-hosted runner, or says `all`.
name: leakmatrix

on:
  push:
    branches: [main, master]
  pull_request:
    types: [opened, synchronize, reopened, labeled]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions: {}

# One run at a time on a branch, so that each adds to the history of the one before.
concurrency:
  group: leakmatrix-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

env:
  # git+URL@COMMIT, or a path in this repository. leakmatrix is not on PyPI.
  LEAKMATRIX_SOURCE: ""
  # A pull request gets a quick pass over a few cells that cover every value of every axis.
  TIER: ${{ github.event_name == 'pull_request' && 'pr' || 'all' }}
  # If this names a repository, such as ghcr.io/OWNER/cells, GPU runners pull their images from it.
  LEAKMATRIX_REGISTRY: ${{ vars.LEAKMATRIX_REGISTRY }}
  # It holds history.json, and gains a commit with each run of the default branch.
  HISTORY_BRANCH: leakmatrix-history

jobs:
  plan:
    name: plan
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      cpu: ${{ steps.plan.outputs.cpu }}
      gpu: ${{ steps.plan.outputs.gpu }}
    steps:
      - &checkout
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: recursive
      - &install
        name: Install leakmatrix
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --no-compile "${LEAKMATRIX_SOURCE:?set it in this workflow}"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Derive the jobs from matrix.yaml
        id: plan
        env:
          GPU_RUNNERS: >-
            ${{ (github.event_name != 'pull_request'
            || github.event.pull_request.head.repo.full_name == github.repository
            && contains(github.event.pull_request.labels.*.name, 'leakmatrix-gpu'))
            && vars.LEAKMATRIX_GPU_RUNNERS || '' }}
        run: >-
          leakmatrix plan --tier "$TIER" --json --github-output "$GITHUB_OUTPUT"
          --gpu-runners "$GPU_RUNNERS" > "$RUNNER_TEMP/plan.json"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: plan
          path: ${{ runner.temp }}/plan.json
          overwrite: true

  cpu:
    name: ${{ matrix.name }}
    needs: plan
    if: needs.plan.outputs.cpu != '[]'
    runs-on: ubuntu-latest
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.cpu) }}
    steps:
      - *checkout
      - *install
      # GitHub never replaces a cache, so each run saves its own, whatever it finds.
      - id: restore
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ~/.cache/leakmatrix
          key: leakmatrix-${{ matrix.name }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: leakmatrix-${{ matrix.name }}-
      - &run
        name: Run the cells
        env:
          CELLS: ${{ matrix.cells }}
        # With exec, the signal that cancels a job reaches leakmatrix and not only bash.
        run: |
          read -ra cells <<< "$CELLS"
          exec leakmatrix run --tier "$TIER" "${cells[@]}" --out "$RUNNER_TEMP/results"
      - &upload
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: results-${{ matrix.name }}
          path: ${{ runner.temp }}/results
          overwrite: true
      # A pull request's cache serves no other, and would push out those of the main branch.
      - if: ${{ !cancelled() && steps.restore.outcome == 'success' && github.event_name != 'pull_request' }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ~/.cache/leakmatrix
          key: leakmatrix-${{ matrix.name }}-${{ github.run_id }}-${{ github.run_attempt }}

  images:
    name: images for ${{ matrix.name }}
    needs: plan
    if: >-
      vars.LEAKMATRIX_REGISTRY != '' && github.event_name != 'pull_request'
      && needs.plan.outputs.gpu != '[]'
    runs-on: ubuntu-latest
    permissions:
      contents: read
      packages: write # to push the images
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.gpu) }}
    steps:
      - *checkout
      - *install
      - if: startsWith(vars.LEAKMATRIX_REGISTRY, 'ghcr.io/')
        env:
          TOKEN: ${{ github.token }}
        run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
      - name: Build and push the images
        env:
          CELLS: ${{ matrix.cells }}
        run: |
          read -ra cells <<< "$CELLS"
          exec leakmatrix build --push --tier "$TIER" "${cells[@]}"

  gpu:
    name: ${{ matrix.name }}
    needs: [plan, images] # it builds whatever that job has not pushed
    # The plan is made by the pull request's own code, so a fork is refused here too.
    if: >-
      !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.gpu != '[]'
      && (github.event_name != 'pull_request'
      || github.event.pull_request.head.repo.full_name == github.repository)
    runs-on: ${{ matrix.labels }}
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.gpu) }}
    steps:
      - *checkout
      - *install
      - *run
      - *upload

  merge:
    name: merge
    needs: [plan, cpu, gpu]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
      pages: read # to learn where the table is published
      deployments: read # and, if that site cannot be read, which run published it
      actions: read # and of which workflow
    env:
      IS_MAIN: >-
        ${{ github.event_name == 'schedule'
        || github.ref == format('refs/heads/{0}', github.event.repository.default_branch) }}
    outputs:
      keep: ${{ env.IS_MAIN == 'true' && steps.report.outcome == 'success' && steps.history.outputs.keep }}
      parent: ${{ steps.history.outputs.parent }}
      page: ${{ steps.page.outputs.artifact_id }}
    steps:
      - *checkout
      - *install
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: plan
          path: ${{ runner.temp }}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: results-*
          path: ${{ runner.temp }}/results
      - name: Fetch the history, and see whose the Pages site is
        id: history
        continue-on-error: true # the table is still made, but replaces nothing
        env:
          TOKEN: ${{ github.token }}
        run: |
          git init --quiet "$RUNNER_TEMP/fetched"
          cd "$RUNNER_TEMP/fetched"
          output() { printf '%s\n' "$@" >> "$GITHUB_OUTPUT"; }
          fail() { echo "::error::Not published: $1"; exit 1; }
          decline() { echo "::$1::Not published: $2"; output keep=true; exit 0; }
          get() { curl -sSL --retry 3 -o body -w '%{http_code}' "$@" || true; }
          api() { get -H "Authorization: Bearer $TOKEN" "$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/$1"; }
          ask() { [ "$(api "$1")" = 200 ] || fail "GitHub's API did not give $1." >&2; jq -r "$2" body; }
          is_history() { [ "$(jq '.format and (.runs | type == "array")' body 2> /dev/null)" = true ]; }

          git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          git config credential.helper "!f() { echo username=x-access-token; echo password=\$TOKEN; }; f"
          parent=$(git ls-remote origin "refs/heads/$HISTORY_BRANCH" | cut -f1)
          if [ -n "$parent" ]; then
            git fetch --quiet --depth=1 origin "$parent"
            if ! git show "$parent:history.json" > body || { [ -s body ] && ! is_history; }; then
              fail "the branch $HISTORY_BRANCH holds no history.json that is a history."
            fi
            if [ -s body ]; then mv body ../history.json; fi
            output keep=true "parent=$parent"
          fi

          case $(api pages) in
            200) read -r source public site < <(jq -r '"\(.build_type) \(.public) \(.html_url)"' body) ;;
            404) decline notice "set Settings > Pages > Source to GitHub Actions." ;;
            *) fail "GitHub's API did not give the Pages settings." ;;
          esac
          [ "$source" = workflow ] || decline warning "Pages are built from a branch, which holds another site."
          status=private
          if [ "$public" != false ]; then status=$(get "${site%/}/history.json?$GITHUB_RUN_ID"); fi
          if [ "$status" = 200 ] && is_history; then
            if [ -z "$parent" ]; then mv body ../history.json; fi
          elif [ "$status" != 404 ] || [ "$(get "$site")" != 404 ]; then
            # A login page, an outage or another site. The last deployment tells whose it is.
            last=$(ask 'deployments?environment=github-pages&per_page=1' '.[0].id // ""')
            if [ -n "$last" ] || [ "$status" != private ]; then
              run=${last:+$(ask "deployments/$last/statuses" '[.[].log_url // "" | scan("/runs/([0-9]+)")][0][0] // ""')}
              name=${run:+$(ask "actions/runs/$run" .name)}
              [ "$name" = "$GITHUB_WORKFLOW" ] || decline warning "that would replace the other site at $site."
              [ -n "$parent" ] || fail "the history at $site cannot be read. Commit its history.json to a new branch $HISTORY_BRANCH."
            fi
          fi
          output keep=true ours=true
      - name: Merge the results
        run: |
          mkdir -p "$RUNNER_TEMP/results"
          folders=("$RUNNER_TEMP/results")
          if [ -d reports/recorded ]; then folders+=(reports/recorded); fi
          leakmatrix report "${folders[@]}" --out "$RUNNER_TEMP/site" \
            --expect "$RUNNER_TEMP/plan.json" --history "$RUNNER_TEMP/history.json"
      - name: Write the summary
        id: summary
        if: ${{ !cancelled() }}
        run: cat "$RUNNER_TEMP/site/summary.md" >> "$GITHUB_STEP_SUMMARY"
      - id: report
        if: ${{ !cancelled() && steps.summary.outcome == 'success' }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: report
          path: ${{ runner.temp }}/site
          overwrite: true
      - id: page
        if: ${{ !cancelled() && steps.report.outcome == 'success' && steps.history.outputs.ours && env.IS_MAIN == 'true' }}
        uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          name: pages-${{ github.run_attempt }}
          path: ${{ runner.temp }}/site
      - name: Fail with any job that failed, or a history that could not be read
        if: >-
          contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')
          || steps.history.outcome == 'failure' && env.IS_MAIN == 'true'
        run: exit 1

  history:
    name: history
    needs: merge
    if: ${{ !cancelled() && needs.merge.outputs.keep == 'true' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write # to push the history's branch. This job runs none of the project's code
    outputs:
      commit: ${{ steps.push.outputs.commit }}
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: report
          path: ${{ runner.temp }}/site
      - name: Add the history to its branch
        id: push
        env:
          TOKEN: ${{ github.token }}
          PARENT: ${{ needs.merge.outputs.parent }}
        # The push is not forced, so it fails if another run has added to the history since.
        run: |
          cd "$RUNNER_TEMP/site"
          git init --quiet
          git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
          git config credential.helper "!f() { echo username=x-access-token; echo password=\$TOKEN; }; f"
          if [ -n "$PARENT" ]; then
            git fetch --quiet --depth=1 origin "$PARENT"
            git reset --quiet "$PARENT"
          fi
          git add history.json
          git -c user.name=leakmatrix -c user.email=leakmatrix@invalid commit --quiet --allow-empty \
            --message "Add run $GITHUB_RUN_ID, attempt $GITHUB_RUN_ATTEMPT"
          git push --quiet origin "HEAD:refs/heads/$HISTORY_BRANCH"
          echo "commit=$(git rev-parse HEAD)" >> "$GITHUB_OUTPUT"

  publish:
    name: publish
    needs: [merge, history]
    if: ${{ !cancelled() && needs.merge.outputs.page != '' && needs.history.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      pages: write # to publish the table
      id-token: write # to prove to Pages where it comes from
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.url }}
    steps:
      # Pages publishes a commit only once, and actions/deploy-pages always names the run's own:
      # https://github.com/actions/deploy-pages/issues/383. The history's commit is new each time.
      - name: Publish the table
        id: deploy
        env:
          TOKEN: ${{ github.token }}
          ARTIFACT: ${{ needs.merge.outputs.page }}
          COMMIT: ${{ needs.history.outputs.commit }}
        run: |
          call() { curl -sS --fail --retry 3 -H "Authorization: Bearer $1" "${@:2}"; }
          deployments=$GITHUB_API_URL/repos/$GITHUB_REPOSITORY/pages/deployments
          proof=$(call "$ACTIONS_ID_TOKEN_REQUEST_TOKEN" "$ACTIONS_ID_TOKEN_REQUEST_URL")
          made=$(jq '{artifact_id: (env.ARTIFACT | tonumber), pages_build_version: env.COMMIT, oidc_token: .value}' <<< "$proof" |
            call "$TOKEN" -H 'Content-Type: application/json' --data-binary @- "$deployments")
          echo "url=$(jq -r .page_url <<< "$made")" >> "$GITHUB_OUTPUT"
          while :; do
            status=$(call "$TOKEN" "$deployments/$(jq -r '.id // env.COMMIT' <<< "$made")" | jq -r .status)
            case $status in
              succeed) exit 0 ;;
              *_failed | *_cancelled | *_lost) echo "::error::Not published: $status."; exit 1 ;;
            esac
            sleep 5
          done
