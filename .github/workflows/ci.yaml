name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  make:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [lint, test RACE=1, e2e, e2e-inherited, e2e-install]
    steps:
      - uses: actions/checkout@v4
        with:
          # The version comes from the tags, and the latest release is built from its commit.
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - uses: opentofu/setup-opentofu@v1
        with:
          tofu_version: 1.11.5
          tofu_wrapper: false
      - uses: actions/cache@v4
        with:
          path: ~/.cache/eyewall
          key: tools-${{ matrix.target }}-${{ hashFiles('test/tools/**') }}
      - run: make ${{ matrix.target }}
