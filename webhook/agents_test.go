package webhook

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestTheWebhookGivesImageOnlyOnceTheAgentsMerge(t *testing.T) {
	const ready, unready = corev1.ConditionTrue, corev1.ConditionFalse
	pod := func(component, node, arg string, status corev1.ConditionStatus) client.Object {
		labels := map[string]string{"app.kubernetes.io/name": "trustloom", "app.kubernetes.io/component": component}
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "trustloom", Name: component + node, Labels: labels},
			Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Args: []string{arg}}}},
			Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: status}}},
		}
	}
	node := func(name string, status corev1.ConditionStatus) client.Object {
		conditions := []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Conditions: conditions}}
	}
	old, merging := pod("webhook", "a", "--injection-targets=env", ready), pod("node-agent", "a", "--merge-images", ready)
	for name, test := range map[string]struct {
		pods  []client.Object
		waits bool
	}{
		"a first install":             {nil, false},
		"the old replica is down":     {[]client.Object{pod("webhook", "a", "--injection-targets=env", unready)}, false},
		"the old replica gives image": {[]client.Object{pod("webhook", "a", "--injection-targets=image", ready)}, false},
		"no agent yet":                {[]client.Object{old}, true},
		"every agent merges":          {[]client.Object{old, merging}, false},
		"one is starting":             {[]client.Object{old, merging, pod("node-agent", "b", "--merge-images", unready)}, true},
		"one has no node yet":         {[]client.Object{old, merging, pod("node-agent", "", "--merge-images", unready)}, true},
		"one is the earlier kind":     {[]client.Object{old, merging, pod("node-agent", "b", "--system-store=true", ready)}, true},
		"one's node is down":          {[]client.Object{old, merging, pod("node-agent", "down", "--merge-images", unready)}, false},
	} {
		reader := fake.NewClientBuilder().WithObjects(test.pods...).WithObjects(node("a", ready), node("b", ready), node("down", unready)).
			WithIndex(&corev1.Node{}, metav1.ObjectNameField, func(node client.Object) []string { return []string{node.GetName()} }).Build()
		if err := agentsMerge(t.Context(), reader, "trustloom"); (err != nil) != test.waits {
			t.Errorf("%s: got %v, and waiting should be %t", name, err, test.waits)
		}
	}
}
