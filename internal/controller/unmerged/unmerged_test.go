package unmerged

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func reconcileOften(t *testing.T, warner reconcile.Reconciler, node *v1alpha1.NodeTrust) {
	t.Helper()
	for range 6 {
		if _, err := warner.Reconcile(t.Context(), kube.RequestFor(node)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAPodIsWarnedWhileItsNodeCannotHaveMergedIt(t *testing.T) { synctest.Test(t, testWarner) }

func testWarner(t *testing.T) {
	for name, test := range map[string]struct {
		merges   metav1.ConditionStatus
		merged   []v1alpha1.NodeContainer
		injected string
		age      time.Duration
		phase    corev1.PodPhase
		want     int
	}{
		"no NRI":                  {merges: "False", injected: "env,image", age: time.Hour, want: 1},
		"NRI":                     {merges: "True", injected: "image"},
		"it has finished":         {merges: "False", injected: "image", phase: corev1.PodSucceeded},
		"another target":          {merges: "False", injected: "env"},
		"started after the loss":  {merges: "False", merged: []v1alpha1.NodeContainer{{ID: "a"}}, injected: "image", want: 1},
		"started before the loss": {merges: "False", merged: []v1alpha1.NodeContainer{{ID: "a"}}, injected: "image", age: time.Hour},
	} {
		node := &v1alpha1.NodeTrust{ObjectMeta: metav1.ObjectMeta{Name: "node1"}, Status: v1alpha1.NodeTrustStatus{
			Containers: test.merged,
			Conditions: []metav1.Condition{{Type: "MergesImages", Status: test.merges, Reason: "NoNRI", LastTransitionTime: metav1.Now()}},
		}}
		pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "node1"}, ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: "web", UID: "1", CreationTimestamp: metav1.NewTime(time.Now().Add(-test.age)),
			Annotations: map[string]string{v1alpha1.AnnotationInjected: test.injected},
		}}
		// The fake client knows no field selector with !=.
		selectPod := func(ctx context.Context, api client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
			if !new(client.ListOptions).ApplyOptions(options).FieldSelector.Matches(fields.Set{"spec.nodeName": "node1", "status.phase": string(test.phase)}) {
				return nil
			}
			return api.List(ctx, list)
		}
		cluster := fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(node, pod).WithInterceptorFuncs(interceptor.Funcs{List: selectPod}).Build()
		recorder := events.NewFakeRecorder(10)
		w := &warner{cached: cluster, live: cluster, events: recorder, nodes: kube.FixedNodes(nil), warned: map[string]map[types.UID]time.Time{}}
		reconcileOften(t, w, node)
		if got := len(recorder.Events); got != test.want {
			t.Errorf("%s: %d Events, want %d", name, got, test.want)
		}
		time.Sleep(30 * time.Minute)
		if reconcileOften(t, w, node); len(recorder.Events) != 2*test.want {
			t.Errorf("%s: %d Events after half an hour, want %d", name, len(recorder.Events), 2*test.want)
		}
	}
}
