package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// MutatePod decides what a pod that is being created gets. pod is its JSON.
func MutatePod(pod []byte, facts Facts) (Mutation, error) {
	template, err := kubejson.Decode[podspec.Template]("Pod", pod)
	if err != nil {
		return Mutation{}, err
	}
	return mutateTemplate(template, "", false, facts, nil)
}

func mutateTemplate(template *podspec.Template, root string, isDaemonSet bool, facts Facts, earlier policy.Findings) (Mutation, error) {
	// A static pod may name no ConfigMap, and its mirror must equal it.
	if _, isMirror := template.Annotations()[corev1.MirrorPodAnnotationKey]; isMirror {
		return Mutation{Reason: reason.MirrorPod}, nil
	}
	// A DaemonSet gets its tolerations even in an excluded namespace.
	if !isDaemonSet && facts.Settings.Excludes(facts.Namespace.Name) {
		return Mutation{Reason: reason.NamespaceExcluded}, nil
	}
	m := newMutator(template, root, facts)
	m.findings = append(earlier, m.findings...)
	m.addTolerations(isDaemonSet, nil)
	m.addToContainers()
	return m.result()
}

// MutateEphemeralContainers decides what the ephemeral containers get that pod has and old has not.
// A running pod takes no new volume, so they get what the pod was given, at most.
func MutateEphemeralContainers(pod, old []byte, facts Facts) (Mutation, error) {
	template, err := kubejson.Decode[podspec.Template]("Pod", pod)
	if err != nil {
		return Mutation{}, err
	}
	before, err := kubejson.Decode[podspec.Template]("Pod", old)
	if err != nil {
		return Mutation{}, err
	}
	if finding, tooMany := tooManyContainers(&template.Spec); tooMany {
		return Mutation{Reason: finding.Reason, Findings: policy.Findings{finding}}, nil
	}
	m := newMutator(template, "", facts)
	added := slices.DeleteFunc(template.Spec.Ephemeral(), func(c *podspec.Container) bool {
		return slices.ContainsFunc(before.Spec.EphemeralContainers, func(old podspec.Container) bool { return old.Name == c.Name })
	})
	if m.skipped == "" {
		m.Targets = policy.Intersect(m.Targets, spelling.List(template.Annotations()[v1alpha1.AnnotationInjected]))
		m.parts = projectedParts(&m.Spec)
		m.addTrust(added, false)
	}
	if template.Annotations()[v1alpha1.AnnotationTLSSource] == v1alpha1.TLSConfigMapName {
		m.awaitedTLS = m.addTLSVariables(added, facts.TLS)
	}
	return m.result()
}
