package unmerged

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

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
