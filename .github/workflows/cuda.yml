name: cuda

on:
  workflow_dispatch:
    inputs:
      runner:
        description: The label of a runner that has an NVIDIA GPU and runner version 2.327.1 or later
        default: gpu
        required: true

permissions:
  contents: read

jobs:
  cuda:
    runs-on: ${{ inputs.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: pip install tox
      # With this flag a missing GPU is an error, so the job can't pass by skipping.
      - run: tox -e cuda -- --roundtrip-devices=cuda
