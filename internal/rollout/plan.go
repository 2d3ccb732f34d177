package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/drift"
)

// Plan says which workloads to restart.
type Plan struct {
	Workloads []*Workload
	// Left holds the pods that no restart would fix.
	Left []LeftPod
	// NotBefore is the time from which a new pod counts as newer than every change of the CAs.
	NotBefore time.Time
}

// LeftPod is a pod that no restart would fix, with advice on what to do.
type LeftPod struct {
	client.ObjectKey
	Why string
}

// NewPlan finds the workloads whose restart would fix these pods and templates.
func NewPlan(ctx context.Context, c client.Reader, verdicts []Verdict) (*Plan, error) {
	// Many pods have the same owner, and several ReplicaSets can have the same Deployment.
	type lookup struct {
		workload *Workload
		obstacle string
	}
	plan, byOwner, workloads := &Plan{}, map[types.UID]lookup{}, map[types.UID]*Workload{}
	for _, verdict := range verdicts {
		owner := ptr.Deref(verdict.Owner, metav1.OwnerReference{}).UID
		found, known := byOwner[owner]
		switch {
		case !verdict.Replaceable:
			found = lookup{obstacle: whyNotReplaceable(verdict)}
		case verdict.daemonSet != nil:
			// Its template is worth fixing even if its update strategy replaces no pod.
			found = lookup{workload: newWorkload("DaemonSet", verdict.daemonSet)}
		case !known:
			var err error
			if found.workload, found.obstacle, err = findWorkload(ctx, c, verdict.Namespace, verdict.Owner); err != nil {
				return nil, fmt.Errorf("finding the owner of pod %s/%s: %w", verdict.Namespace, verdict.Name, err)
			}
			byOwner[owner] = found
		}
		if found.obstacle != "" {
			plan.Left = append(plan.Left, LeftPod{client.ObjectKey{Namespace: verdict.Namespace, Name: verdict.Name}, found.obstacle})
		} else if w := found.workload; w != nil {
			if workloads[w.UID] == nil {
				workloads[w.UID], plan.Workloads = w, append(plan.Workloads, w)
			}
			plan.addFault(workloads[w.UID], verdict)
		}
	}
	return plan, nil
}

// whyNotReplaceable is empty for a pod that is fine, or soon will be.
func whyNotReplaceable(pod Verdict) string {
	switch {
	case pod.Reason == reason.OtherTargetsOnly || pod.Reason == reason.Terminating || pod.Reason == reason.MergePending:
	case pod.State == drift.PodUnmerged:
		return "a restart would not help; see trustloom status"
	case pod.State == drift.PodBehind || pod.State == drift.PodMissed:
		return "its namespace does not have the current CAs; see trustloom status"
	}
	return ""
}

func (p *Plan) addFault(w *Workload, fault Verdict) {
	if fault.daemonSet == nil {
		w.Pods++
	}
	if !slices.ContainsFunc(w.Faults, func(other Verdict) bool { return other.Reason == fault.Reason }) {
		w.Faults = append(w.Faults, fault)
	}
	// A pod's creation time has whole seconds only.
	if after := fault.ChangedAt.Add(time.Second); after.After(p.NotBefore) {
		p.NotBefore = after
	}
}
