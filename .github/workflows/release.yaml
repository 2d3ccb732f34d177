name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  publish:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-go@v7
        with:
          # The latest patch. go-version-file would install the oldest that go.mod allows, without its security fixes.
          go-version: "1.26"
          check-latest: true
      - name: Check that the tag is the chart's version
        run: test "$GITHUB_REF_NAME" = "v$(sed -n 's/^appVersion. //p' charts/trustloom/Chart.yaml)"
      - name: Check for known vulnerabilities
        run: go run golang.org/x/vuln/cmd/govulncheck@v1.11.0 ./cmd/trustloom
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq buildah
      - run: make dist
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
