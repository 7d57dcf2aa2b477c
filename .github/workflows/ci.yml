name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04 # has Chrome, which the tests of the page need
    timeout-minutes: 90
    steps:
      - name: Make room for torch's CUDA libraries and the pretrained models
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /opt/ghc /usr/local/.ghcup
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install Java, for METEOR
        uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - name: Install micromamba, for MongoDB
        uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
      - run: echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
      - name: Keep the pretrained models between runs
        uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface/hub
          key: models-${{ hashFiles('tell/encoders/frozen.py', 'tests/support.py') }}
          restore-keys: models-
      - run: .ci/run
        env:
          PIP_NO_CACHE_DIR: "1" # it would keep a second copy of torch
