name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 0" # Sundays
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # Debian 12, whose builds of AMD's libraries the tests know.
    container: python:${{ matrix.python }}-bookworm
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  sweep:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-24.04
    container: python:3.13-bookworm
    timeout-minutes: 350
    strategy:
      fail-fast: false
      matrix:
        sweep: [tests, instructions, programs, fuzz]
    steps:
      - uses: actions/checkout@v4
      - run: .ci/install
      - run: scripts/sweep ${{ matrix.sweep }}
