package sync

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/trustloom/trustloom/internal/controller"
	"github.com/trustloom/trustloom/internal/store"
)

func TestTheBudgetHoldsForAnyTenMinutes(t *testing.T) {
	b := &budget{limit: 100, charges: store.Charges{}}
	for _, step := range []struct{ second, bytes, wait int64 }{
		{0, 60, 0}, {300, 40, 0}, {301, 1, 300}, {600, 61, 301}, {600, 60, 0},
		// A write above the whole limit goes ahead once it has the window to itself.
		{900, 500, 301}, {1200, 500, 0}, {1201, 1, 600},
	} {
		now := time.Unix(step.second, 0)
		wait := b.delay(step.bytes, now)
		if wait == 0 {
			b.add(step.bytes, now)
		}
		if wait != time.Duration(step.wait)*time.Second {
			t.Errorf("%d bytes at second %d wait for %s, want %d s", step.bytes, step.second, wait, step.wait)
		}
	}

	var unlimited budget
	unlimited.add(1<<40, time.Unix(0, 0))
	if wait := unlimited.delay(1, time.Unix(0, 0)); wait != 0 {
		t.Errorf("with no limit: %v", wait)
	}
}

// A namespace can change its TLS profile at any pace, so those writes must not hold up the rollouts of others.
func TestOnlyAnObjectThatWaitsForTheBudgetUsesItUp(t *testing.T) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.ConfigMap{})
	s := &Syncer{
		Cluster: &controller.Cluster{Client: fake.NewClientBuilder().WithScheme(scheme).Build()},
		budget:  budget{limit: 1 << 20, charges: store.Charges{}},
	}
	isCharged := func(name string, mayWait func() (bool, error)) bool {
		_, err := s.write(t.Context(), &Object{Key: Key{"shop", "ConfigMap", name}}, desired{
			inputs: "a", revisions: map[string]string{"source": "a"}, mayWait: mayWait,
			apply: func(current client.Object) (client.Object, error) { return current.(*corev1.ConfigMap).DeepCopy(), nil },
		})
		if err != nil {
			t.Fatal(err)
		}
		return len(s.budget.charges) > 0
	}
	if isCharged("trustloom-tls", nil) {
		t.Error("an object that never waits was charged")
	}
	if !isCharged("trustloom-ca", func() (bool, error) { return true, nil }) {
		t.Error("a rollout was not charged")
	}
}

func TestARecordIsRead(t *testing.T) {
	b, now := &budget{limit: 100}, time.Unix(1000, 0)
	stored := &corev1.ConfigMap{Data: map[string]string{"writes": "900 70\n1200 40\n1200 20\nnonsense\n1300 -5\n9999 30\n"}}
	b.charges = store.ParseCharges(stored, now.Add(budgetWindow))
	if b.delay(10, now) != 0 || b.delay(11, now) == 0 {
		t.Error("10 bytes should be left")
	}
	if got, want := b.charges.String(), "1200 60\n1600 30\n"; got != want {
		t.Errorf("the record is %q, want %q", got, want)
	}
}
