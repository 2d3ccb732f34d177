package inject

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// Pod is the part of a pod that the rules read.
type Pod = podspec.Template

// MutatePod decides what a pod that is being created gets. object is its JSON.
func MutatePod(object []byte, facts Facts) (Mutation, error) {
	pod, err := kubejson.Decode[Pod]("Pod", object)
	if err != nil {
		return Mutation{}, err
	}
	return MutateDecodedPod(pod, facts)
}

// MutateDecodedPod is MutatePod for a pod that the caller has decoded. It changes pod.
func MutateDecodedPod(pod *Pod, facts Facts) (Mutation, error) {
	return newMutator(pod, "", toPod, facts).mutate(false)
}

// mutate applies all the rules for a new pod, or for a template in a manifest.
func (m *mutator) mutate(isDaemonSet bool) (Mutation, error) {
	// A static pod cannot mount a ConfigMap, and its mirror pod must match it.
	if _, isMirror := m.Annotations()[corev1.MirrorPodAnnotationKey]; isMirror {
		return Mutation{Reason: reason.MirrorPod}, nil
	}
	// A DaemonSet gets its tolerations even in an excluded namespace.
	if !isDaemonSet && m.skipped == reason.NamespaceExcluded {
		return Mutation{Reason: reason.NamespaceExcluded}, nil
	}
	m.addTolerations(isDaemonSet, nil)
	m.addToContainers()
	return m.result()
}

// MutateEphemeralContainers decides what the ephemeral containers that an update adds get. pod and old are JSON.
// No volume can be added to a running pod, so they get at most the targets that the pod has.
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
	m := newMutator(template, "", toPod, facts.keepingEnv(template))
	added := slices.DeleteFunc(template.Spec.Ephemeral(), func(c *podspec.Container) bool {
		return slices.ContainsFunc(before.Spec.EphemeralContainers, func(old podspec.Container) bool { return old.Name == c.Name })
	})
	if m.skipped == "" {
		m.Targets = policy.Intersect(m.Targets, policy.InjectedTargets(template.Annotations()))
		m.parts = projectedParts(&m.Spec)
		m.addTrust(added, false)
	}
	if template.Annotations()[v1alpha1.AnnotationTLSSource] == v1alpha1.TLSConfigMapName {
		m.awaitedTLS = m.addTLSVariables(added)
	}
	return m.result()
}
