name: Windows and macOS

on: [push, pull_request]

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        include:
          # Salt has no master on Windows, so the integration tests cannot run there.
          - os: windows-latest
            paths: tests/unit tests/functional tests/windows
          - os: macos-latest
            paths: tests/unit tests/functional tests/integration
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.15"
      - run: python -m pip install "nox[uv]"
      - run: nox -s tests -- ${{ matrix.paths }}
        env:
          # The tests that need Linux may skip here.
          CI: ""
