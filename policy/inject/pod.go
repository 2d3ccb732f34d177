package inject

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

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

// ErrNotWorkload is returned for an object that holds no pod.
var ErrNotWorkload = errors.New("not a workload")

type templated struct {
	Template *podspec.Template `json:"template"`
}

type workload struct {
	Metadata *podspec.Metadata `json:"metadata"`
	templated
	Spec struct {
		templated
		JobTemplate struct {
			Spec templated `json:"spec"`
		} `json:"jobTemplate"`
	} `json:"spec"`
}

// MutateWorkload gives a pod, or the pod template of any workload, in a manifest what admission would give its pods.
// The additions become the author's own, so they are not recorded for admission to undo.
// A custom kind counts as a workload if its spec.template has containers.
func MutateWorkload(kind schema.GroupKind, object []byte, facts Facts) (Mutation, error) {
	if kind == (schema.GroupKind{Kind: "Pod"}) {
		pod, err := kubejson.Decode[Pod](kind.Kind, object)
		if err != nil {
			return Mutation{}, err
		}
		return newMutator(pod, "", toManifest, facts).mutate(false)
	}
	decoded, err := kubejson.Decode[workload](kind.Kind, object)
	if err != nil {
		if isBuiltInWorkload(kind) {
			return Mutation{}, err
		}
		return Mutation{}, ErrNotWorkload
	}
	template, root := decoded.Spec.Template, "/spec/template"
	switch kind.Kind {
	case "CronJob":
		template, root = decoded.Spec.JobTemplate.Spec.Template, "/spec/jobTemplate/spec/template"
	case "PodTemplate":
		template, root = decoded.Template, "/template"
	}
	if template == nil || len(template.Spec.Containers) == 0 {
		return Mutation{}, ErrNotWorkload
	}
	m := newMutator(template, root, toManifest, facts)
	m.findings = append(policy.CheckWorkloadMetadata(decoded.Metadata), m.findings...)
	return m.mutate(kind.Kind == "DaemonSet")
}

func isBuiltInWorkload(kind schema.GroupKind) bool {
	return kind.Group == "apps" || kind.Group == "batch" ||
		kind.Group == "" && (kind.Kind == "ReplicationController" || kind.Kind == "PodTemplate")
}
