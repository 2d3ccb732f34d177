name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    # The checks need Debian's packages, and the end-to-end tests start a kubelet and containerd.
    container:
      # This tag follows the latest patch of Go 1.26.
      image: golang:1.26-bookworm
      options: --privileged --cgroupns=host --volume /tmp
    steps:
      - uses: actions/checkout@v7
        with:
          # Earlier releases are built from the history.
          fetch-depth: 0
      - run: git config --global --add safe.directory "$PWD" && apt-get update -qq && apt-get install -y -qq bzip2
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run
      - name: The end-to-end tests that .ci/run leaves out
        run: make e2e E2E='./test/e2e/faults ./test/e2e/harmless ./test/e2e/operations ./test/e2e/release'
      - name: One benchmark, whose figures decide nothing
        run: make bench BENCH=Admission/default
  vulnerabilities:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          go-version: "1.26"
          check-latest: true
      - run: go run golang.org/x/vuln/cmd/govulncheck@v1.11.0 ./cmd/trustloom
