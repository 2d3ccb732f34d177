package inject

import (
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/nodes"
)

// A pod reaches admission before the API server has checked its size, so whoever may create one can
// send anything. These limits are far above real use. docs/reference.md states them.
const (
	maxContainers = 200
	// maxEnvFrom is for the envFrom entries of all containers together. Each adds several variables to a pod.
	maxEnvFrom = 128
	// maxSelectorParts is for the labels, terms and values by which a pod that asks for match selects nodes.
	maxSelectorParts, maxSelectorKeys = 1000, 32
	// maxTemplateBytes is for a DaemonSet's template as JSON. Patching one takes many times its size in memory.
	maxTemplateBytes = 512 << 10
	// maxRecorded is for the entries of one kind in a DaemonSet's record, such as its tolerations or a container's variables.
	maxRecorded = 256

	// annotationRoom holds all that admission and the controller may write on a pod.
	annotationRoom = 256
)

func tooManyContainers(spec *podspec.Spec) (policy.Finding, bool) {
	count := len(spec.InitContainers) + len(spec.Containers) + len(spec.EphemeralContainers)
	return policy.Warnf(reason.TooLarge, "nothing is added to the pod's %d containers, since the limit is %d", count, maxContainers), count > maxContainers
}

func countEnvFrom(spec *podspec.Spec) (count int) {
	for _, c := range slices.Concat(spec.Regular(), spec.Ephemeral()) {
		count += len(c.EnvFrom)
	}
	return count
}

// fitsAnnotations reports whether the API server would still take the annotations with so many bytes
// in place of those under the given keys.
func fitsAnnotations(annotations map[string]string, more int, replaced ...string) bool {
	size := more
	for key, value := range annotations {
		if !slices.Contains(replaced, key) {
			size += len(key) + len(value)
		}
	}
	return size <= apivalidation.TotalAnnotationSizeLimitB
}

func annotationsFull(what string) policy.Finding {
	return policy.Warnf(reason.AnnotationsFull, "%s, since the annotations leave no room for trustloom's within the API server's 256 KiB", what).
		WithHint("shorten them; kubectl apply --server-side needs no copy of the manifest there")
}

// selectsTooMuch reports whether matching a pod against the nodes would cost more than any real selector does.
func selectsTooMuch(spec *podspec.Spec, keys []string) bool {
	parts := len(spec.NodeSelector)
	for _, term := range nodes.AffinityTerms(spec) {
		parts++
		for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			parts += 1 + len(requirement.Values)
		}
	}
	const longestKey = 317
	return parts > maxSelectorParts || len(keys) > maxSelectorKeys || slices.ContainsFunc(keys, func(key string) bool { return len(key) > longestKey })
}

// plausible reports whether admission could have written a record. Undoing takes time for each entry and each item of the template.
func plausible(record *podspec.Additions) bool {
	for _, added := range record.Containers {
		if added != nil && max(len(added.Env), len(added.Suffixes), len(added.Mounts)) > maxRecorded {
			return false
		}
	}
	return max(len(record.Volumes), len(record.Tolerations), len(record.Annotations), len(record.Containers)) <= maxRecorded
}
