package drift

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// ContainerTrust says how one container of a stored pod gets the CAs, and which clients still do not trust them.
type ContainerTrust struct {
	Name    string   `json:"name"`
	Targets []string `json:"targets"`
	// TargetsFrom names the annotation or the chart value that now decides the pod's targets.
	TargetsFrom string          `json:"targetsFrom"`
	Variables   []corev1.EnvVar `json:"variables"`
	Mounts      []string        `json:"mounts"`
	Skipped     policy.Findings `json:"skipped"`
	// StartedBeforeCAs is true if it may have read the files from before their last change.
	StartedBeforeCAs bool `json:"startedBeforeCAs"`
	// Unreached has a finding for each cause that keeps common clients from the CAs.
	Unreached policy.Findings `json:"unreached"`
	// Merged is true if the CAs are in the image's own stores, beside those that the image came with.
	Merged bool `json:"merged"`
	// Pinned has the first few stores that the target image leaves alone, since they hold no public roots.
	Pinned []string `json:"pinned,omitempty"`
	// ReachesAny is false if no common client trusts the CAs.
	ReachesAny bool `json:"-"`
}

// ExplainPod describes each container of a stored pod. node is nil if its node has no NodeTrust.
func ExplainPod(volume trust.VolumeState, pod *corev1.Pod, facts inject.Facts, node *v1alpha1.NodeTrust, now time.Time) ([]ContainerTrust, error) {
	again, err := new(Judge).readmit(pod, facts)
	if err != nil {
		return nil, err
	}
	e := explainer{facts: facts, again: again, node: node}
	e.stored, e.wouldBe = again.Pods()
	e.Choices, _ = policy.Choose(facts.Namespace.Annotations, pod.Annotations, facts.Settings)
	var explained []ContainerTrust
	wouldBe := e.wouldBe.Spec.Regular()
	for i, c := range e.stored.Spec.Regular() {
		e.image = imageStateOf(pod, c.Name, node, now)
		container := ContainerTrust{
			Name: c.Name, Targets: targetsIn(e.stored, c), TargetsFrom: e.sourceOf(v1alpha1.AnnotationTargets, "injection.targets"),
			Variables: inject.InjectedVariables(e.stored, c), Mounts: []string{},
			Skipped: e.skipped(c), Unreached: e.unreached(c, wouldBe[i]),
		}
		container.Pinned = e.image.pinned
		container.Merged = e.image.merged && slices.Contains(container.Targets, policy.TargetImage)
		container.ReachesAny = slices.ContainsFunc(tlsClients, func(client tlsClient) bool { return client.reached(c, container.Targets, e.image) })
		for _, mount := range c.VolumeMounts {
			if inject.IsInjectedMount(mount) {
				container.Mounts = append(container.Mounts, mount.MountPath)
			}
		}
		container.StartedBeforeCAs = len(container.Mounts) > 0 && slices.Contains(StartedBeforeFiles(volume, pod), c.Name)
		explained = append(explained, container)
	}
	return explained, nil
}

type explainer struct {
	policy.Choices
	facts           inject.Facts
	stored, wouldBe *inject.Pod
	again           inject.Readmission
	node            *v1alpha1.NodeTrust
	// image is that of the container that is being explained.
	image imageState
}

// imageState is what the node agent says of one container.
type imageState struct {
	// merged is false if the target image does not reach it. faultless is set if even its stores in volumes are in order.
	merged, faultless bool
	pinned            []string
}

// imageStateOf takes a container that is not running for merged if the node agent would merge it.
func imageStateOf(pod *corev1.Pod, container string, node *v1alpha1.NodeTrust, now time.Time) imageState {
	for _, status := range runningWithTrustFolder(pod) {
		if status.Name == container {
			report := reportOn(status, node, now)
			merged := slices.Contains([]string{"", reason.MergedLate, reason.MergePending}, report.Reason)
			return imageState{merged: merged, faultless: report.Reason == "", pinned: report.Pinned}
		}
	}
	return imageState{merged: node != nil && meta.IsStatusConditionTrue(node.Status.Conditions, v1alpha1.ConditionMergesImages)}
}

// targetsIn returns those of a pod's targets whose mount a container has.
func targetsIn(pod *podspec.Template, c *podspec.Container) []string {
	return slices.DeleteFunc(policy.InjectedTargets(pod.Annotations()), func(target string) bool {
		if target == policy.TargetSystem {
			return !hasOurMountAt(c, inject.CertsFolder)
		}
		return !hasOurMountAt(c, inject.TrustFolder)
	})
}

func hasOurMountAt(c *podspec.Container, path string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool {
		return inject.IsInjectedMount(mount) && inject.Within(path, inject.Absolute(mount.MountPath))
	})
}

// sourceOf names what decides a setting for the pod: an annotation, or else the chart's value.
func (e explainer) sourceOf(key, chartValue string) string {
	if _, found := e.stored.Annotations()[key]; found {
		return "the pod's " + key
	}
	if _, found := e.facts.Namespace.Annotations[key]; found {
		return "the namespace's " + key
	}
	return "the chart's " + chartValue
}

// skipped returns admission's warnings about the container or the whole pod, and explains any opt-out.
func (e explainer) skipped(c *podspec.Container) policy.Findings {
	skipped := policy.Findings{}
	for _, finding := range e.again.Findings {
		if finding.Container == "" || finding.Container == c.Name {
			skipped = append(skipped, finding)
		}
	}
	switch code := e.again.Reason; {
	case code == reason.OptedOut && !e.Inject:
		return append(skipped, policy.Warnf(code, "injection is off, by %s", e.sourceOf(v1alpha1.AnnotationInject, "injection.enabled")).
			WithHint(`set %s: "true" on the pod template or the namespace`, v1alpha1.AnnotationInject))
	case code == reason.NamespaceExcluded:
		return append(skipped, policy.Warnf(code, "the namespace is trustloom's own, or is in the chart's injection.excludeNamespaces"))
	case code == reason.Windows:
		return append(skipped, policy.Warnf(code, "the pod may run on Windows"))
	case code == reason.MirrorPod:
		return append(skipped, policy.Warnf(code, "a static pod cannot mount a ConfigMap"))
	case slices.Contains(e.SkipContainers, c.Name):
		return append(skipped, policy.Warnf(reason.SkippedOnRequest, "the container is listed in %s", e.sourceOf(v1alpha1.AnnotationSkipContainers, "")).WithHint("take it out of that list"))
	case len(e.SkipEnv) > 0:
		return append(skipped, policy.Warnf(reason.SkippedOnRequest, "%s lists %s", e.sourceOf(v1alpha1.AnnotationSkipEnv, ""), strings.Join(e.SkipEnv, ", ")))
	}
	return skipped
}
