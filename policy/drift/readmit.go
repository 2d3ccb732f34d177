package drift

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/inject"
	"github.com/trustloom/trustloom/policy/internal/podspec"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/trust"
)

// missed returns the verdict for a pod that lacks something, or the zero value.
func missed(r inject.Readmission, pod *corev1.Pod) PodVerdict {
	lacking := r.Missing()
	switch {
	case len(lacking) == 0:
		// Tolerations matter only to a pod that is not scheduled yet. JudgeDaemonSet covers those of a DaemonSet.
		if len(r.Tolerations) > 0 && pod.Spec.NodeName == "" && (r.Owner == nil || r.Owner.Kind != "DaemonSet") {
			return PodVerdict{PodMissed, reason.TolerationsMissing, "it has no node, and lacks the tolerations " + podspec.Spell(r.Tolerations)}
		}
		return PodVerdict{}
	case lacking[0].IsTarget() && !hasOurFiles(pod):
		return PodVerdict{PodMissed, reason.NotInjected, "created while the webhook was down, or before it was to be injected"}
	case lacking[0].IsTarget():
		return PodVerdict{PodMissed, reason.TargetsChanged, "created before its namespace had all of today's targets"}
	case lacking[0].IsChartVariable():
		return PodVerdict{PodMissed, reason.VariablesChanged, "created before the chart's injection.env was what it is today"}
	}
	return PodVerdict{PodMissed, reason.InjectedInPart, fmt.Sprintf("it lacks %s", lacking[0])}
}

// surplus returns the verdict for a pod or a template that has these extra pieces, or the zero value.
func surplus(extra []inject.Piece) PodVerdict {
	if len(extra) == 0 {
		return PodVerdict{}
	}
	return PodVerdict{PodSurplus, reason.NoLongerGiven, fmt.Sprintf("it has %s, which admission would no longer give", extra[0])}
}

// JudgeDaemonSet compares a stored DaemonSet's template with what a restart would make of it. The state is
// PodMissed, PodSurplus or PodCurrent. Only tolerations count as missing, since its pods get the rest as they are created.
func JudgeDaemonSet(set *appsv1.DaemonSet, facts inject.Facts) PodVerdict {
	current := PodVerdict{State: PodCurrent}
	if facts.Settings.Audit || facts.Settings.IsRelease(facts.Namespace.Name) {
		return current
	}
	again, err := inject.ReadmitDaemonSet(set, facts)
	switch {
	case err != nil:
		return PodVerdict{PodSkipped, reason.TooLarge, err.Error()} // A stored object is valid, so only a limit leads here.
	case len(again.GainedTolerations) > 0:
		return PodVerdict{PodMissed, reason.TolerationsMissing, "its template lacks the tolerations " + podspec.Spell(again.GainedTolerations)}
	case len(again.LostTolerations) > 0:
		message := "its template has the tolerations " + podspec.Spell(again.LostTolerations) + ", which admission would no longer give"
		return PodVerdict{PodSurplus, reason.NoLongerGiven, message}
	}
	return cmp.Or(surplus(again.Lost), current)
}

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
