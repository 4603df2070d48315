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
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-latest, programs: bin }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, programs: bin }
          - { target: x86_64-pc-windows-msvc, runner: windows-latest, programs: Scripts, exe: .exe }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    steps:
      # The binary holds scripts, whose line ends must be the same on every platform.
      - run: git config --global core.autocrlf false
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
          PROGRAMS: venv/${{ matrix.programs }}
          RLIT: rlit${{ matrix.exe }}
        run: |
          python -m venv venv
          "$PROGRAMS/pip" install --no-index wheels/*.whl
          PATH=$PWD/$PROGRAMS:$PATH
          rlit --version | grep -Fw "${GITHUB_REF_NAME#v}"
          (cd "$(mktemp -d)" && rlit --init && rlit --min-run 1 .)

          generate() { mkdir -p "$NAME/share/${2%/*}" && rlit --generate "$1" >"$NAME/share/$2"; }
          generate man man/man1/rlit.1
          generate bash bash-completion/completions/rlit
          generate zsh zsh/site-functions/_rlit
          generate fish fish/vendor_completions.d/rlit.fish
          generate schema rlit/lit.cfg.schema.json
          install -D "$PROGRAMS/$RLIT" "$NAME/bin/$RLIT"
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
