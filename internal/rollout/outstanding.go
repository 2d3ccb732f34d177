package rollout

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/drift"
)

// agentPatience is a little more than the pause between two reports of a node agent.
const agentPatience = 7 * time.Second

// errFound ends a scan early.
var errFound = errors.New("found")

// Outstanding reports whether a rollout must still wait for this pod.
// Other targets are the fallback for nodes that cannot merge, so a pod that has them is not waited for.
func (v *Verdict) Outstanding() bool {
	return v.State != drift.PodCurrent && v.State != drift.PodSkipped && v.Reason != reason.OtherTargetsOnly
}

// JudgePods visits each pod that has not ended, with its verdict. Pods that their node's agent has yet to report come last.
func (s *Scanner) JudgePods(ctx context.Context, visit func(*corev1.Pod, Verdict) error) error {
	return s.EachReportedPod(ctx, agentPatience, s.ReadNodeTrusts, func(pod *corev1.Pod, mayWait bool) (bool, error) {
		verdict, err := s.JudgePod(ctx, pod)
		if putOff := mayWait && verdict.Reason == reason.MergePending; putOff || err != nil {
			return putOff, err
		}
		return false, visit(pod, verdict)
	})
}

// EachReportedPod is EachPod for a visitor that needs the node agents' reports. While mayWait is true, it may put off
// a pod that is not reported yet. It then gets that pod again after the others, and after a call of readReports.
func (s *Scanner) EachReportedPod(ctx context.Context, patience time.Duration, readReports func(context.Context) error,
	visit func(pod *corev1.Pod, mayWait bool) (putOff bool, err error)) error {
	var unreported []*corev1.Pod
	mayWait := true
	look := func(pod *corev1.Pod) error {
		putOff, err := visit(pod, mayWait)
		if putOff {
			unreported = append(unreported, pod.DeepCopy())
		}
		return err
	}
	err := s.EachPod(ctx, look)
	// Give the node agents time to report new pods. Otherwise a cluster that always has one would never pass.
	for giveUp := time.Now().Add(patience); len(unreported) > 0 && err == nil; {
		time.Sleep(time.Second)
		pods := unreported
		unreported, mayWait = nil, time.Now().Before(giveUp)
		err = readReports(ctx)
		for i := 0; i < len(pods) && err == nil; i++ {
			err = look(pods[i])
		}
	}
	return err
}

// FirstOutstanding returns the first pod that a rollout must still wait for, or nil if there is none.
func (s *Scanner) FirstOutstanding(ctx context.Context) (found *Verdict, err error) {
	err = s.JudgePods(ctx, func(_ *corev1.Pod, verdict Verdict) error {
		if !verdict.Outstanding() {
			return nil
		}
		found = &verdict
		return errFound
	})
	if errors.Is(err, errFound) {
		return found, nil
	}
	return nil, err
}
