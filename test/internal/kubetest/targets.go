package kubetest

import (
	"slices"

	"github.com/trustloom/trustloom/test/internal/process"
)

// DefaultTargets is the Helm argument for a test that is about the chart's own default, the target image.
const DefaultTargets = "--set=injection.targets=null"

// WithEnvTarget adds injection.targets={env} to Helm's arguments, since most tests have no use for the node agent.
// It comes in the first values file, so any targets in args win. A release whose values are reused keeps its own.
func WithEnvTarget(args ...string) []string {
	if slices.Contains(args, "--reuse-values") || slices.Contains(args, "--reset-then-reuse-values") {
		return args
	}
	return append([]string{"--values=" + process.InRepo("test", "internal", "kubetest", "testdata", "env.yaml")}, args...)
}
