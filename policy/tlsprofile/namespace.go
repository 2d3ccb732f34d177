package tlsprofile

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// tooHighFor reports whether version is above a namespace's max-tls-version.
func tooHighFor(annotations map[string]string, version string) (highest string, tooHigh bool) {
	highest = strings.TrimSpace(annotations[v1alpha1.AnnotationMaxTLSVersion])
	return highest, slices.Contains(policy.TLSVersions, highest) && highest < version
}

// CheckNamespace checks a namespace's two TLS annotations against the profiles. policy.CheckNamespace checks
// their spelling. before is nil for a new namespace. A conflict that was already there is only a warning.
func CheckNamespace(namespace metav1.ObjectMeta, before map[string]string, profiles Profiles, settings policy.Settings) (findings policy.Findings) {
	name, choice := ProfileNamedBy(namespace.Annotations), profiles.ForNamespace(namespace.Annotations)
	if name != "" && settings.Excludes(namespace.Name) {
		findings = append(findings, policy.Warnf(reason.NamespaceExcluded, "namespace %s is excluded from injection, so its containers get no TLS variables", namespace.Name).
			WithHint("take it out of the chart's injection.excludeNamespaces"))
	}
	if name != choice.Profile && name != v1alpha1.ClusterTLSProfile && policy.CheckProfileName(name, settings) == nil {
		findings = append(findings, policy.Warnf(reason.NoTLSProfile, "there is no valid TLSProfile %q, so %s applies", name, choice.Source).
			WithHint("create it, or correct %s", v1alpha1.AnnotationTLSProfile))
	}
	highest, tooHigh := tooHighFor(namespace.Annotations, choice.MinTLSVersion)
	if !tooHigh {
		return findings
	}
	conflict := policy.Refusef(reason.TLSVersionConflict, "%s needs %s or later, and %s is %s", choice.Source, choice.MinTLSVersion, v1alpha1.AnnotationMaxTLSVersion, highest).
		WithHint("name a profile that allows %s in %s", highest, v1alpha1.AnnotationTLSProfile)
	highestBefore, _ := tooHighFor(before, choice.MinTLSVersion)
	isDefault := choice.Profile == "" || choice.Profile == v1alpha1.ClusterTLSProfile
	unchanged := name == ProfileNamedBy(before) && highest == highestBefore
	return append(findings, policy.Findings{conflict}.AsWarningsIf(isDefault || unchanged)...)
}

// checkUsers finds the namespaces that would use a profile and cannot speak its minimum version.
// The cluster's default only warns, so that one team cannot hold back the rest.
func (f Facts) checkUsers(h holder, version string) policy.Findings {
	_, hasClusterProfile := f.named(v1alpha1.ClusterTLSProfile)
	isDefault := h.name == v1alpha1.ClusterTLSProfile && (h.kind == kindTLSProfile || h.kind == kindAPIServer && !hasClusterProfile)
	var users []string
	for _, namespace := range f.Namespaces {
		highest, tooHigh := tooHighFor(namespace.Annotations, version)
		if !tooHigh {
			continue
		}
		name := ProfileNamedBy(namespace.Annotations)
		_, hasOwn := f.named(name)
		if h.kind == kindTLSProfile && name != "" && name == h.name || isDefault && !hasOwn {
			users = append(users, fmt.Sprintf("%s (%s)", namespace.Name, highest))
		}
	}
	if len(users) == 0 {
		return nil
	}
	slices.Sort(users)
	conflict := policy.Refusef(reason.TLSVersionConflict, "the profile needs %s or later, which is above the %s of namespaces that use it: %s",
		version, v1alpha1.AnnotationMaxTLSVersion, policy.ListSome(users)).WithHint("give them another profile, or raise that annotation")
	return policy.Findings{conflict}.AsWarningsIf(isDefault)
}
