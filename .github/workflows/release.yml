# A tag such as v0.2.0 becomes a GitHub release, with a binary for each system.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, system: linux-x86_64 }
          - { runner: ubuntu-24.04-arm, system: linux-arm64 }
          - { runner: macos-15-intel, system: macos-x86_64 }
          - { runner: macos-15, system: macos-arm64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - name: Check that the tag is the crate's version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

      - name: Install the Rust that Cargo.toml names
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          rustup toolchain install "$rust" --profile minimal --no-self-update
          rustup default "$rust"

      - run: cargo build --release --locked

      - name: Run the examples' tests with the binary
        run: OPENCLAW_STATE_DIR="$RUNNER_TEMP/state" target/release/openclaw rules test --rules rules

      - name: Pack
        env:
          NAME: openclaw-${{ github.ref_name }}-${{ matrix.system }}
          # Keeps macOS's tar from adding ._ files.
          COPYFILE_DISABLE: "1"
        run: |
          mkdir dist "$NAME"
          cp -R target/release/openclaw LICENSE deploy "$NAME"
          tar -czf "dist/$NAME.tar.gz" "$NAME"

      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.system }}
          path: dist/*.tar.gz
          if-no-files-found: error
          retention-days: 1

  # The only job that may write, and it runs no code from the repository or its dependencies.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          merge-multiple: true

      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          IS_PRERELEASE: ${{ contains(github.ref_name, '-') }}
        run: |
          sha256sum openclaw-*.tar.gz > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" openclaw-*.tar.gz SHA256SUMS \
            --verify-tag --prerelease="$IS_PRERELEASE" --title "$GITHUB_REF_NAME" \
            --notes "See [the changelog](${GITHUB_SERVER_URL}/${GH_REPO}/blob/${GITHUB_REF_NAME}/CHANGELOG.md)."
