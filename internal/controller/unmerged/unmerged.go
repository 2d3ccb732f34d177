// Package unmerged warns the pods with the target image that their node's agent cannot warn: those on a node
// that can merge nothing, and those with a container that ran and ended while the agent was away.
//
// The node's agent could find them only by reading every pod of the cluster, since RBAC cannot limit a list to one node.
package unmerged

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// recheck is how often such a node's pods are listed. The cache has only pods' metadata, and so not their nodes.
const recheck = 30 * time.Second

type warner struct {
	*controller.Cluster
	repeats *rate.Limiter
	// warned holds, by node, when each pod last had its Event.
	warned map[string]map[types.UID]time.Time
}

// Setup adds the controllers to the manager.
func Setup(mgr manager.Manager, cluster *controller.Cluster) error {
	// A fault of every node would otherwise have an Event written for every pod, again and again.
	repeats := rate.NewLimiter(10, 500)
	return errors.Join(
		kube.NewController(mgr, "unmerged", 1).For(&v1alpha1.NodeTrust{}).WatchesRawSource(newVirtualNodes(cluster.Nodes)).
			Complete(&warner{cluster, repeats, map[string]map[types.UID]time.Time{}}),
		kube.NewController(mgr, "never-merged", 1).For(&v1alpha1.NodeTrust{}).
			Complete(&endedWarner{cluster, repeats, map[string]map[string]ended{}}))
}

func (w *warner) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	if node := w.Nodes.Current().Named(request.Name); node != nil && nodes.IsVirtual(node.Labels) {
		return w.warnOnVirtualNode(ctx, node)
	}
	node, err := kube.Find[v1alpha1.NodeTrust](ctx, w.Client, "", request.Name)
	if node == nil || !meta.IsStatusConditionFalse(node.Status.Conditions, v1alpha1.ConditionMergesImages) {
		delete(w.warned, request.Name)
		return reconcile.Result{}, err
	}
	problem := meta.FindStatusCondition(node.Status.Conditions, v1alpha1.ConditionMergesImages)
	err = w.warnPods(ctx, node.Name, problem.Reason, problem.Message, func(pod metav1.ObjectMeta) bool {
		hasTarget := slices.Contains(policy.InjectedTargets(pod.Annotations), policy.TargetImage)
		// The agent lists containers only if it has been connected. It reports a loss less than a recheck late.
		mergedEarlier := len(node.Status.Containers) > 0 && problem.LastTransitionTime.Sub(pod.CreationTimestamp.Time) > recheck
		return hasTarget && !mergedEarlier
	})
	if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: recheck}, nil
}

// warnPods records an Event on each of a node's pods that is due and has not had one lately.
func (w *warner) warnPods(ctx context.Context, node, code, message string, due func(metav1.ObjectMeta) bool) error {
	pods := kube.MetadataList("Pod")
	if err := kube.ListOnNode(ctx, w.Live, pods, node, kube.UnfinishedPods); err != nil {
		return err
	}
	warned := map[types.UID]time.Time{}
	for _, pod := range pods.Items {
		if !due(pod.ObjectMeta) {
			continue
		}
		warnedAt, known := w.warned[node][pod.UID]
		if !known || time.Since(warnedAt) >= kube.RepeatEventAfter && w.repeats.Allow() {
			pod.APIVersion, pod.Kind = "v1", "Pod"
			kube.Warn(w.Events, &pod, code, "Merge", message)
			warnedAt = time.Now()
		}
		warned[pod.UID] = warnedAt
	}
	w.warned[node] = warned
	return nil
}

// owesRepeat reports whether the limit on repeats has held back an Event on that node.
func (w *warner) owesRepeat(node string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(w.warned[node])), func(warnedAt time.Time) bool {
		return time.Since(warnedAt) >= kube.RepeatEventAfter
	})
}

// fargateSettled is the age from which a Fargate node is looked at only to repeat an Event. It has its one pod by then.
const fargateSettled = 2 * time.Minute

// newVirtualNodes is a source that queues each virtual node once. Those have no NodeTrust.
func newVirtualNodes(snapshots *kube.NodeSnapshots) source.Source {
	return source.Func(func(ctx context.Context, q kube.Queue) error {
		var known sets.Set[string]
		go wait.UntilWithContext(ctx, func(context.Context) {
			virtual := sets.New[string]()
			for _, node := range snapshots.Current().All() {
				if nodes.IsVirtual(node.Labels) {
					virtual.Insert(node.Name)
				}
			}
			for name := range virtual.Difference(known) {
				q.Add(kube.RequestNamed(name))
			}
			known = virtual
		}, 5*time.Second)
		return nil
	})
}

// warnOnVirtualNode leaves out the pods that have another target to fall back on.
func (w *warner) warnOnVirtualNode(ctx context.Context, node *nodes.Node) (reconcile.Result, error) {
	message := "its programs do not trust the CAs, since it is on a virtual node, where no node agent runs; " +
		"annotate its pod template with " + v1alpha1.AnnotationTargets + "=env"
	hasOnlyImage := func(pod metav1.ObjectMeta) bool {
		return pod.Annotations[v1alpha1.AnnotationInjected] == policy.TargetImage
	}
	err := w.warnPods(ctx, node.Name, reason.CannotBeMerged, message, hasOnlyImage)
	isSettled := nodes.IsFargate(node.Labels) && time.Since(time.Unix(node.Created, 0)) > fargateSettled
	switch {
	case err != nil:
		return reconcile.Result{}, err
	case isSettled && len(w.warned[node.Name]) == 0:
		delete(w.warned, node.Name)
		return reconcile.Result{}, nil
	case isSettled && !w.owesRepeat(node.Name):
		return reconcile.Result{RequeueAfter: kube.RepeatEventAfter}, nil
	}
	return reconcile.Result{RequeueAfter: recheck}, nil
}
