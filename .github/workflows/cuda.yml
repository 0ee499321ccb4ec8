name: cuda

on:
  workflow_dispatch:
    inputs:
      runner:
        description: The label of a runner that has an NVIDIA GPU
        default: gpu
        required: true

permissions:
  contents: read

jobs:
  cuda:
    runs-on: ${{ inputs.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install tox
      # With this flag a missing GPU is an error, so the job can't pass by skipping.
      - run: tox -e cuda -- --roundtrip-devices=cuda
