package rollout

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
)

// Reference names a Deployment, a StatefulSet or a DaemonSet.
type Reference struct {
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

func (r Reference) String() string { return strings.ToLower(r.Kind) + " " + r.Namespace + "/" + r.Name }

// Workload is a workload that needs a restart.
type Workload struct {
	Reference
	Object client.Object
	// Pods counts the pods that need the restart. A DaemonSet can need it for its template alone.
	Pods int
	// Faults has one verdict for each reason.
	Faults []Verdict
}

func newWorkload(kind string, object client.Object) *Workload {
	return &Workload{Reference: Reference{kind, object.GetNamespace(), object.GetName(), object.GetUID()}, Object: object}
}

// Template returns the workload's pod template.
func (w *Workload) Template() *corev1.PodTemplateSpec {
	switch o := w.Object.(type) {
	case *appsv1.Deployment:
		return &o.Spec.Template
	case *appsv1.StatefulSet:
		return &o.Spec.Template
	default:
		return &o.(*appsv1.DaemonSet).Spec.Template
	}
}

// emptyOf returns an empty object of a built-in kind of workload, or nil for any other kind.
func emptyOf(apiVersion, kind string) client.Object {
	return map[string]client.Object{
		"apps/v1 ReplicaSet": &appsv1.ReplicaSet{}, "apps/v1 Deployment": &appsv1.Deployment{},
		"apps/v1 StatefulSet": &appsv1.StatefulSet{}, "apps/v1 DaemonSet": &appsv1.DaemonSet{}, "batch/v1 Job": &batchv1.Job{},
	}[apiVersion+" "+kind]
}

// getOwner reads the object that a reference names. It returns nil if that cannot be a built-in workload.
func getOwner(ctx context.Context, c client.Reader, namespace string, owner *metav1.OwnerReference) (client.Object, error) {
	object := emptyOf(owner.APIVersion, owner.Kind)
	if object == nil || !kube.MayBeAName(owner.Name) {
		return nil, nil
	}
	return object, c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: owner.Name}, object)
}

// findWorkload returns the workload whose restart would replace a pod, or else why there is none.
func findWorkload(ctx context.Context, c client.Reader, namespace string, owner *metav1.OwnerReference) (found *Workload, obstacle string, err error) {
	if owner == nil {
		return nil, "it has no owner; create it again from its manifest, with kubectl replace --force -f FILE", nil
	}
	foreign := fmt.Sprintf("it belongs to %.63s %.253s; replace it by that owner's means", owner.Kind, owner.Name)
	if owner.APIVersion != "apps/v1" {
		return nil, foreign, nil
	}
	object, err := getOwner(ctx, c, namespace, owner)
	if object == nil || client.IgnoreNotFound(err) != nil {
		return nil, foreign, err
	}
	if object.GetUID() != owner.UID {
		return nil, fmt.Sprintf("its %s is gone; delete it", owner.Kind), nil
	}
	found = newWorkload(owner.Kind, object)
	onDelete := found.String() + " updates only on delete; delete the pod"
	switch o := object.(type) {
	case *appsv1.ReplicaSet:
		// ReplicaSets that own each other would be followed for ever.
		if above := metav1.GetControllerOf(o); above != nil && above.Kind != owner.Kind {
			return findWorkload(ctx, c, namespace, above)
		}
		return nil, foreign, nil
	case *appsv1.Deployment:
		if o.Spec.Paused {
			return nil, found.String() + " is paused; resume it", nil
		}
	case *appsv1.StatefulSet:
		if strategy := o.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
			return nil, onDelete, nil
		} else if rolling := strategy.RollingUpdate; rolling != nil && rolling.Partition != nil && *rolling.Partition > 0 {
			return nil, found.String() + " is held at a partition; finish that rollout", nil
		}
	case *appsv1.DaemonSet:
		if o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			return nil, onDelete, nil
		}
	}
	return found, "", nil
}
