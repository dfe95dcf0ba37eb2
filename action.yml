name: leakmatrix
description: Fail a pull request only if it leaks more than its base does

inputs:
  tier:
    description: Which cells to take; pr and pairs take a few for a quick run, and all gives every cell a full run
    default: pr
  args:
    description: Further arguments to `leakmatrix compare`, quoted as in a shell
    default: ""
  file:
    description: The matrix file
    default: matrix.yaml
  image:
    description: An image that the engine already has. Each side is built on top of it, with no network
    default: ""
  python:
    description: The interpreter of an environment to use in the same way, or the one in `image`
    default: ""
  base:
    description: The git ref to compare with. By default, what the event's change was made on
    default: ""
  name:
    description: Tells apart the comments, caches and artifacts of several jobs. By default, the job's id
    default: ""
  token:
    description: Fetches the base and its submodules. Give the checkout's, if that has one of its own
    default: ${{ github.token }}
  plan:
    description: Compare nothing, and give the output `gpu` for these drivers, or for `all`
    default: ""

outputs:
  gpu:
    description: With `plan`, a JSON list of the GPU machines, each with its `name` and `labels`
    value: ${{ steps.plan.outputs.gpu }}
  report:
    description: The folder with the report
    value: ${{ steps.base.outputs.report }}

runs:
  using: composite
  steps:
    # In a `container:` job only the variables hold the right paths, and the image may have an old
    # Python, or settings for its own packages.
    - name: Install leakmatrix
      shell: bash
      run: |
        fail() { echo "::error::leakmatrix needs $1. Add that to the job's image, or install it before the checkout."; exit 2; }
        command -v git > /dev/null || fail "git 2.31 or later"
        unset PYTHONHOME PYTHONPATH PIP_CONSTRAINT PIP_PREFIX PIP_TARGET PIP_USER UV_CONSTRAINT UV_PYTHON
        cd "$RUNNER_TEMP"
        if ! { python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' && python3 -m venv leakmatrix-venv; } > /dev/null; then
          python3 -m pip install --quiet --upgrade --target leakmatrix-uv uv || fail "python3 with pip"
          leakmatrix-uv/bin/uv venv --quiet --clear --seed --no-project --python '>=3.11,<3.15' leakmatrix-venv
        fi
        leakmatrix-venv/bin/pip install --quiet --no-compile "$GITHUB_ACTION_PATH"

    - name: List the GPU machines
      id: plan
      if: inputs.plan != ''
      shell: bash
      env:
        FILE: ${{ inputs.file }}
        DRIVERS: ${{ inputs.plan }}
      run: exec "$RUNNER_TEMP/leakmatrix-venv/bin/python" -I -m leakmatrix.compare.action plan

    # A step of its own, so that the code under test does not run with the token.
    - name: Fetch the base
      id: base
      if: inputs.plan == ''
      shell: bash
      env:
        FILE: ${{ inputs.file }}
        BASE: ${{ inputs.base }}
        NAME: ${{ inputs.name || github.job }}
        TOKEN: ${{ inputs.token }}
      run: exec "$RUNNER_TEMP/leakmatrix-venv/bin/python" -I -m leakmatrix.compare.action base

    # A self-hosted runner keeps its cache on its own disk, but a job's container is thrown away.
    - if: inputs.plan == '' && (runner.environment != 'self-hosted' || job.container.id)
      id: restore
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.base.outputs.kept }}
        key: ${{ steps.base.outputs.key }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.base.outputs.key }}-

    # With exec, the signal that cancels a job reaches leakmatrix and not only bash.
    - name: Compare with the base
      if: inputs.plan == ''
      shell: bash
      env:
        FILE: ${{ inputs.file }}
        BASE: ${{ steps.base.outputs.commit }}
        REPORT: ${{ steps.base.outputs.report }}
        TIER: ${{ inputs.tier }}
        ARGS: ${{ inputs.args }}
        IMAGE: ${{ inputs.image }}
        INTERPRETER: ${{ inputs.python }}
        CONTAINER: ${{ job.container.id }}
      run: exec "$RUNNER_TEMP/leakmatrix-venv/bin/python" -I -m leakmatrix.compare.action compare

    - name: Write the summary and the comment
      if: ${{ !cancelled() && inputs.plan == '' }}
      shell: bash
      env:
        NAME: ${{ inputs.name || github.job }}
        REPORT: ${{ steps.base.outputs.report }}
        TOKEN: ${{ github.token }}
      run: exec "$RUNNER_TEMP/leakmatrix-venv/bin/python" -I -m leakmatrix.compare.action report

    # Also when a newer push has cancelled this one: it need not measure the base again.
    - if: always() && steps.restore.outcome == 'success'
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        path: ${{ steps.base.outputs.kept }}
        key: ${{ steps.base.outputs.key }}-${{ github.run_id }}-${{ github.run_attempt }}

    - if: ${{ !cancelled() && steps.base.outcome == 'success' }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ steps.base.outputs.artifact }}
        path: ${{ steps.base.outputs.report }}
        overwrite: true
