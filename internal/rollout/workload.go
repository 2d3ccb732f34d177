package rollout

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/internal/survey"
)

// Workload is a Deployment, a StatefulSet or a DaemonSet that needs a restart.
type Workload struct {
	client.Object
	Kind string
	// Pods counts those that need it. A DaemonSet can need it for its template alone.
	Pods int
	// Faults has one pod, or the template, for each reason.
	Faults []survey.Judged
}

func (w *Workload) String() string {
	return fmt.Sprintf("%s %s/%s", strings.ToLower(w.Kind), w.GetNamespace(), w.GetName())
}

// Template is that of the workload's pods.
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

// emptyOf returns nil for a kind that is not of the group apps.
func emptyOf(kind string) client.Object {
	return map[string]client.Object{
		"ReplicaSet": &appsv1.ReplicaSet{}, "Deployment": &appsv1.Deployment{}, "StatefulSet": &appsv1.StatefulSet{}, "DaemonSet": &appsv1.DaemonSet{},
	}[kind]
}

// findWorkload returns the workload whose restart would replace a pod, or else why there is none.
func findWorkload(ctx context.Context, c client.Reader, namespace string, owner *metav1.OwnerReference) (found *Workload, obstacle string, err error) {
	if owner == nil {
		return nil, "it has no owner; create it again", nil
	}
	object := emptyOf(owner.Kind)
	foreign := fmt.Sprintf("it belongs to %.63s %.253s; replace it by that owner's means", owner.Kind, owner.Name)
	if object == nil || owner.APIVersion != appsv1.SchemeGroupVersion.String() || !kube.MayBeAName(owner.Name) {
		return nil, foreign, nil
	}
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: owner.Name}, object); client.IgnoreNotFound(err) != nil {
		return nil, "", err
	}
	if object.GetUID() != owner.UID {
		return nil, fmt.Sprintf("its %s is gone; delete it", owner.Kind), nil
	}
	found = &Workload{Object: object, Kind: owner.Kind}
	onDelete := found.String() + " updates only on delete; delete the pod"
	switch o := object.(type) {
	case *appsv1.ReplicaSet:
		// ReplicaSets that own each other would be followed for ever.
		if above := metav1.GetControllerOf(o); above != nil && above.Kind != owner.Kind {
			return findWorkload(ctx, c, namespace, above)
		}
		obstacle = foreign
	case *appsv1.Deployment:
		if o.Spec.Paused {
			obstacle = found.String() + " is paused; resume it"
		}
	case *appsv1.StatefulSet:
		if strategy := o.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
			obstacle = onDelete
		} else if rolling := strategy.RollingUpdate; rolling != nil && rolling.Partition != nil && *rolling.Partition > 0 {
			obstacle = found.String() + " is held at a partition; finish that rollout"
		}
	case *appsv1.DaemonSet:
		if o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			obstacle = onDelete
		}
	}
	if obstacle != "" {
		return nil, obstacle, nil
	}
	return found, "", nil
}
