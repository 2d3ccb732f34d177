package rollout

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestFindWorkload(t *testing.T) {
	owner := func(version, kind, name string) metav1.OwnerReference {
		return metav1.OwnerReference{APIVersion: version, Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}
	}
	named := func(name string, owners ...metav1.OwnerReference) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name), OwnerReferences: owners}
	}
	cluster := fake.NewClientBuilder().WithObjects(
		&appsv1.Deployment{ObjectMeta: named("web")},
		&appsv1.ReplicaSet{ObjectMeta: named("web-1", owner("apps/v1", "Deployment", "web"))},
		&appsv1.Deployment{ObjectMeta: named("held"), Spec: appsv1.DeploymentSpec{Paused: true}},
		&appsv1.ReplicaSet{ObjectMeta: named("held-1", owner("apps/v1", "Deployment", "held"))},
		&appsv1.ReplicaSet{ObjectMeta: named("alone")},
		&appsv1.ReplicaSet{ObjectMeta: named("circle", owner("apps/v1", "ReplicaSet", "circle"))},
		&appsv1.ReplicaSet{ObjectMeta: named("canary-1", owner("argoproj.io/v1alpha1", "Rollout", "canary"))},
		&appsv1.DaemonSet{ObjectMeta: named("agent"), Spec: appsv1.DaemonSetSpec{UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: "OnDelete"}}},
		&appsv1.StatefulSet{ObjectMeta: named("db"), Spec: appsv1.StatefulSetSpec{UpdateStrategy: appsv1.StatefulSetUpdateStrategy{
			RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(1))},
		}}},
	).Build()
	for want, reference := range map[string]metav1.OwnerReference{
		"found deployment shop/web":    owner("apps/v1", "ReplicaSet", "web-1"),
		"is paused":                    owner("apps/v1", "ReplicaSet", "held-1"),
		"belongs to ReplicaSet alone":  owner("apps/v1", "ReplicaSet", "alone"),
		"belongs to ReplicaSet circle": owner("apps/v1", "ReplicaSet", "circle"),
		"belongs to Deployment a/b":    owner("apps/v1", "Deployment", "a/b"),
		"belongs to Rollout canary":    owner("apps/v1", "ReplicaSet", "canary-1"),
		"its ReplicaSet is gone":       owner("apps/v1", "ReplicaSet", "deleted"),
		"updates only on delete":       owner("apps/v1", "DaemonSet", "agent"),
		"held at a partition":          owner("apps/v1", "StatefulSet", "db"),
		"belongs to StatefulSet db":    owner("apps.kruise.io/v1beta1", "StatefulSet", "db"),
		"belongs to Job nightly-29000": owner("batch/v1", "Job", "nightly-29000"),
	} {
		found, got, err := findWorkload(t.Context(), cluster, "shop", &reference)
		if found != nil {
			got = "found " + found.String()
		}
		if err != nil || !strings.Contains(got, want) {
			t.Errorf("got %q and error %v, want %q", got, err, want)
		}
	}
}
