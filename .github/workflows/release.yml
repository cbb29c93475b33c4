# Publishes the binaries that the action downloads, for a tag such as v0.1.0.
name: release
on:
  push:
    tags: ["v[0-9]*"]
permissions: {}
jobs:
  build:
    strategy:
      matrix:
        # The oldest runners, so that the binary's C library is found on all of them.
        runner: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 40
    permissions: {contents: read}
    steps:
      - uses: actions/checkout@v6
        with: {persist-credentials: false}
      - name: Build
        run: |
          cargo build --locked --profile dist --package harness
          test "$(target/dist/harness --version)" = "harness ${GITHUB_REF_NAME#v}"
          name="harness-$(uname -m)-linux"
          install -D target/dist/harness "dist/$name"
          cd dist && sha256sum "$name" >"$name.sha256"
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.runner }}
          path: dist
  publish:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions: {contents: write}
    steps:
      - uses: actions/download-artifact@v7
        with: {path: dist, merge-multiple: true}
      - name: Publish
        run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
