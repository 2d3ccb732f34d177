package inject

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// labelFargateProfile is what EKS gives a pod that it is going to run on Fargate.
const labelFargateProfile = "eks.amazonaws.com/fargate-profile"

// sandboxes matches the runtime handlers of gVisor and Kata, which keep a container's files from the node agent.
var sandboxes = regexp.MustCompile(`(^|[-.])(gvisor|runsc|kata)([-.]|$)`)

// warnIfUnmergeable warns of a pod that has only the target image, and whose spec rules a merge out.
func (m *mutator) warnIfUnmergeable() {
	if !m.trusted || !slices.Equal(m.Targets, []string{policy.TargetImage}) {
		return
	}
	var warning policy.Finding
	switch {
	case m.isSandboxed():
		warning = policy.Warnf(reason.CannotBeMerged, "its programs will not trust the CAs, since the node agent cannot reach into RuntimeClass %.63q", m.Spec.RuntimeClassName)
	case m.needsVirtualNode():
		warning = policy.Warnf(reason.CannotBeMerged, "its programs will not trust the CAs, since it is for a virtual node, where no node agent runs")
	default:
		return
	}
	m.warn(warning.WithHint("annotate its pod template with %s=env", v1alpha1.AnnotationTargets))
}

// isSandboxed goes by the name of the pod's RuntimeClass if its handler is not known.
func (m *mutator) isSandboxed() bool {
	class := m.Spec.RuntimeClassName
	if class != "" && m.facts.RuntimeHandler != nil {
		class = cmp.Or(m.facts.RuntimeHandler(class), class)
	}
	return IsSandbox(class)
}

// IsSandbox reports whether a runtime handler keeps a container's files from the node agent.
func IsSandbox(handler string) bool { return handler != "" && sandboxes.MatchString(handler) }

// needsVirtualNode is false for a pod that only may run on one.
func (m *mutator) needsVirtualNode() bool {
	if m.Metadata != nil && m.Metadata.Labels[labelFargateProfile] != "" || nodes.IsVirtual(labels.Set(m.Spec.NodeSelector)) {
		return true
	}
	if named := m.facts.Nodes.Named(cmp.Or(m.Spec.NodeName, m.Spec.NodeSelector[corev1.LabelHostname])); named != nil {
		return nodes.IsVirtual(named.Labels)
	}
	// A node need meet only one term, so every term must ask for it.
	terms := nodes.AffinityTerms(&m.Spec)
	return len(terms) > 0 && !slices.ContainsFunc(terms, func(term corev1.NodeSelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchExpressions, asksForVirtualNode)
	})
}

func asksForVirtualNode(requirement corev1.NodeSelectorRequirement) bool {
	return requirement.Operator == corev1.NodeSelectorOpIn && len(requirement.Values) == 1 &&
		nodes.IsVirtual(labels.Set{requirement.Key: requirement.Values[0]})
}

// hiddenCAs tells audit mode which targets would replace the trust of the pod's images. Admission cannot see an image,
// so it does not know whether there is a CA to lose.
func (m *mutator) hiddenCAs() policy.Findings {
	replacing := policy.Intersect(m.Targets, []string{policy.TargetEnv, policy.TargetSystem, policy.TargetJava})
	if !m.trusted || len(replacing) == 0 {
		return nil
	}
	return policy.Findings{policy.Warnf(reason.MayHideCAs, "audit mode: %s would hide any CA that the pod's images have of their own, and admission cannot see whether they do",
		strings.Join(replacing, ",")).WithHint("use the target image, or add such CAs to ConfigMap %s", v1alpha1.TeamConfigMapName)}
}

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
