name: Set up softwave
description: Puts an AMD GPU in software in ROCm's place, for the rest of the job

inputs:
  gpu:
    description: The GPU to be, by target or product
    default: ""
  devices:
    description: How many GPUs programs see
    default: ""
  components:
    description: What `softwave install` adds, separated by spaces, such as "headers rocsparse"
    default: ""
  rocm:
    description: The folder of a ROCm whose compiler and libraries are kept
    default: ""
  prefix:
    description: Where to lay the SDK out, for builds that have a path written into them
    default: ""
  extras:
    description: The package's extras, separated by commas, such as "torch,triton"
    default: ""
  python-version:
    description: A Python to set up first. The default is the one on PATH
    default: ""

runs:
  using: composite
  steps:
    - if: inputs.python-version
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}

    - id: install
      name: Install softwave
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
        COMPONENTS: ${{ inputs.components }}
      run: |
        python3 -m pip install --quiet "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}"
        {
          echo "SOFTWAVE_CACHE_DIR=$RUNNER_TEMP/softwave/cache"
          echo "SOFTWAVE_DATA_DIR=$RUNNER_TEMP/softwave/data"
        } >>"$GITHUB_ENV"
        # Which packages fit depends on the system and on the release that softwave stands in for.
        release=$(cat /etc/os-release "$GITHUB_ACTION_PATH/src/softwave/release.py")
        echo "components-key=$(sha256sum <<<"$release $COMPONENTS" | cut -c-16)" >>"$GITHUB_OUTPUT"

    - if: inputs.components
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/softwave/data
        key: softwave-components-${{ steps.install.outputs.components-key }}

    # The key is new for each commit, so that new translations are saved. An entry's own name
    # covers all that it depends on, so the latest cache of this job and GPU is always safe.
    - uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/softwave/cache
        key: softwave-cache-${{ github.job }}-${{ inputs.gpu }}-${{ github.sha }}
        restore-keys: softwave-cache-${{ github.job }}-${{ inputs.gpu }}-

    - if: inputs.components
      name: Install AMD's packages
      shell: bash
      env:
        COMPONENTS: ${{ inputs.components }}
      run: |
        read -rd '' -a components <<<"$COMPONENTS" || true
        python3 -P -m softwave.cli install -- "${components[@]}"

    - name: Set the environment
      shell: bash
      env:
        GPU: ${{ inputs.gpu }}
        DEVICES: ${{ inputs.devices }}
        ROCM: ${{ inputs.rocm }}
        PREFIX: ${{ inputs.prefix }}
      run: |
        exports=$(python3 -P -m softwave.cli env ${GPU:+"--gpu=$GPU"} \
          ${DEVICES:+"--devices=$DEVICES"} ${ROCM:+"--rocm=$ROCM"} ${PREFIX:+"--prefix=$PREFIX"})
        path_before=$PATH
        eval "$exports"
        for name in $(grep -oP '^export \K\w+' <<<"$exports" | grep -vx PATH); do
          printf '%s<<SOFTWAVE_END\n%s\nSOFTWAVE_END\n' "$name" "${!name}"
        done >>"$GITHUB_ENV"
        # The runner puts each line in front of the one before.
        tr : '\n' <<<"${PATH%":$path_before"}" | tac >>"$GITHUB_PATH"
