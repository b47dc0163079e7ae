# A tag such as v1.2.3 makes a draft release, which a maintainer reads and publishes.
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

env:
  RUSTUP_TOOLCHAIN: "1.95.0"

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - name: Check that the tag is the crate's version
        run: |
          id=$(cargo pkgid --locked --package keyfold)
          version=${id##*[#@]}
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The crate is at $version, so the tag must be v$version." >&2
            exit 1
          fi
      - name: Check the dependencies
        run: |
          cargo install --locked cargo-deny@0.19.0
          cargo deny --locked --workspace check advisories licenses bans sources
      - name: Allow the user namespaces that the sandbox needs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Test
        run: cargo test --locked

  build:
    needs: check
    strategy:
      fail-fast: false
      matrix:
        # Linux is built and tried in an image with glibc 2.28, so that it runs on that and later ones.
        include:
          - target: x86_64-unknown-linux-gnu
            runner: ubuntu-24.04
            image: quay.io/pypa/manylinux_2_28_x86_64
          - target: aarch64-unknown-linux-gnu
            runner: ubuntu-24.04-arm
            image: quay.io/pypa/manylinux_2_28_aarch64
          - target: aarch64-apple-darwin
            runner: macos-15
            image: ""
          - target: x86_64-apple-darwin
            runner: macos-15-intel
            image: ""
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.image }}
    timeout-minutes: 120
    permissions:
      contents: read
    env:
      TARGET: ${{ matrix.target }}
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Add rustup and Python to the image
        if: runner.os == 'Linux'
        run: |
          export CARGO_HOME=/opt/cargo RUSTUP_HOME=/opt/rustup
          curl --proto '=https' --fail --silent --show-error https://sh.rustup.rs |
            sh -s -- -y --no-modify-path --default-toolchain none
          printf '%s\n' "CARGO_HOME=$CARGO_HOME" "RUSTUP_HOME=$RUSTUP_HOME" >>"$GITHUB_ENV"
          printf '%s\n' "$CARGO_HOME/bin" /opt/python/cp312-cp312/bin >>"$GITHUB_PATH"
      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update
      - name: Build the command
        run: cargo build --locked --release --package keyfold --target "$TARGET"
      - name: Pack the archive
        run: |
          name=keyfold-${GITHUB_REF_NAME#v}-$TARGET
          stage=$RUNNER_TEMP/stage/$name
          mkdir -p dist "$stage"/{completions,licenses,man}
          cp "target/$TARGET/release/keyfold" CHANGELOG.md LICENSE-APACHE LICENSE-MIT README.md "$stage"
          "$stage/keyfold" man "$stage/man"
          test -s "$stage/man/keyfold.1"
          for pair in bash:keyfold.bash elvish:keyfold.elv fish:keyfold.fish powershell:_keyfold.ps1 zsh:_keyfold; do
            "$stage/keyfold" completions "${pair%:*}" >"$stage/completions/${pair#*:}"
          done

          # The licence of each crate that is linked in, and the notices that it ships.
          cargo tree --locked --package keyfold --target "$TARGET" --edges normal,no-proc-macro --prefix none \
            --format '{p} {l}' | sed '/^keyfold[ -]/d; s/ (\*)$//' | sort -u >"$stage/licenses/INDEX"
          while read -r crate version _; do
            mkdir "$stage/licenses/$crate-${version#v}"
            find "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$crate-${version#v}" -maxdepth 1 \
              \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'copyright*' -o -iname 'notice*' \) \
              -exec cp -R {} "$stage/licenses/$crate-${version#v}" \;
          done <"$stage/licenses/INDEX"

          # COPYFILE_DISABLE keeps macOS from adding its ._ files.
          COPYFILE_DISABLE=1 tar -czf "dist/$name.tar.gz" -C "$RUNNER_TEMP/stage" "$name"
      - name: Build the wheel
        run: |
          python3 -m venv "$RUNNER_TEMP/builder"
          "$RUNNER_TEMP/builder/bin/pip" install maturin==1.17.3
          options=(--release --target "$TARGET" --manifest-path crates/python/Cargo.toml --out dist)
          if [ "$RUNNER_OS" = Linux ]; then options+=(--compatibility manylinux_2_28); fi
          KEYFOLD_BINARY=$PWD/target/$TARGET/release/keyfold "$RUNNER_TEMP/builder/bin/maturin" build "${options[@]}"
      - name: Run the README's example with the archive and the wheel
        run: |
          home=$RUNNER_TEMP/home
          mkdir -p "$home/archive"
          cp -R profiles "$home"
          example=$(sed -n "/^cargo run .* run -p acme -c '\(.*\)'$/{s//\1/p;q;}" README.md)
          awk '/^```text$/ { inside = 1; next } inside && /^```$/ { exit } inside' README.md >"$home/expected"
          test -n "$example"
          test -s "$home/expected"
          tar -xzf dist/*.tar.gz -C "$home/archive" --strip-components 1
          python3 -m venv "$home/wheel"
          "$home/wheel/bin/pip" install --no-index dist/*.whl

          cd "$home"
          check() {
            output=$(env -i PATH=/usr/bin:/bin "$@" "$example")
            diff -u expected - <<<"$output"
          }
          check archive/keyfold --home . run -p acme -c
          check wheel/bin/keyfold --home . run -p acme -c
          check wheel/bin/python -I -c 'import sys, keyfold; print(keyfold.Broker(home=".").run("acme", sys.argv[1]).stdout)'
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: dist/
          if-no-files-found: error

  # The one job that can write runs none of the project's code.
  draft:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - name: Draft the release
        working-directory: dist
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- *.tar.gz *.whl >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "keyfold ${GITHUB_REF_NAME#v}" \
            --notes 'CHANGELOG.md, in each archive, has the changes and the steps to upgrade.' ./*
