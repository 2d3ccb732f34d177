package tolerations

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestARefreshWaitsForQuietButNotForEver(t *testing.T) {
	var w wait
	for _, step := range []struct {
		second    int64
		missing   string
		remaining time.Duration
	}{{0, "a", 3}, {1, "a", 2}, {2, "a, b", 3}, {4, "a, b, c", 3}, {6, "a, b, c, d", 2}, {8, "a, b, c, d, e", 0}} {
		if got := w.note(step.missing, time.Unix(step.second, 0)); got != step.remaining*time.Second {
			t.Errorf("at second %d, %s remain", step.second, got)
		}
	}
}

// The fake client calls no webhook, as an API server does not while the webhook is down.
func TestWithTheWebhookDownARefreshWarnsAndWritesNothing(t *testing.T) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Annotations: map[string]string{v1alpha1.AnnotationTolerations: "match"}}}
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "agent"}}
	node := corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "spot", Value: "true", Effect: corev1.TaintEffectNoSchedule}}}}
	key, recorder := client.ObjectKeyFromObject(set), events.NewFakeRecorder(1)
	f := &follower{
		Cluster: &controller.Cluster{
			Client: fake.NewClientBuilder().WithObjects(namespace, set).Build(), Events: recorder,
			Nodes: kube.FixedNodes(nodes.NewSnapshot([]corev1.Node{node})), Settings: policy.DefaultSettings(),
		},
		waiting: map[types.NamespacedName]wait{key: {missing: "spot=true:NoSchedule", first: time.Now().Add(-longestWait)}},
	}
	if _, err := f.Reconcile(t.Context(), reconcile.Request{NamespacedName: key}); err == nil || len(recorder.Events) == 0 {
		t.Fatalf("want an Event and an error that has it tried again, got %d and %v", len(recorder.Events), err)
	}
	if got := <-recorder.Events; !strings.HasPrefix(got, "Warning TolerationsNotAdded still lacks spot=true:NoSchedule: admission added nothing") {
		t.Errorf("the Event is %q", got)
	}
	if err := f.Client.Get(t.Context(), key, set); err != nil || len(set.Annotations) > 0 {
		t.Errorf("got the annotations %v and %v", set.Annotations, err)
	}
}
