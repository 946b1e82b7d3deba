name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.95 && rustup component add clippy rustfmt
      # The runner's own containerd package conflicts with Ubuntu's.
      - run: sudo apt-get remove --yes containerd.io
      # Real pods need root.
      - run: sudo env "PATH=$PATH" "HOME=$HOME" .ci/run
