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
// send anything. These limits are far above real use. docs/reference.md and
// docs/contributing/bounds.md state them.
const (
	maxContainers = 200
	// maxEnvFrom limits the envFrom entries of all containers together. Each adds several variables to a pod.
	maxEnvFrom = 128
	// These limit the node selector and the node affinity of a pod that asks for match.
	maxSelectorParts, maxSelectorKeys = 1000, 32
	// maxTemplateBytes limits the JSON of a DaemonSet's template. Patching one takes many times its size in memory.
	maxTemplateBytes = 512 << 10
	// maxRecorded limits each list in a DaemonSet's record of additions, such as a container's variables.
	maxRecorded = 256

	// annotationRoom is the number of bytes kept free for the annotations that trustloom writes on a pod.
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

// fitsAnnotations reports whether the annotations stay within the API server's size limit
// if the replaced keys are removed and more bytes are added.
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

// withinLimits reports whether admission could have written a record. A forged, larger one would be slow to undo.
func withinLimits(record *podspec.Additions) bool {
	for _, added := range record.Containers {
		if added != nil && max(len(added.Env), len(added.Suffixes), len(added.Mounts)) > maxRecorded {
			return false
		}
	}
	return max(len(record.Volumes), len(record.Tolerations), len(record.Annotations), len(record.Containers)) <= maxRecorded
}
