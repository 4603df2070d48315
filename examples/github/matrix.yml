name: GPU tests
on: [push]

env:
  RLIT_WHEEL: ${{ vars.RLIT_WHEEL }}
  RLIT_PREPARE: "true"
  RLIT_TESTS: .

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx install --force "$RLIT_WHEEL"
      - run: eval "$RLIT_PREPARE"
      # The last run's results. Every job must read the same file, so it is passed on as an artifact.
      - uses: actions/cache/restore@v4
        with:
          path: rlit.json
          key: rlit-results-${{ github.run_id }}
          restore-keys: rlit-results-
      - run: |
          test -s rlit.json || echo '{"tests": []}' > rlit.json
      - uses: actions/upload-artifact@v4
        with:
          name: timings
          path: rlit.json
          overwrite: true
      - id: plan
        run: |
          matrix=$(rlit --emit-matrix github --shards 2 --timings rlit.json --require-device -v ${{ env.RLIT_TESTS }})
          echo "matrix=$matrix" >> "$GITHUB_OUTPUT"

  test:
    needs: plan
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx install --force "$RLIT_WHEEL"
      - run: eval "$RLIT_PREPARE"
      - uses: actions/download-artifact@v5
        with:
          name: timings
      - run: rlit -o ${{ matrix.name }}.json ${{ matrix.args }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results-${{ matrix.name }}
          path: ${{ matrix.name }}.json
          overwrite: true

  report:
    needs: test
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - run: pipx install --force "$RLIT_WHEEL"
      - uses: actions/download-artifact@v5
        with:
          pattern: results-*
          path: results
          merge-multiple: true
      - run: rlit --merge results/*.json -v -o rlit.json --html rlit.html
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: rlit.json
          key: rlit-results-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: rlit.*
          overwrite: true
