name: Tiffin review
description: Reviews a pull request in sandboxes, or posts that review. Give each step a job of its own.

inputs:
  step:
    description: >-
      "review" runs the change's code, and needs a checkout with its whole history.
      "post" holds the token, and runs none of that code.
    default: review
  model:
    description: For review, a model as PROVIDER:NAME, with its key in the step's env. The default is none.
    default: ""
  fix:
    description: For review, "true" has the model write a patch, which post then suggests.
    default: "false"
  args:
    description: For review, more arguments of tiffin-review, one a line.
    default: ""
  token:
    description: For post, a token that can write to pull requests.
    default: ""

runs:
  using: composite
  steps:
    - name: Check the inputs
      shell: bash
      env:
        STEP: ${{ inputs.step }}
        HAS_TOKEN: ${{ inputs.token != '' }}
      run: |
        case "$STEP $HAS_TOKEN" in
          "review false" | "post true") ;;
          *) echo "::error::step must be review, with no token, or post, with one"; exit 1 ;;
        esac
        echo "TIFFIN_REVIEW_PATH=$PATH" >>"$GITHUB_ENV"

    - uses: actions/setup-go@v6
      with:
        go-version: "1.26"
        cache: false
    - name: Build Tiffin
      shell: bash
      run: make -C "$GITHUB_ACTION_PATH/../.." build

    - name: Review
      if: inputs.step == 'review'
      shell: bash
      env:
        BASE: ${{ github.event.pull_request.base.sha }}
        HEAD: ${{ github.event.pull_request.head.sha }}
        TITLE: ${{ github.event.pull_request.title }}
        BODY: ${{ github.event.pull_request.body }}
        MODEL: ${{ inputs.model }}
        FIX: ${{ inputs.fix }}
        ARGS: ${{ inputs.args }}
      run: |
        bin=$GITHUB_ACTION_PATH/../../bin
        out=$RUNNER_TEMP/tiffin-review
        mkdir -p "$out"
        sudo "$bin/tiffin" doctor --fix

        flags=(--verbose --base "$BASE" --head "$HEAD" --output "markdown=$GITHUB_STEP_SUMMARY")
        flags+=(--output "json=$out/report.json" --output "sarif=$out/report.sarif")
        if [ -n "$MODEL" ]; then
          flags+=(--model "$MODEL" --description "$TITLE"$'\n\n'"${BODY:0:20000}")
          if [ "$FIX" = true ]; then
            flags+=(--fix --fix-output "$out/fix.patch")
          fi
        fi
        while IFS= read -r argument; do
          [ -z "$argument" ] || flags+=("$argument")
        done <<<"$ARGS"
        # The project's own toolchains come first again, and not the Go that built Tiffin.
        PATH=$TIFFIN_REVIEW_PATH "$bin/tiffin-review" "${flags[@]}"
    - uses: actions/upload-artifact@v4
      if: ${{ !cancelled() && inputs.step == 'review' }}
      with:
        name: tiffin-review
        path: ${{ runner.temp }}/tiffin-review
        overwrite: true

    - uses: actions/download-artifact@v5
      if: inputs.step == 'post'
      with:
        name: tiffin-review
        path: ${{ runner.temp }}/tiffin-review
        run-id: ${{ github.event.workflow_run.id || github.run_id }}
        github-token: ${{ github.event.workflow_run.id && inputs.token || '' }}
    - name: Post
      if: inputs.step == 'post'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        COMMIT: ${{ github.event.pull_request.head.sha || github.event.workflow_run.head_sha }}
        NUMBER: ${{ github.event.pull_request.number }}
      run: >-
        "$GITHUB_ACTION_PATH/../../bin/tiffin-review" post --commit "$COMMIT" ${NUMBER:+--pr "$NUMBER"}
        "$RUNNER_TEMP/tiffin-review/report.json"
