package rollout

import (
	"context"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/nodes"
)

// Replacer is the ReplicaSet or DaemonSet that makes another pod when one is evicted.
type Replacer struct {
	Reference
	Object client.Object
	// Wanted is how many pods it should have.
	Wanted int32

	ready int32
	// shrinking is true if it may not want another pod in place of this one.
	shrinking bool
}

// FindReplacer returns nil if the pod has another kind of owner, or none. node is the pod's, or nil if that is not known.
func FindReplacer(ctx context.Context, c client.Reader, pod *corev1.Pod, node *nodes.Node) (*Replacer, error) {
	owner := metav1.GetControllerOf(pod)
	if owner == nil || owner.Kind != "ReplicaSet" && owner.Kind != "DaemonSet" {
		return nil, nil
	}
	object, err := getOwner(ctx, c, pod.Namespace, owner)
	if object == nil || err != nil || object.GetUID() != owner.UID || object.GetDeletionTimestamp() != nil {
		return nil, client.IgnoreNotFound(err)
	}
	r := &Replacer{Reference: newWorkload(owner.Kind, object).Reference, Object: object}
	switch set := object.(type) {
	case *appsv1.ReplicaSet:
		r.Wanted, r.ready = ptr.Deref(set.Spec.Replicas, 1), set.Status.ReadyReplicas
		r.shrinking = set.Status.Replicas > r.Wanted
	case *appsv1.DaemonSet:
		r.Wanted, r.ready = set.Status.DesiredNumberScheduled, set.Status.NumberReady
		// A DaemonSet keeps its pod on a node that has since been tainted, but makes no new one there.
		r.shrinking = set.Status.NumberMisscheduled > 0 && (node == nil || !toleratesAll(pod, node.Taints))
	}
	return r, nil
}

func toleratesAll(pod *corev1.Pod, taints []corev1.Taint) bool {
	repels := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	_, repelled := scheduling.FindMatchingUntoleratedTaint(logr.Discard(), taints, pod.Spec.Tolerations, repels, true)
	return !repelled
}

// CanSpare reports whether the pod may be evicted now. Most workloads have no disruption budget,
// so this keeps three quarters of their pods ready, or all but one, as a Deployment's rollout does.
func (r *Replacer) CanSpare(pod *corev1.Pod) bool {
	return !r.shrinking && r.Wanted > 0 && (!kube.IsReady(pod) || r.Wanted-r.ready < max(1, r.Wanted/4))
}
