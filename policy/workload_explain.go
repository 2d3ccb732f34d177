package policy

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
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/internal/spelling"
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
	Skipped     Findings        `json:"skipped"`
	// StartedBeforeCAs is true if it may have read the files from before their last change.
	StartedBeforeCAs bool `json:"startedBeforeCAs"`
	// Unreached has a finding for each cause that keeps common clients from the CAs.
	Unreached Findings `json:"unreached"`
}

// ExplainPod describes each container of a stored pod. node is nil if its node has no NodeTrust.
func (d Delivered) ExplainPod(pod *corev1.Pod, facts Facts, node *v1alpha1.NodeTrust, now time.Time) ([]ContainerTrust, error) {
	object, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	stored, err := kubejson.Decode[podspec.Template]("Pod", object)
	if err != nil {
		return nil, err
	}
	again, err := readmit(object, facts)
	if err != nil {
		return nil, err
	}
	e := explainer{facts: facts, stored: stored, again: again}
	e.choices, _ = choose(facts.Namespace.Annotations, pod.Annotations, facts.Settings)
	var explained []ContainerTrust
	wouldBe := again.wouldBe.Spec.Regular()
	for i, c := range stored.Spec.Regular() {
		assumeEnvFromSetsNothing(stored, c)
		assumeEnvFromSetsNothing(again.wouldBe, wouldBe[i])
		e.merged = isMerged(pod, c.Name, node, now)
		trust := e.describe(c)
		trust.Skipped = e.skipped(c)
		trust.Unreached = e.unreached(c, wouldBe[i])
		trust.StartedBeforeCAs = len(trust.Mounts) > 0 && slices.Contains(d.startedBeforeFiles(pod), c.Name)
		explained = append(explained, trust)
	}
	return explained, nil
}

type explainer struct {
	choices
	facts  Facts
	stored *podspec.Template
	again  readmission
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
		if isOurMount(mount) {
			trust.Mounts = append(trust.Mounts, mount.MountPath)
		}
	}
	further := spelling.List(e.stored.Annotations()[v1alpha1.AnnotationFurtherEnv])
	for _, variable := range c.Env {
		if hasJavaOption(variable) {
			// The owner's options beside ours may hold a password.
			trust.Variables = append(trust.Variables, corev1.EnvVar{Name: variable.Name, Value: javaStoreOption})
		} else if isTrustVariable(variable) || isTLSVariable(variable) || isFurtherVariable(variable, further) {
			trust.Variables = append(trust.Variables, variable)
		}
	}
	return trust
}

// targetsIn returns those of a pod's targets whose mount a container has.
func targetsIn(pod *podspec.Template, c *podspec.Container) []string {
	return slices.DeleteFunc(among(allTargets, spelling.List(pod.Annotations()[v1alpha1.AnnotationInjected])), func(target string) bool {
		if target == targetSystem {
			return !hasOurMountAt(c, certsFolder)
		}
		return !hasOurMountAt(c, trustFolder)
	})
}

func hasOurMountAt(c *podspec.Container, path string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(mount corev1.VolumeMount) bool {
		return isOurMount(mount) && within(path, absolute(mount.MountPath))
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
func (e explainer) skipped(c *podspec.Container) Findings {
	skipped := Findings{}
	for _, finding := range e.again.Findings {
		if !strings.HasPrefix(finding.Message, `container "`) || strings.HasPrefix(finding.Message, fmt.Sprintf("container %q", c.Name)) {
			skipped = append(skipped, finding)
		}
	}
	switch code := e.again.Reason; {
	case code == reason.OptedOut && !e.inject:
		return append(skipped, warning(code, "injection is off, by %s", e.sourceOf(v1alpha1.AnnotationInject, "injection.enabled")).
			fix(`set %s: "true" on the pod template or the namespace`, v1alpha1.AnnotationInject))
	case code == reason.NamespaceExcluded:
		return append(skipped, warning(code, "the namespace is trustloom's own, or is in the chart's injection.excludeNamespaces"))
	case code == reason.Windows:
		return append(skipped, warning(code, "the pod may run on Windows"))
	case code == reason.MirrorPod:
		return append(skipped, warning(code, "a static pod cannot mount a ConfigMap"))
	case slices.Contains(e.skipContainers, c.Name):
		return append(skipped, warning(reason.SkippedOnRequest, "the container is listed in %s", e.sourceOf(v1alpha1.AnnotationSkipContainers, "")).fix("take it out of that list"))
	case len(e.skipEnv) > 0:
		return append(skipped, warning(reason.SkippedOnRequest, "%s lists %s", e.sourceOf(v1alpha1.AnnotationSkipEnv, ""), strings.Join(e.skipEnv, ", ")))
	}
	return skipped
}
