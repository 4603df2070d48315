name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      sycl:
        description: Also run the SYCL tests (downloads 3.4 GB)
        type: boolean

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # .ci/install names the packages of Debian 12.
    container:
      image: rust:1.95-bookworm
      options: --init --cap-add SYS_PTRACE
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
      - run: bash .ci/run
      - run: bash .ci/run sycl
        if: inputs.sycl
