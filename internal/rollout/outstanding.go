package rollout

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/drift"
)

// AgentPatience is a little more than the pause between two reports of a node agent.
const AgentPatience = 7 * time.Second

// errFound ends a scan early.
var errFound = errors.New("found")

// Outstanding reports whether a rollout must still wait for this pod.
// Other targets are the fallback for nodes that cannot merge, so a pod that has them is not waited for.
func (v *Verdict) Outstanding() bool {
	return v.State != drift.PodCurrent && v.State != drift.PodSkipped && v.Reason != reason.OtherTargetsOnly
}

// FirstOutstanding returns the first pod that a rollout must still wait for, or nil if there is none.
func (s *Scanner) FirstOutstanding(ctx context.Context) (found *Verdict, err error) {
	var unreported []*corev1.Pod
	mayWait := true
	judge := func(pod *corev1.Pod) error {
		verdict, err := s.JudgePod(ctx, pod)
		switch {
		case err != nil || !verdict.Outstanding():
			return err
		case verdict.Reason == reason.MergePending && mayWait:
			unreported = append(unreported, pod.DeepCopy())
			return nil
		}
		found = &verdict
		return errFound
	}
	err = s.EachPod(ctx, judge)
	// Give the node agents time to report new pods. Otherwise a cluster that always has one would never pass.
	for giveUp := time.Now().Add(AgentPatience); len(unreported) > 0 && err == nil; {
		time.Sleep(time.Second)
		pods := unreported
		unreported, mayWait = nil, time.Now().Before(giveUp)
		err = s.ReadNodeTrusts(ctx)
		for _, pod := range pods {
			err = errors.Join(err, judge(pod))
		}
	}
	if found != nil {
		return found, nil
	}
	return nil, err
}
