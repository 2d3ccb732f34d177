package unmerged

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/kube"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

func TestAContainerThatWasNeverMergedIsWarned(t *testing.T) { synctest.Test(t, testEndedWarner) }

func testEndedWarner(t *testing.T) {
	const id = "containerd://abc123"
	current := corev1.ContainerStatus{Name: "job", ContainerID: id}
	restarted := corev1.ContainerStatus{Name: "job", ContainerID: "containerd://def456"}
	restarted.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ContainerID: id}
	restartedLongAgo := restarted
	restartedLongAgo.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(-10 * time.Minute))}
	for name, test := range map[string]struct {
		reason string
		status corev1.ContainerStatus
		phase  corev1.PodPhase
		// restartsLater has the container run again after its first Event.
		restartsLater bool
		// lag is the number of lists in which the pod has no status yet.
		lag, wantEvents, wantLists, wantRepeats int
	}{
		"it has ended":          {reason: "NeverMerged", status: current, wantEvents: 1, wantLists: 1, wantRepeats: 1},
		"its pod has ended too": {reason: "NeverMerged", status: current, phase: corev1.PodSucceeded, wantEvents: 1, wantLists: 1},
		"it has been restarted": {reason: "NeverMerged", status: restarted, wantEvents: 1, wantLists: 1},
		"a new leader finds it": {reason: "NeverMerged", status: restartedLongAgo, wantLists: 1},
		"it is restarted later": {reason: "NeverMerged", status: current, restartsLater: true, wantEvents: 1, wantLists: 1},
		"its status comes late": {reason: "NeverMerged", status: current, lag: 2, wantEvents: 1, wantLists: 3, wantRepeats: 1},
		"it was skipped":        {reason: "NeverMerged", status: corev1.ContainerStatus{Name: "skipped", ContainerID: id}, wantLists: 3},
		"the agent warns of it": {reason: "MergedLate", status: current},
	} {
		node := &v1alpha1.NodeTrust{ObjectMeta: metav1.ObjectMeta{Name: "node1"}}
		node.Status.Containers = []v1alpha1.NodeContainer{{ID: "abc", Reason: test.reason}}
		pod := corev1.Pod{Status: corev1.PodStatus{Phase: test.phase}, Spec: corev1.PodSpec{Containers: []corev1.Container{
			{Name: "job", VolumeMounts: []corev1.VolumeMount{{Name: "trustloom-ca", MountPath: "/etc/trustloom"}}},
			{Name: "skipped"},
		}}}
		var lists atomic.Int32
		listPod := func(_ context.Context, _ client.WithWatch, list client.ObjectList, _ ...client.ListOption) error {
			if int(lists.Add(1)) > test.lag {
				pod.Status.ContainerStatuses = []corev1.ContainerStatus{test.status}
			}
			if test.restartsLater && lists.Load() > 1 {
				pod.Status.ContainerStatuses = []corev1.ContainerStatus{restarted}
			}
			list.(*corev1.PodList).Items = []corev1.Pod{pod}
			return nil
		}
		cluster := fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(node).
			WithInterceptorFuncs(interceptor.Funcs{List: listPod}).Build()
		recorder := events.NewFakeRecorder(100)
		shared := &controller.Cluster{Client: cluster, Live: cluster, Events: recorder}
		w := &endedWarner{Cluster: shared, repeats: rate.NewLimiter(1, 1), containers: map[string]map[string]ended{}}
		keepReconciling(t, w, node)
		letPass(5 * time.Minute)
		if got := len(recorder.Events); got != test.wantEvents || int(lists.Load()) != test.wantLists {
			t.Errorf("%s: %d Events after %d lists, want %d after %d", name, got, lists.Load(), test.wantEvents, test.wantLists)
		} else if got > 0 && !strings.Contains(<-recorder.Events, "NeverMerged container job: ") {
			t.Errorf("%s: the Event lacks the reason or the container", name)
		}
		letPass(25 * time.Minute)
		if len(recorder.Events) != test.wantRepeats {
			t.Errorf("%s: %d more Events after half an hour, want %d", name, len(recorder.Events), test.wantRepeats)
		}
	}
}
