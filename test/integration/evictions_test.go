package integration

import (
	"cmp"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/test/internal/kubetest"
)

const mergingAgent = "--set=nodeAgent.enabled=true,nodeAgent.mergeImages=true,injection.targets={image}"

func TestTheRightToEvictIsHeldToMissedPods(t *testing.T) {
	withChart(t, mergingAgent)
	controller, err := cluster.As(t.Context(), "trustloom-controller")
	kubetest.Must(t, err)
	shop, never := cluster.NewNamespace(t), cluster.NewNamespace(t, "restart=never")
	cluster.Kubectl(t, "create", "namespace", "openshift-evictions")
	cluster.Kubectl(t, "create", "serviceaccount", "default", "-n", "openshift-evictions")
	// The pods then keep the annotations that they are given here. Their owners do not exist, so none is really evicted.
	stopRole(t, "webhook")
	for name, test := range map[string]struct {
		namespace, owner string
		annotations      []string
		edit             func(*policyv1.Eviction)
		refusal          string
	}{
		"a missed pod of a ReplicaSet":    {},
		"a merged pod of a DaemonSet":     {owner: "DaemonSet", annotations: []string{"injected=env,image"}},
		"a pod that overrides never":      {namespace: never, annotations: []string{"restart=missed"}},
		"a StatefulSet's":                 {owner: "StatefulSet", refusal: "only a pod of a ReplicaSet or a DaemonSet"},
		"never, on the namespace":         {namespace: never, refusal: "restart policy is never"},
		"never, on the pod":               {annotations: []string{"restart=never"}, refusal: "restart policy is never"},
		"injected, and not with image":    {annotations: []string{"injected=env"}, refusal: "should be injected and is not"},
		"opted out":                       {annotations: []string{"inject=false"}, refusal: "should be injected and is not"},
		"in an excluded namespace":        {namespace: "openshift-evictions", refusal: "excluded namespace"},
		"without the label":               {edit: func(e *policyv1.Eviction) { e.Labels = nil }, refusal: "must label"},
		"with less than its grace period": {edit: func(e *policyv1.Eviction) { e.DeleteOptions.GracePeriodSeconds = new(int64(0)) }, refusal: "grace period"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := kubetest.NewPod(cmp.Or(test.namespace, shop), test.annotations...)
			pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: cmp.Or(test.owner, "ReplicaSet"), Name: "web", UID: "1", Controller: new(true)}}
			kubetest.Must(t, cluster.Create(t.Context(), pod))
			evict := func(as client.Client, labels map[string]string) error {
				eviction := &policyv1.Eviction{
					ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: labels},
					DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID)), DryRun: []string{metav1.DryRunAll}},
				}
				if test.edit != nil {
					test.edit(eviction)
				}
				return as.SubResource("eviction").Create(t.Context(), pod, eviction)
			}
			// A new policy takes a moment to come into force, and to see a new pod.
			kubetest.Eventually(t, func() error {
				err := evict(controller, map[string]string{"trustloom.dev/evicts": "missed"})
				if test.refusal == "" {
					return err
				}
				return kubetest.Contains(fmt.Sprint(err), test.refusal)
			})
			// A drain is not affected.
			kubetest.Must(t, evict(cluster.Client, nil))
		})
	}
}

func TestAPodThatCannotBeMergedIsToldWhatHelps(t *testing.T) {
	withChart(t, mergingAgent)
	const hint = "trustloom.dev/targets=env"
	namespace := cluster.NewNamespace(t)
	cluster.ApplyYAML(t, "apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nmetadata: {name: untrusted}\nhandler: runsc")
	sandboxed := func(annotations ...string) *corev1.Pod {
		pod := kubetest.NewPod(namespace, annotations...)
		pod.Spec.RuntimeClassName = new("untrusted")
		return pod
	}
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(cluster.CreateWithWarnings(t, sandboxed(), client.DryRunAll), `RuntimeClass "untrusted"`, hint)
	})
	helped := sandboxed("targets=env")
	if warnings := cluster.CreateWithWarnings(t, helped); warnings != "" || len(helped.Spec.Containers[0].Env) == 0 {
		t.Errorf("with the annotation the pod has the variables %v, and the warnings %q", helped.Spec.Containers[0].Env, warnings)
	}

	scheduled := kubetest.NewPod(namespace)
	if warnings := cluster.CreateWithWarnings(t, scheduled); warnings != "" {
		t.Error(warnings)
	}
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: scheduled.Name}, Target: corev1.ObjectReference{Name: "aci"}}
	kubetest.Must(t, cluster.SubResource("binding").Create(t.Context(), scheduled, binding))
	cluster.ApplyYAML(t, "apiVersion: v1\nkind: Node\nmetadata: {name: aci, labels: {type: virtual-kubelet}}")
	defer cluster.Kubectl(t, "delete", "node/aci")
	cluster.AwaitEvent(t, namespace, scheduled.Name, "CannotBeMerged", hint)
}
