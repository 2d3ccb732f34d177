package unmerged

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// keepReconciling calls Reconcile once, and then whenever the warner has asked for it, until the test ends.
func keepReconciling(t *testing.T, warner reconcile.Reconciler, node *v1alpha1.NodeTrust) {
	go func() {
		for {
			result, err := warner.Reconcile(t.Context(), kube.RequestFor(node))
			if err != nil {
				t.Error(err)
			}
			if result.RequeueAfter == 0 {
				return
			}
			select {
			case <-t.Context().Done():
				return
			case <-time.After(result.RequeueAfter):
			}
		}
	}()
}

// letPass returns when the warners have done all that falls in that time.
func letPass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func TestAPodIsWarnedWhileItsNodeCannotHaveMergedIt(t *testing.T) { synctest.Test(t, testWarner) }

func testWarner(t *testing.T) {
	for name, test := range map[string]struct {
		merges   metav1.ConditionStatus
		merged   []v1alpha1.NodeContainer
		injected string
		age      time.Duration
		phase    corev1.PodPhase
		// tooMany has other pods use up the allowance for repeats.
		tooMany           bool
		want, wantRepeats int
	}{
		"no NRI":                  {merges: "False", injected: "env,image", age: time.Hour, want: 1, wantRepeats: 1},
		"no NRI on any node":      {merges: "False", injected: "image", tooMany: true, want: 1},
		"NRI":                     {merges: "True", injected: "image"},
		"it has finished":         {merges: "False", injected: "image", phase: corev1.PodSucceeded},
		"another target":          {merges: "False", injected: "env"},
		"started after the loss":  {merges: "False", merged: []v1alpha1.NodeContainer{{ID: "a"}}, injected: "image", want: 1, wantRepeats: 1},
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
		recorder := events.NewFakeRecorder(100)
		shared := &controller.Cluster{Client: cluster, Live: cluster, Events: recorder, Nodes: kube.FixedNodes(nil)}
		w := &warner{Cluster: shared, warned: map[string]map[types.UID]time.Time{}}
		if w.repeats = rate.NewLimiter(1, 1); test.tooMany {
			w.repeats.SetBurst(0)
		}
		keepReconciling(t, w, node)
		letPass(5 * time.Minute)
		if got := len(recorder.Events); got != test.want {
			t.Errorf("%s: %d Events, want %d", name, got, test.want)
		}
		letPass(25 * time.Minute)
		if got := len(recorder.Events) - test.want; got != test.wantRepeats {
			t.Errorf("%s: %d more Events after half an hour, want %d", name, got, test.wantRepeats)
		}
	}
}
