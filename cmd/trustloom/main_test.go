package main

import (
	"bytes"
	"strings"
	"testing"
)

func TestExitStatusTellsUsageFromBadInput(t *testing.T) {
	for _, test := range []struct {
		args   string
		status int
		stderr string
	}{
		{"version", exitFine, ""},
		{"version extra", exitUsage, "trustloom version --help"},
		{"version --colour", exitUsage, "unknown flag: --colour"},
		{"apply-crds", exitUsage, "requires at least 1 arg"},
		{"apply-crds ../../charts/trustloom/Chart.yaml", exitFinding, "Chart.yaml is not a CustomResourceDefinition"},
		{"status --kubeconfig missing", exitCouldNotLook, "no such file"},
		{"cleanup --kubeconfig missing", exitCouldNotLook, "no such file"},
		{"vers1on", exitUsage, "Did you mean this?"},
	} {
		var stdout, stderr bytes.Buffer
		status := run(strings.Fields(test.args), strings.NewReader(""), &stdout, &stderr)
		if status != test.status || !strings.Contains(stderr.String(), test.stderr) {
			t.Errorf("trustloom %s: status %d and %q, want %d and %q", test.args, status, &stderr, test.status, test.stderr)
		}
	}
}
