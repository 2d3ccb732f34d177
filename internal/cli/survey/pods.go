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

// inState returns the verdicts on the listed pods of one state.
func (p Pods) inState(state drift.PodState) (verdicts []rollout.Verdict) {
	for _, pod := range p.Items {
		if pod.State == state {
			verdicts = append(verdicts, pod.Verdict)
		}
	}
	return verdicts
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
		return nil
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
	if outdated := s.report.DaemonSets; len(outdated) > 0 {
		s.problem(reason.DaemonSetsOutdated, s.howToRestart(ctx, outdated), "%s whose template is not what admission would give now", cli.Count(len(outdated), "DaemonSet"))
	}
	return err
}

func (s *survey) adviseOnPods(ctx context.Context) {
	report := s.report.Pods
	next := func(state drift.PodState) string { return s.howToRestart(ctx, report.inState(state)) }
	if n := report.Counts[drift.PodMissed]; n > 0 {
		s.problem(reason.PodsMissed, next(drift.PodMissed), "%s missed by the webhook", cli.Count(n, "pod"))
	}
	if n := report.Counts[drift.PodSurplus]; n > 0 {
		s.problem(reason.PodsSurplus, next(drift.PodSurplus), "%s with more than admission would give now", cli.Count(n, "pod"))
	}
	if n := report.Counts[drift.PodStale]; n > 0 {
		s.problem(reason.PodsStale, next(drift.PodStale), "%s started before the CAs changed", cli.Count(n, "pod"))
	}
	if n := report.Counts[drift.PodBehind]; n > 0 {
		s.problem(reason.PodsBehind, justWait, "%s without the new files yet", cli.Count(n, "pod"))
	}
	// Other targets are the fallback for nodes that cannot merge, so a pod that has them needs no attention.
	withFallback := 0
	for _, pod := range report.Items {
		if pod.Reason == reason.OtherTargetsOnly {
			withFallback++
		}
	}
	if n := report.Counts[drift.PodUnmerged] - withFallback; n > 0 {
		s.problem(reason.PodsUnmerged, "fix what is listed for each; a restart alone will not help", "%s not reached by the target image, or only in part", cli.Count(n, "pod"))
	}
	if withFallback > 0 {
		s.warn(reason.OtherTargetsOnly, "%s reached by other targets, and not by image", cli.Count(withFallback, "pod"))
	}
}
