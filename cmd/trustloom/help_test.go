package main

import (
	"bytes"
	"strings"
	"testing"
)

func printed(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if status := run(args, strings.NewReader(""), &stdout, &stderr); status != exitFine {
		t.Fatalf("trustloom %q: status %d: %s", args, status, &stderr)
	}
	return stdout.String()
}

func TestHelpIsShortAndNarrow(t *testing.T) {
	help := map[string]string{"trustloom": printed(t, "--help"), "the options": printed(t, "options")}
	for _, verb := range newRootCommand().Commands() {
		if !verb.Hidden {
			help[verb.Name()] = printed(t, verb.Name(), "--help")
		}
	}
	for name, text := range help {
		for line := range strings.Lines(text) {
			if len(strings.TrimRight(line, "\n")) > helpWidth {
				t.Errorf("the help of %s is too wide: %s", name, line)
			}
		}
		if lists := strings.Contains(text, "--kubeconfig"); lists != (name == "the options") {
			t.Errorf("the help of %s lists the connection flags: %t", name, lists)
		}
	}
	if strings.Contains(help["trustloom"], "node-agent") || !strings.Contains(help["status"], "trustloom options") {
		t.Errorf("the help should hide the chart's commands, and point to the options:\n%s%s", help["trustloom"], help["status"])
	}
	if flag, verb := printed(t, "--version"), printed(t, "version"); flag != verb {
		t.Errorf("--version gives %q, and version %q", flag, verb)
	}
}
