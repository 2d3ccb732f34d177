package inject

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/nodes"
)

var osLabels = []string{corev1.LabelOSStable, "beta.kubernetes.io/os"}

// mayRunOnWindows goes by spec.os, HostProcess, the node selector and required node affinity.
func mayRunOnWindows(spec *podspec.Spec) bool {
	if spec.OS.Name != "" {
		return spec.OS.Name == corev1.Windows
	}
	if spec.SecurityContext.WindowsOptions.HostProcess ||
		slices.ContainsFunc(spec.Regular(), func(c *podspec.Container) bool { return c.SecurityContext.WindowsOptions.HostProcess }) {
		return true
	}
	for _, label := range osLabels {
		if os, found := spec.NodeSelector[label]; found {
			return strings.EqualFold(os, string(corev1.Windows))
		}
	}
	if _, found := spec.NodeSelector[corev1.LabelWindowsBuild]; found {
		return true
	}
	return slices.ContainsFunc(nodes.AffinityTerms(spec), func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, asksForWindows)
	})
}

func asksForWindows(requirement corev1.NodeSelectorRequirement) bool {
	isOS := slices.Contains(osLabels, requirement.Key)
	switch requirement.Operator {
	case corev1.NodeSelectorOpIn:
		return requirement.Key == corev1.LabelWindowsBuild || isOS && slices.Contains(requirement.Values, string(corev1.Windows))
	case corev1.NodeSelectorOpNotIn:
		return isOS && slices.Contains(requirement.Values, string(corev1.Linux))
	default:
		return requirement.Key == corev1.LabelWindowsBuild && requirement.Operator == corev1.NodeSelectorOpExists
	}
}
