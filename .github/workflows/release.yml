# A tag such as v0.1.0 makes a draft release: wheels and a plain archive.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-latest }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      # glibc rather than musl: a static binary cannot load the GPU runtimes.
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: 2_28
          args: --release --out wheels
      - name: Try the wheel, and pack its binary with the generated files
        env:
          NAME: rlit-${{ github.ref_name }}-${{ matrix.target }}
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --no-index wheels/*.whl
          PATH=$RUNNER_TEMP/venv/bin:$PATH
          rlit --version | grep -Fw "${GITHUB_REF_NAME#v}"
          (cd "$(mktemp -d)" && rlit --init && rlit --min-run 1 .)

          generate() { rlit --generate "$1" | install -D -m 644 /dev/stdin "$NAME/share/$2"; }
          generate man man/man1/rlit.1
          generate bash bash-completion/completions/rlit
          generate zsh zsh/site-functions/_rlit
          generate fish fish/vendor_completions.d/rlit.fish
          generate schema rlit/lit.cfg.schema.json
          install -D "$RUNNER_TEMP/venv/bin/rlit" "$NAME/bin/rlit"
          cp -r cmake LICENSE "$NAME/share/rlit"
          cp -r include "$NAME"
          mkdir dist
          cp wheels/*.whl dist
          tar -czf "dist/$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist

  release:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
