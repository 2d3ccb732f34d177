package drift

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
)

// judgeProjection returns an empty verdict unless a pod's projection selects other parts than a new pod's would.
// A pod's volume cannot change, so it follows the content of its bundles but not a new choice of bundles.
func judgeProjection(plan trust.ProjectionPlan, pod *corev1.Pod) PodVerdict {
	has := projection.PartsIn(&pod.Spec)
	if has != nil && plan.Obstacle != "" {
		return PodVerdict{PodMissed, reason.NeedsConfigMap, "it has a projection, and now needs the ConfigMap: " + plan.Obstacle}
	}
	if has == nil || plan.Expected == nil {
		return PodVerdict{}
	}
	for _, part := range plan.Expected {
		if !slices.Contains(has, part) {
			return PodVerdict{PodMissed, reason.BundlesChanged, "its projection lacks " + describePart(part)}
		}
	}
	for _, part := range has {
		if !slices.Contains(plan.Expected, part) && !plan.MayHaveMore {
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
