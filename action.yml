name: hopspec
description: Judge a Responses API gateway or vendor, write the job summary, and keep the reports.
branding:
  icon: check-circle
  color: green

inputs:
  command:
    description: "`check` for a gateway, `certify` for a vendor."
    default: check
  target:
    description: For `check`, a target file or a built-in name.
    default: ""
  url:
    description: The base URL of a vendor, or of a gateway that is already running.
    default: ""
  model:
    description: The model to call at `url`.
    default: ""
  api-key:
    description: The key for `url`. It is passed in the environment, and reaches no report.
    default: ""
  args:
    description: Further arguments, such as `--strict -k 'failover/*'`. Quotes group words, and nothing is expanded.
    default: ""
  working-directory:
    description: Where the command runs.
    default: .
  artifact:
    description: The name of the artifact that keeps the reports, unique within a run. Empty keeps none.
    default: hopspec-reports

outputs:
  status:
    description: 0 conformant, 1 violations, 2 could not judge.
    value: ${{ steps.judge.outputs.status }}
  reports:
    description: The folder with report.json, report.xml, report.html and report.md.
    value: ${{ steps.judge.outputs.reports }}

runs:
  using: composite
  steps:
    # A hopspec that the job has installed is preferred: it shares the gateway's Python and sees its scenarios.
    - id: find
      shell: bash
      run: echo "program=$(command -v hopspec)" >>"$GITHUB_OUTPUT"

    - id: python
      if: steps.find.outputs.program == ''
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false

    - id: install
      if: steps.find.outputs.program == ''
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/hopspec-venv"
        "$RUNNER_TEMP/hopspec-venv/bin/pip" install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        echo "program=$RUNNER_TEMP/hopspec-venv/bin/hopspec" >>"$GITHUB_OUTPUT"

    # Inputs come through the environment, so that none of them is read as shell code.
    - id: judge
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        HOPSPEC_PROGRAM: ${{ steps.find.outputs.program || steps.install.outputs.program }}
        HOPSPEC_COMMAND: ${{ inputs.command }}
        HOPSPEC_TARGET: ${{ inputs.target }}
        HOPSPEC_URL: ${{ inputs.url }}
        HOPSPEC_MODEL: ${{ inputs.model }}
        HOPSPEC_API_KEY: ${{ inputs.api-key }}
        HOPSPEC_ARGS: ${{ inputs.args }}
      run: |
        reports=$(mktemp -d "$RUNNER_TEMP/hopspec-reports.XXXXXX")
        case "$HOPSPEC_COMMAND" in
          check) set -- --log "$reports/gateway.log" ${HOPSPEC_URL:+--url "$HOPSPEC_URL"} ;;
          certify) set -- ${HOPSPEC_URL:+"$HOPSPEC_URL"} ;;
          *) echo "::error::The input 'command' is check or certify."; exit 2 ;;
        esac
        if [ -n "${HOPSPEC_ARGS//[[:space:]]/}" ]; then
          words=$(xargs printf '%s\n' <<<"$HOPSPEC_ARGS")
          while IFS= read -r word; do set -- "$@" "$word"; done <<<"$words"
        fi
        status=0
        "$HOPSPEC_PROGRAM" "$HOPSPEC_COMMAND" "$@" ${HOPSPEC_TARGET:+"$HOPSPEC_TARGET"} \
          ${HOPSPEC_MODEL:+--model "$HOPSPEC_MODEL"} ${HOPSPEC_API_KEY:+--api-key-env HOPSPEC_API_KEY} \
          --json "$reports/report.json" --junit "$reports/report.xml" \
          --html "$reports/report.html" --markdown "$reports/report.md" || status=$?
        if [ -s "$reports/report.md" ]; then
          cat "$reports/report.md" >>"$GITHUB_STEP_SUMMARY"
        else
          echo "hopspec made no report (exit status $status). The step's log says why." >>"$GITHUB_STEP_SUMMARY"
        fi
        printf 'status=%s\nreports=%s\n' "$status" "$reports" >>"$GITHUB_OUTPUT"
        exit "$status"

    - if: ${{ !cancelled() && inputs.artifact != '' && steps.judge.outputs.reports != '' }}
      uses: actions/upload-artifact@v5
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.judge.outputs.reports }}
        if-no-files-found: ignore
