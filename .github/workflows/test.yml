name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  suite:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { tox: lint, python: "3.11" }
          - { tox: oldest, python: "3.10" }
          - { tox: newest, python: "3.14" }
          - { tox: next, python: "3.15" }
          - { tox: package, python: "3.11" }
          - { tox: cuda-simulated, python: "3.11" }
          - { tox: full, python: "3.12" }
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
          allow-prereleases: true
      - run: pip install tox
      - run: tox -e ${{ matrix.tox }}

  coverage:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: pip install tox
      - run: tox -e coverage

  matrix:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.10", "3.13", "3.14"]
        torch: ["2.13.0", "2.14.1"]
        protocols: ["0-1", "2-5"]
        include:
          - { os: ubuntu-latest, python: "3.11", torch: "2.7.1", protocols: "2-5" }
          - { os: ubuntu-latest, python: "3.13", torch: "2.16.0", protocols: "0-5" }
    env:
      TORCH_VERSION: ${{ matrix.torch }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: pip install tox
      - run: tox -e matrix -- --roundtrip-protocols=${{ matrix.protocols }}

  systems:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
        python: ["3.10", "3.14"]
        torch: ["2.13.0"]
        include:
          - { os: ubuntu-latest, python: "3.11", torch: "2.7.1" }
    env:
      TORCH_VERSION: ${{ matrix.torch }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: pip install tox
      - run: tox -e systems
