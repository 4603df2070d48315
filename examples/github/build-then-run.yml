name: Build here, run there
on: [push]

env:
  RLIT_WHEEL: ${{ vars.RLIT_WHEEL }}

jobs:
  build:
    runs-on: [self-hosted, linux]
    steps:
      - uses: actions/checkout@v5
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
      - run: rlit -v --backend hip --mode run-only --archive builds.tar.gz --require-device .
