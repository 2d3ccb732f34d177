package nodes

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/trustloom/trustloom/internal/testkit/policytest"
)

func TestPackedLabelsAnswerAsTheMapWould(t *testing.T) {
	keys := []string{"a", "ab", "b", "x/a", corev1.LabelHostname}
	rapid.Check(t, func(t *rapid.T) {
		labels := rapid.MapOf(rapid.SampledFrom(keys), rapid.SampledFrom([]string{"", "a", "ab"})).Draw(t, "labels")
		packed := packLabels(labels)
		for _, key := range keys {
			want, there := labels[key]
			if got, found := packed.Lookup(key); got != want || found != there || packed.Has(key) != there || packed.Get(key) != want {
				t.Fatalf("%s is %q, %t", key, got, found)
			}
		}
	})
}

func inPool(name, pool string) corev1.Node {
	return corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool}}}
}

func TestASnapshotNeverChanges(t *testing.T) {
	first := NewSnapshot([]corev1.Node{inPool("gpu-1", "gpu"), inPool("plain-1", "plain")})
	heartbeat := inPool("plain-1", "plain")
	heartbeat.ResourceVersion = "2"
	if first.With(heartbeat) != first || first.Without("absent") != first {
		t.Error("a change that no rule reads made a new snapshot")
	}
	second := first.With(inPool("plain-1", "moved"), inPool("added", "plain")).Without("gpu-1")
	policytest.ExpectSame(t, "the first's pool", first.Named("plain-1").Labels.Get("pool"), "plain")
	policytest.ExpectSame(t, "the second's pool", second.Named("plain-1").Labels.Get("pool"), "moved")
	policytest.ExpectSame(t, "in the first", [...]bool{first.Named("added") != nil, first.Named("gpu-1") != nil}, [...]bool{false, true})
	policytest.ExpectSame(t, "in the second", [...]bool{second.Named("added") != nil, second.Named("gpu-1") != nil}, [...]bool{true, false})
}
