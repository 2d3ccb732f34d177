package unmerged

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// mostLooks is how often a node's pods are listed for one container. Its pod's status may lag behind the agent's report.
const mostLooks = 3

// endedWarner records an Event for each container that a NodeTrust lists as NeverMerged. The agent
// knows only the ID of such a container, and not whether it was meant to be skipped.
type endedWarner struct {
	*controller.Cluster
	repeats *rate.Limiter
	// containers is by node and ID.
	containers map[string]map[string]ended
}

// ended is what remains to be done for one container.
type ended struct {
	// looksLeft is zero once it has had its Event.
	looksLeft int
	// repeatAt is when to repeat that Event. It is zero if the pod has finished or the container was restarted.
	repeatAt time.Time
}

func (w *endedWarner) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	node, err := kube.Find[v1alpha1.NodeTrust](ctx, w.Client, "", request.Name)
	if node == nil {
		delete(w.containers, request.Name)
		return reconcile.Result{}, err
	}
	left, due, isRepeat, result := map[string]ended{}, map[string]bool{}, map[string]bool{}, reconcile.Result{}
	for _, container := range node.Status.Containers {
		if container.Reason != reason.NeverMerged {
			continue
		}
		state, known := w.containers[node.Name][container.ID]
		if !known {
			state.looksLeft = mostLooks
		}
		if state.looksLeft > 0 {
			state.looksLeft--
			due[container.ID] = true
		} else if !state.repeatAt.IsZero() && time.Now().After(state.repeatAt) && w.repeats.Allow() {
			state.repeatAt = time.Time{}
			due[container.ID], isRepeat[container.ID] = true, true
		}
		left[container.ID] = state
		if due[container.ID] || !state.repeatAt.IsZero() {
			result.RequeueAfter = recheck
		}
	}
	if len(due) == 0 {
		w.containers[node.Name] = left
		return result, nil
	}
	var pods corev1.PodList
	if err := kube.ListOnNode(ctx, w.Live, &pods, node.Name); err != nil {
		return reconcile.Result{}, err
	}
	for _, pod := range pods.Items {
		for _, status := range drift.StatusesWithTrustFolder(&pod) {
			ids := []string{status.ContainerID}
			if earlier := status.LastTerminationState.Terminated; earlier != nil {
				ids = append(ids, earlier.ContainerID)
			}
			for _, id := range ids {
				entry, _ := node.Container(id)
				// A tenant's status would take a late Event of an earlier run for one of the current run.
				stillMatters := id == status.ContainerID && !kube.HasFinished(&pod)
				if !due[entry.ID] {
					continue
				}
				left[entry.ID], due[entry.ID] = ended{}, false
				if !stillMatters && (isRepeat[entry.ID] || id != status.ContainerID && startedLongAgo(status)) {
					continue
				}
				if stillMatters {
					left[entry.ID] = ended{repeatAt: time.Now().Add(kube.RepeatEventAfter)}
				}
				// The recorder folds Events with one reason and action into the first.
				kube.Warn(w.Events, &pod, reason.NeverMerged, "Merge "+status.Name, "container "+status.Name+
					": it ran and ended while the node agent was away, and never had the CAs; run it again")
			}
		}
	}
	w.containers[node.Name] = left
	return result, nil
}

// startedLongAgo reports whether an earlier leader has had time to warn of the run before this one.
func startedLongAgo(status corev1.ContainerStatus) bool {
	startedAt := metav1.Now()
	if running := status.State.Running; running != nil {
		startedAt = running.StartedAt
	} else if terminated := status.State.Terminated; terminated != nil {
		startedAt = terminated.StartedAt
	}
	return time.Since(startedAt.Time) > 2*time.Minute
}
