package survey

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/rollout"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// States lists every state that a pod can be in.
var States = []drift.PodState{drift.PodCurrent, drift.PodBehind, drift.PodStale, drift.PodMissed, drift.PodSkipped, drift.PodSurplus, drift.PodUnmerged}

// Pods sums up the pods that have not ended.
type Pods struct {
	Counts map[drift.PodState]int `json:"counts"`
	// Items are the pods that are not current, or for which admission has a warning.
	Items []Pod `json:"items"`
}

// Pod is one pod of a report.
type Pod struct {
	rollout.Verdict `json:",inline"`

	// Selected is true if its labels match one of Options.Selectors.
	Selected bool      `json:"-"`
	UID      types.UID `json:"-"`
	Ready    bool      `json:"-"`
}

func (s *survey) readPods(ctx context.Context) error {
	report := &s.report.Pods
	for _, state := range States {
		report.Counts[state] = 0
	}
	read := 0
	err := s.scan.JudgePods(ctx, func(pod *corev1.Pod, verdict rollout.Verdict) error {
		if read++; read%1000 == 0 {
			s.OnPods(read, false)
		}
		if report.Counts[verdict.State]++; verdict.Reason != "" {
			selected := slices.ContainsFunc(s.Selectors, func(selector labels.Selector) bool { return selector.Matches(labels.Set(pod.Labels)) })
			report.Items = append(report.Items, Pod{verdict, selected, pod.UID, kube.IsReady(pod)})
		}
		return s.checkDistrustOf(ctx, pod)
	})
	s.OnPods(read, true)
	if err != nil {
		return fmt.Errorf("reading the pods: %w", err)
	}
	s.adviseOnPods(ctx)
	if skipped := report.Counts[drift.PodSkipped]; skipped > 0 {
		s.notLookedAt("the trust of " + cli.Count(skipped, "skipped pod"))
	}
	s.notLookedAt("which CAs each program really uses")
	return nil
}

func (s *survey) readDaemonSets(ctx context.Context) (err error) {
	s.report.DaemonSets, err = s.scan.OutdatedDaemonSets(ctx)
	outdated := slices.DeleteFunc(slices.Clone(s.report.DaemonSets), func(set rollout.Verdict) bool { return s.passesOver(set.Namespace) })
	if len(outdated) > 0 {
		s.problem(reason.DaemonSetsOutdated, s.howToRestart(ctx, outdated), "%s whose template is not what admission would give now", cli.Count(len(outdated), "DaemonSet"))
	}
	return err
}

// passesOver reports whether a namespace's workloads are listed but not waited for, as by the guard on a Signer's switch.
// The label does not count in a report on that one namespace, or after an uninstall.
func (s *survey) passesOver(namespace string) bool {
	return s.Namespace == "" && s.report.Install.Namespace != "" && trust.PassedOver(s.scan.Namespaces[namespace].Namespace)
}

func (s *survey) adviseOnPods(ctx context.Context) {
	awaited := map[drift.PodState][]rollout.Verdict{}
	var withFallback, passedOver int
	for _, pod := range s.report.Pods.Items {
		switch {
		case pod.Reason == reason.OtherTargetsOnly:
			withFallback++
		case pod.Outstanding() && s.passesOver(pod.Namespace):
			passedOver++
		case pod.Outstanding():
			awaited[pod.State] = append(awaited[pod.State], pod.Verdict)
		}
	}
	if pods := awaited[drift.PodMissed]; len(pods) > 0 {
		s.problem(reason.PodsMissed, s.howToRestart(ctx, pods), "%s missed by the webhook", cli.Count(len(pods), "pod"))
	}
	if pods := awaited[drift.PodSurplus]; len(pods) > 0 {
		s.problem(reason.PodsSurplus, s.howToRestart(ctx, pods), "%s with more than admission would give now", cli.Count(len(pods), "pod"))
	}
	if pods := awaited[drift.PodStale]; len(pods) > 0 {
		s.problem(reason.PodsStale, s.howToRestart(ctx, pods), "%s started before the CAs changed", cli.Count(len(pods), "pod"))
	}
	if n := len(awaited[drift.PodBehind]); n > 0 {
		s.problem(reason.PodsBehind, justWait, "%s without the new files yet", cli.Count(n, "pod"))
	}
	if n := len(awaited[drift.PodUnmerged]); n > 0 {
		s.problem(reason.PodsUnmerged, "fix what is listed for each; a restart alone will not help", "%s not reached by the target image, or only in part", cli.Count(n, "pod"))
	}
	if withFallback > 0 {
		s.warn(reason.OtherTargetsOnly, "%s reached by other targets, and not by image", cli.Count(withFallback, "pod"))
	}
	if passedOver > 0 {
		s.warn(reason.PassedOver, "%s not current, and passed over by the namespace's label %s", cli.Count(passedOver, "pod"), v1alpha1.LabelPassOver)
	}
}
