package survey

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/drift"
)

// States are all that a pod can be in.
var States = []drift.PodState{drift.PodCurrent, drift.PodBehind, drift.PodStale, drift.PodMissed, drift.PodSkipped, drift.PodSurplus, drift.PodUnmerged}

// Pods are those that have not ended.
type Pods struct {
	Counts map[drift.PodState]int `json:"counts"`
	// Items are the pods that are not current, or for which admission has a warning.
	Items []Pod `json:"items"`
}

// Judged is the state of a pod or of a DaemonSet's template, and the reason for it.
type Judged struct {
	Namespace        string `json:"namespace"`
	Name             string `json:"name"`
	drift.PodVerdict `json:",inline"`

	// Replaceable is true if a restart after ChangedAt would make it current.
	Replaceable bool      `json:"-"`
	ChangedAt   time.Time `json:"-"`
	// Automatic is true if its restart policy has the controller do that.
	Automatic bool `json:"-"`
	// Revision is that of its namespace's ConfigMap.
	Revision string `json:"-"`
}

// Pod is a pod that has been judged.
type Pod struct {
	Judged `json:",inline"`

	Owner *metav1.OwnerReference `json:"-"`
	// Selected is true if its labels match Options.Selector.
	Selected bool `json:"-"`
}

func (s *survey) readPods(ctx context.Context) error {
	report := &s.report.Pods
	for _, state := range States {
		report.Counts[state] = 0
	}
	var unreported []*corev1.Pod
	read := 0
	if s.OnPods != nil {
		defer func() { s.OnPods(read, true) }()
	}
	err := kube.Each(ctx, s.client, &corev1.PodList{}, func(pod *corev1.Pod) error {
		if read++; read%1000 == 0 && s.OnPods != nil {
			s.OnPods(read, false)
		}
		if s.places[pod.Namespace] == nil || ended(pod, s.now) {
			return nil
		}
		judged, err := s.judge(ctx, pod)
		if judged.Reason == reason.MergePending && !s.inController {
			unreported = append(unreported, pod.DeepCopy())
		} else {
			report.add(judged)
		}
		return err
	}, client.InNamespace(s.Namespace))
	if err != nil {
		return fmt.Errorf("reading the pods: %w", err)
	}
	if err := s.awaitAgents(ctx, unreported); err != nil {
		return err
	}
	s.adviseOnPods()
	return nil
}

func (p *Pods) add(pod Pod) {
	if p.Counts[pod.State]++; pod.Reason != "" {
		p.Items = append(p.Items, pod)
	}
}

// ended counts a pod whose grace period is over, since one on a lost node stays for ever.
func ended(pod *corev1.Pod, now time.Time) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed ||
		pod.DeletionTimestamp != nil && pod.DeletionTimestamp.Time.Before(now)
}

func (s *survey) adviseOnPods() {
	report, wait := s.report.Pods, "wait: "+s.command("status --wait")
	next := wait
	for _, pod := range report.Items {
		if pod.Replaceable && next != s.command("restart") {
			next = s.howToRestart(pod.Judged, pod.Owner != nil && pod.Owner.APIVersion == "apps/v1")
		}
	}
	if n := report.Counts[drift.PodMissed]; n > 0 {
		s.problem(reason.PodsMissed, next, "%s missed by the webhook", cli.Count(n, "pod"))
	}
	if n := report.Counts[drift.PodSurplus]; n > 0 {
		s.problem(reason.PodsSurplus, next, "%s with more than admission would give now", cli.Count(n, "pod"))
	}
	if n := report.Counts[drift.PodStale]; n > 0 {
		s.problem(reason.PodsStale, next, "%s started before the CAs changed", cli.Count(n, "pod"))
	}
	if n := report.Counts[drift.PodBehind]; n > 0 {
		s.problem(reason.PodsBehind, wait, "%s without the new files yet", cli.Count(n, "pod"))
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
