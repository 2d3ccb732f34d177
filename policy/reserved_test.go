package policy_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/trustloom/trustloom/policy"
)

// UPDATE=1 writes the chart's list.
func TestTheChartHasTheReservedVariables(t *testing.T) {
	const path = "../charts/trustloom/files/reserved-variables.yaml"
	names := slices.Compact(slices.Sorted(slices.Values(policy.BuiltInVariables())))
	list := "# The variables that trustloom sets itself. make generate writes this file from policy.\n- " + strings.Join(names, "\n- ") + "\n"
	if os.Getenv("UPDATE") != "" {
		if err := os.WriteFile(path, []byte(list), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if written, _ := os.ReadFile(path); string(written) != list {
		t.Errorf("%s is out of date; run make generate", path)
	}
}
