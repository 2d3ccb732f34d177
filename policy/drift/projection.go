package drift

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
)

// judgeProjection is empty unless a pod's projection is not today's. A pod's volume cannot change, so it
// follows its bundles' content and not the choice of bundles.
func judgeProjection(r trust.Route, pod *corev1.Pod) PodVerdict {
	has := projection.PartsIn(&pod.Spec)
	if has != nil && r.Obstacle != "" {
		return PodVerdict{PodMissed, reason.NeedsConfigMap, "it has a projection, and now needs the ConfigMap: " + r.Obstacle}
	}
	if has == nil || r.Due == nil {
		return PodVerdict{}
	}
	for _, part := range r.Due {
		if !slices.Contains(has, part) {
			return PodVerdict{PodMissed, reason.BundlesChanged, "its projection lacks " + describePart(part)}
		}
	}
	for _, part := range has {
		if !slices.Contains(r.Due, part) && !r.MayHaveMore {
			return PodVerdict{PodSurplus, reason.BundlesChanged, "its projection has " + describePart(part) + ", which admission would no longer give"}
		}
	}
	return PodVerdict{}
}

func describePart(part string) string {
	if part == projection.PublicRoots {
		return "the public roots"
	}
	return "TrustBundle " + part
}
