package drift

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/trustloom/trustloom/internal/kubejson"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// ContainerTrust is what one container of a stored pod has of the CAs, and what it lacks.
type ContainerTrust struct {
	Name    string   `json:"name"`
	Targets []string `json:"targets"`
	// TargetsFrom names, in words, what chooses the pod's targets today.
	TargetsFrom string          `json:"targetsFrom"`
	Variables   []corev1.EnvVar `json:"variables"`
	Mounts      []string        `json:"mounts"`
	Skipped     policy.Findings `json:"skipped"`
	// StartedBeforeCAs is true if it may have read the files from before their last change.
	StartedBeforeCAs bool `json:"startedBeforeCAs"`
	// Unreached has a finding for each cause that keeps common clients from the CAs.
	Unreached policy.Findings `json:"unreached"`
}

// ExplainPod describes each container of a stored pod. node is nil if its node has no NodeTrust.
func ExplainPod(d trust.VolumeState, pod *corev1.Pod, facts inject.Facts, node *v1alpha1.NodeTrust, now time.Time) ([]ContainerTrust, error) {
	object, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	stored, err := kubejson.Decode[podspec.Template]("Pod", object)
	if err != nil {
		return nil, err
	}
	again, err := inject.Readmit(object, facts)
	if err != nil {
		return nil, err
	}
	e := explainer{facts: facts, stored: stored, again: again}
	e.Choices, _ = policy.Choose(facts.Namespace.Annotations, pod.Annotations, facts.Settings)
	var explained []ContainerTrust
	wouldBe := again.WouldBe.Spec.Regular()
	for i, c := range stored.Spec.Regular() {
		inject.AssumeEnvFromSetsNothing(stored, c)
		inject.AssumeEnvFromSetsNothing(again.WouldBe, wouldBe[i])
		e.merged = isMerged(pod, c.Name, node, now)
		trust := e.describe(c)
		trust.Skipped = e.skipped(c)
		trust.Unreached = e.unreached(c, wouldBe[i])
		trust.StartedBeforeCAs = len(trust.Mounts) > 0 && slices.Contains(startedBeforeFiles(d, pod), c.Name)
		explained = append(explained, trust)
	}
	return explained, nil
}

type explainer struct {
	policy.Choices
	facts  inject.Facts
	stored *podspec.Template
	again  inject.Readmission
	// merged is false if the target image does not reach the container that is being explained.
	merged bool
}

// isMerged goes by the agent's report on a running container. For any other it goes by what the node can do.
func isMerged(pod *corev1.Pod, container string, node *v1alpha1.NodeTrust, now time.Time) bool {
	for _, status := range runningWithTrustFolder(pod) {
		if status.Name == container {
			return slices.Contains([]string{"", reason.MergedLate, reason.MergePending}, reportOn(status, node, now).Reason)
		}
	}
	return node != nil && meta.IsStatusConditionTrue(node.Status.Conditions, v1alpha1.ConditionMergesImages)
}

func (e explainer) describe(c *podspec.Container) ContainerTrust {
	trust := ContainerTrust{
		Name: c.Name, Targets: targetsIn(e.stored, c), TargetsFrom: e.sourceOf(v1alpha1.AnnotationTargets, "injection.targets"),
		Variables: []corev1.EnvVar{}, Mounts: []string{},
	}
	for _, mount := range c.VolumeMounts {
		if inject.IsOurMount(mount) {
			trust.Mounts = append(trust.Mounts, mount.MountPath)
		}
	}
	further := spelling.List(e.stored.Annotations()[v1alpha1.AnnotationFurtherEnv])
	for _, variable := range c.Env {
		if inject.HasJavaOption(variable) {
			// The owner's options beside ours may hold a password.
			trust.Variables = append(trust.Variables, corev1.EnvVar{Name: variable.Name, Value: inject.JavaStoreOption})
		} else if inject.IsTrustVariable(variable) || inject.IsTLSVariable(variable) || inject.IsFurtherVariable(variable, further) {
			trust.Variables = append(trust.Variables, variable)
		}
	}
	return trust
}

// targetsIn returns those of a pod's targets whose mount a container has.
func targetsIn(pod *podspec.Template, c *podspec.Container) []string {
	return slices.DeleteFunc(policy.Intersect(policy.AllTargets, spelling.List(pod.Annotations()[v1alpha1.AnnotationInjected])), func(target string) bool {
		if target == policy.TargetSystem {
			return !hasOurMountAt(c, inject.CertsFolder)
		}
		return !hasOurMountAt(c, inject.TrustFolder)
	})
}

func hasOurMountAt(c *podspec.Container, path string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool {
		return inject.IsOurMount(mount) && inject.Within(path, inject.Absolute(mount.MountPath))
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

// skipped returns admission's warnings on the container and on the pod as a whole, and what it leaves out in silence.
func (e explainer) skipped(c *podspec.Container) policy.Findings {
	skipped := policy.Findings{}
	for _, finding := range e.again.Findings {
		if !strings.HasPrefix(finding.Message, `container "`) || strings.HasPrefix(finding.Message, fmt.Sprintf("container %q", c.Name)) {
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
