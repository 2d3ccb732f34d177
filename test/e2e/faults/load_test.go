//go:build e2e

package faults

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli/survey"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

// load creates pods without pause. No scheduler takes them, so the node is spared.
type load struct {
	namespace string
	// streak counts the pods that were injected since the last that was not.
	streak atomic.Int32
	stop   context.CancelFunc
	done   chan struct{}
	// failures may be read once done is closed.
	failures []error
}

func startLoad(t *testing.T) *load {
	ctx, stop := context.WithCancel(t.Context())
	l := &load{namespace: cluster.NewNamespace(t), stop: stop, done: make(chan struct{})}
	cluster.AwaitCAs(t, l.namespace, corp)
	go func() {
		defer close(l.done)
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			pod := node.NewPod(l.namespace)
			pod.Spec.SchedulerName = "none"
			if err := cluster.Create(context.WithoutCancel(ctx), pod); err != nil {
				l.failures = append(l.failures, err)
			}
			if l.streak.Add(1); !kubetest.Injected(&pod.Spec) {
				l.streak.Store(0)
			}
		}
	}()
	l.awaitStreak(t)
	return l
}

func (l *load) awaitStreak(t *testing.T) {
	t.Helper()
	l.streak.Store(0)
	kubetest.Eventually(t, func() error {
		if streak := l.streak.Load(); streak < 20 {
			return fmt.Errorf("only %d pods in a row were injected", streak)
		}
		return nil
	})
}

// under brings about a fault while pods are created, and waits for trustloom to be whole again. It
// returns the pods that were missed, which status must name, and the creations that failed.
func under(t *testing.T, fault func(*testing.T)) (missed []string, failures []error) {
	l := startLoad(t)
	started := time.Now()
	fault(t)
	l.awaitStreak(t)
	replicas(t, "webhook")
	replicas(t, "controller")
	cluster.AwaitCAs(t, cluster.NewNamespace(t), corp)
	l.awaitStreak(t)
	l.stop()
	<-l.done

	var pods corev1.PodList
	kubetest.Must(t, cluster.List(t.Context(), &pods, client.InNamespace(l.namespace)))
	for _, pod := range pods.Items {
		if !kubetest.Injected(&pod.Spec) {
			missed = append(missed, pod.Name)
		}
	}
	t.Logf("whole again after %.0f s; of %d pods %d were missed; %d creations failed", time.Since(started).Seconds(), len(pods.Items), len(missed), len(l.failures))
	if named := missedByStatus(t, l.namespace); !slices.Equal(named, missed) {
		t.Errorf("status names %q, and missed were %q", named, missed)
	}
	return missed, l.failures
}

func missedByStatus(t *testing.T, namespace string) (names []string) {
	var report survey.Report
	result := cluster.Try("", cluster.Binary, "status", "-n", namespace, "-o", "json")
	if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
		t.Fatal(err, result.Err)
	}
	for _, pod := range report.Pods.Items {
		if pod.State == drift.PodMissed {
			names = append(names, pod.Name)
		}
	}
	return names
}

func missesNoPod(fault func(*testing.T)) func(*testing.T) {
	return func(t *testing.T) {
		if missed, failures := under(t, fault); len(missed)+len(failures) > 0 {
			t.Errorf("missed: %q; failed: %v", missed, errors.Join(failures...))
		}
	}
}

// recovers lets creations fail with the API server, but never for trustloom.
func recovers(fault func(*testing.T)) func(*testing.T) {
	return func(t *testing.T) {
		_, failures := under(t, fault)
		for _, failure := range failures {
			if apierrors.ReasonForError(failure) != "" && kubetest.Contains(failure.Error(), "trustloom") == nil {
				t.Fatal(failure)
			}
		}
	}
}
