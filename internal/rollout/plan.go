// Package rollout finds the workloads whose pods a survey wants replaced, and rolls them.
// The verb restart and the controller both go by it.
package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/internal/survey"
	"github.com/trustloom/trustloom/policy/drift"
)

// Plan is what to restart.
type Plan struct {
	Workloads []*Workload
	// Left has a line for each pod that no restart would fix.
	Left []string
	// NotBefore is when a new pod will count as newer than every change.
	NotBefore time.Time
}

// NewPlan finds the workloads behind a report. The selector is matched against a workload's labels
// together with those that it gives its pods.
func NewPlan(ctx context.Context, c client.Reader, report *survey.Report, selector labels.Selector) (*Plan, error) {
	type lookup struct {
		workload *Workload
		obstacle string
	}
	p, byOwner := &Plan{}, map[types.UID]lookup{}
	leave := func(pod survey.Pod, why string) {
		if pod.Selected {
			p.Left = append(p.Left, fmt.Sprintf("pod %s/%s: %s", pod.Namespace, pod.Name, why))
		}
	}
	for _, pod := range report.Pods.Items {
		if !pod.Replaceable {
			if pod.State == drift.PodUnmerged && pod.Reason != reason.OtherTargetsOnly {
				leave(pod, "a restart would not help; see trustloom status")
			} else if (pod.State == drift.PodBehind || pod.State == drift.PodMissed) && pod.Reason != reason.Terminating && pod.Reason != reason.MergePending {
				leave(pod, "its namespace does not have the current CAs; see trustloom status")
			}
			continue
		}
		var owner types.UID
		if pod.Owner != nil {
			owner = pod.Owner.UID
		}
		found, known := byOwner[owner]
		if !known {
			var err error
			if found.workload, found.obstacle, err = findWorkload(ctx, c, pod.Namespace, pod.Owner); err != nil {
				return nil, fmt.Errorf("finding the owner of pod %s/%s: %w", pod.Namespace, pod.Name, err)
			}
			found.workload = p.add(found.workload)
			byOwner[owner] = found
		}
		if found.workload == nil {
			leave(pod, found.obstacle)
			continue
		}
		found.workload.Pods++
		p.note(found.workload, pod.Judged)
	}
	for _, judged := range report.DaemonSets {
		set, err := kube.Find[appsv1.DaemonSet](ctx, c, judged.Namespace, judged.Name)
		if err != nil {
			return nil, err
		}
		if set != nil {
			p.note(p.add(&Workload{Object: set, Kind: "DaemonSet"}), judged)
		}
	}
	p.Workloads = slices.DeleteFunc(p.Workloads, func(w *Workload) bool {
		return !selector.Matches(labels.Merge(w.GetLabels(), w.Template().Labels))
	})
	return p, nil
}

// add returns the plan's one entry for a workload, which several ReplicaSets may lead to.
func (p *Plan) add(w *Workload) *Workload {
	if w == nil {
		return nil
	}
	if i := slices.IndexFunc(p.Workloads, func(other *Workload) bool { return other.GetUID() == w.GetUID() }); i >= 0 {
		return p.Workloads[i]
	}
	p.Workloads = append(p.Workloads, w)
	return w
}

func (p *Plan) note(w *Workload, judged survey.Judged) {
	if !slices.ContainsFunc(w.Faults, func(other survey.Judged) bool { return other.Reason == judged.Reason }) {
		w.Faults = append(w.Faults, judged)
	}
	if after := judged.ChangedAt.Add(time.Second); after.After(p.NotBefore) {
		p.NotBefore = after
	}
}
