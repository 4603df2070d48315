name: Build here, run there
on: [push]

env:
  RLIT_WHEEL: ${{ vars.RLIT_WHEEL }}

jobs:
  build:
    # Building needs a compiler, and no GPU.
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: sudo apt-get update && sudo apt-get install -y hipcc
      - run: pipx install --force "$RLIT_WHEEL"
      - run: rlit -v --backend hip --mode build-only --arch gfx90a,gfx1100 --archive builds.tar.gz .
      - uses: actions/upload-artifact@v4
        with:
          name: builds
          path: builds.tar.gz

  run:
    needs: build
    strategy:
      fail-fast: false
      matrix:
        arch: [gfx90a, gfx1100]
    runs-on: ${{ fromJSON(format('["self-hosted", "{0}"]', matrix.arch)) }}
    steps:
      - uses: actions/checkout@v5
      - run: pipx install --force "$RLIT_WHEEL"
      - uses: actions/download-artifact@v5
        with:
          name: builds
      # This job's last results. The cache saves the new ones when the job succeeds.
      - uses: actions/cache@v4
        with:
          path: rlit.json
          key: rlit-${{ matrix.arch }}-${{ github.run_id }}
          restore-keys: rlit-${{ matrix.arch }}-
      - run: |
          test -s rlit.json || echo '{"tests": []}' > rlit.json
          rlit -v --backend hip --mode run-only --archive builds.tar.gz --require-device --timings rlit.json -o rlit.json .
