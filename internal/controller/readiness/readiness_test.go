package readiness

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestOnlyAnOldWebhookThatCanAnswerIsAwaited(t *testing.T) {
	deletedIn := func(rest time.Duration) *metav1.Time { return new(metav1.NewTime(time.Now().Add(rest))) }
	for name, test := range map[string]struct {
		hash    string
		phase   corev1.PodPhase
		deleted *metav1.Time
		awaited bool
	}{
		"new":                    {"new", corev1.PodRunning, nil, false},
		"old":                    {"old", corev1.PodRunning, nil, true},
		"from before the hashes": {"", corev1.PodRunning, nil, true},
		"terminating":            {"old", corev1.PodRunning, deletedIn(time.Hour), true},
		"evicted":                {"old", corev1.PodFailed, nil, false},
		"on a node that is down": {"old", corev1.PodRunning, deletedIn(-time.Hour), false},
	} {
		reader := fake.NewClientBuilder().WithObjects(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "trustloom", Name: "webhook", DeletionTimestamp: test.deleted, Finalizers: []string{"example.com/keep"},
				Labels:      map[string]string{"app.kubernetes.io/name": "trustloom", "app.kubernetes.io/component": "webhook"},
				Annotations: map[string]string{annotationSettingsHash: test.hash},
			},
			Status: corev1.PodStatus{Phase: test.phase},
		}).Build()
		if err := oldWebhooksGone(t.Context(), reader, "trustloom", "new"); (err != nil) != test.awaited {
			t.Errorf("%s: got %v, want awaited %t", name, err, test.awaited)
		}
	}
}
