//go:build e2e

package annotations

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

func agent(annotations string) string {
	return `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}, annotations: {` + annotations + `}}
    spec:
      terminationGracePeriodSeconds: 0
      tolerations: [{key: theirs, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]
      containers: [{name: probe, image: "` + node.ProbeImage + `"}]`
}

const match = "trustloom.dev/tolerations: match"

func addPool(t *testing.T, name string, taints ...corev1.Taint) {
	room := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("20")}
	kubetest.Must(t, cluster.Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": name}},
		Spec:       corev1.NodeSpec{Taints: taints},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()},
		}},
	}))
}

func field(t *testing.T, namespace, object, path string) string {
	return cluster.Kubectl(t, "get", "-n", namespace, object, "-o=jsonpath={"+path+"}")
}

func awaitField(t *testing.T, namespace, object, path, want string) float64 {
	t.Helper()
	return kubetest.Eventually(t, func() error {
		if got := field(t, namespace, object, path); got != want {
			return fmt.Errorf("%s of %s in %s is %q, want %q", path, object, namespace, got, want)
		}
		return nil
	}).Seconds()
}

const (
	desired = ".status.desiredNumberScheduled"
	keys    = ".spec.template.spec.tolerations[*].key"
)

// TestTolerations uses the real DaemonSet controller and scheduler. The tainted nodes have no kubelet.
// It leaves those nodes and its release behind, so it is the package's last test.
func TestTolerations(t *testing.T) {
	const noSchedule = corev1.TaintEffectNoSchedule
	addPool(t, "system", corev1.Taint{Key: "CriticalAddonsOnly", Value: "true", Effect: noSchedule})
	addPool(t, "gpu", corev1.Taint{Key: "dedicated", Value: "gpu", Effect: corev1.TaintEffectNoExecute})
	addPool(t, "control", corev1.Taint{Key: "node-role.kubernetes.io/control-plane", Effect: noSchedule})
	addPool(t, "draining", corev1.Taint{Key: "ToBeDeletedByClusterAutoscaler", Value: "1", Effect: noSchedule})
	cluster.Helm(t, "install", "--set=injection.enabled=false,tolerations.follow=true")
	plain, serverSide, clientSide := cluster.NewNamespace(t), "kube-system", cluster.NewNamespace(t, "tolerations=match")
	applyBoth := func(t *testing.T) {
		cluster.ApplyYAML(t, agent(match), "-n", serverSide, "--server-side")
		cluster.ApplyYAML(t, agent(""), "-n", clientSide)
	}

	t.Run("match reaches the tainted pools and no others", func(t *testing.T) {
		cluster.ApplyYAML(t, agent(""), "-n", plain)
		applyBoth(t)
		for _, namespace := range []string{serverSide, clientSide} {
			awaitField(t, namespace, "daemonset/agent", desired, "3")
			awaitField(t, namespace, "daemonset/agent", keys, "theirs CriticalAddonsOnly dedicated")
		}
		awaitField(t, plain, "daemonset/agent", desired, "1")
	})
	t.Run("inject gives the same offline", func(t *testing.T) {
		nodes := kubetest.WriteFile(t, "nodes.yaml", []byte(cluster.Kubectl(t, "get", "nodes", "-o=yaml")))
		output := cluster.Try(agent(match), cluster.Binary, "inject", "-f", "-", "--nodes", nodes)
		kubetest.Must(t, output.Err)
		const tolerations = ".spec.template.spec.tolerations"
		offline := cluster.Try(output.Stdout, "kubectl", "create", "--dry-run=client", "-f", "-", "-o=jsonpath={"+tolerations+"}")
		if online := field(t, serverSide, "daemonset/agent", tolerations); offline.Stdout != online {
			t.Errorf("offline %s (%v), online %s", offline.Stdout, offline.Err, online)
		}
	})
	t.Run("a pod gets to the pool that it selects, and only then", func(t *testing.T) {
		selecting := node.NewPod(clientSide)
		selecting.Spec.NodeSelector = map[string]string{"pool": "gpu"}
		kubetest.Must(t, cluster.Create(t.Context(), selecting))
		awaitField(t, clientSide, "pod/"+selecting.Name, ".spec.nodeName", "gpu")

		const podKeys = ".spec.tolerations[*].key"
		asking, notAsking := cluster.StartPod(t, node.NewPod(clientSide)), cluster.StartPod(t, node.NewPod(plain))
		awaitField(t, clientSide, "pod/"+asking.Name, podKeys, field(t, plain, "pod/"+notAsking.Name, podKeys))
	})

	const all = "theirs CriticalAddonsOnly dedicated arm spot"
	t.Run("two pools added later make one rollout", func(t *testing.T) {
		addPool(t, "spot", corev1.Taint{Key: "spot", Value: "true", Effect: noSchedule})
		addPool(t, "arm", corev1.Taint{Key: "arm", Effect: noSchedule})
		t.Logf("the tolerations came after %.1f s", awaitField(t, serverSide, "daemonset/agent", keys, all))
		for _, namespace := range []string{serverSide, clientSide} {
			awaitField(t, namespace, "daemonset/agent", desired, "5")
			awaitField(t, namespace, "daemonset/agent", ".metadata.generation", "2")
			cluster.AwaitEvent(t, namespace, "agent", "TolerationsAdded", "spot=true:NoSchedule")
		}
	})
	t.Run("an annotation added later is followed", func(t *testing.T) {
		cluster.Kubectl(t, "delete", "node", "spot")
		cluster.Kubectl(t, "annotate", "namespace", plain, "trustloom.dev/tolerations=match")
		t.Logf("the tolerations came after %.1f s", awaitField(t, plain, "daemonset/agent", keys, "theirs CriticalAddonsOnly arm dedicated"))
	})
	t.Run("the original manifest makes no conflict and no revision", func(t *testing.T) {
		applyBoth(t)
		for _, namespace := range []string{serverSide, clientSide} {
			cluster.Kubectl(t, "annotate", "-n", namespace, "daemonset/agent", "note=unrelated")
			got := field(t, namespace, "daemonset/agent", ".metadata.generation}{' '}{"+keys+"}{' '}{..tolerationSeconds")
			revisions := strings.Fields(cluster.Kubectl(t, "get", "-n", namespace, "controllerrevisions", "-o=name"))
			if got != "2 "+all+" 60" || len(revisions) != 2 {
				t.Errorf("in %s the generation, keys and seconds are %q, with revisions %s", namespace, got, revisions)
			}
		}
	})
}
