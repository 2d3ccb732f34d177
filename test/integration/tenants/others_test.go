package tenants

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// The most anonymous memory that each program may take, whatever the input.
var memoryLimits = map[string]int64{"webhook": 100e6, "controller": 150e6}

func TestOthersAreServed(t *testing.T) {
	bystander := newTenant(t)
	peaks := watchMemory()
	for _, one := range inputs {
		t.Run(one.name, func(t *testing.T) { othersAreServed(t, bystander, one) })
	}
	t.Run("all at once", func(t *testing.T) {
		othersAreServed(t, bystander, inputs...)
		checkMemory(t, peaks)

		// A start is when the programs read all that is stored.
		restartRole(t, "webhook")
		restartRole(t, "controller")
		peaks = watchMemory()
		for _, role := range cluster.Roles {
			kubetest.Must(t, role.AwaitReady())
		}
		cluster.AwaitCAs(t, bystander.namespace, rotate(t))
		checkMemory(t, peaks)
	})
}

func othersAreServed(t *testing.T, bystander tenant, inputs ...input) {
	var missed atomic.Int64
	admitted := keepDoing(t, 100*time.Millisecond, func(ctx context.Context) error {
		pod := kubetest.NewPod(bystander.namespace)
		err := bystander.Create(ctx, pod, client.DryRunAll)
		if ctx.Err() == nil && (err != nil || !kubetest.Injected(&pod.Spec)) {
			missed.Add(1)
		}
		return err
	})
	var finishers []func()
	for _, one := range inputs {
		finishers = append(finishers, one.start(t))
	}
	for _, finish := range finishers {
		finish()
	}

	started := time.Now()
	newcomer := newTenant(t)
	pod := kubetest.NewPod(newcomer.namespace)
	if kubetest.Must(t, newcomer.Create(t.Context(), pod)); !kubetest.Injected(&pod.Spec) {
		t.Error("the first pod of a new namespace is not injected")
	}
	served := time.Now()
	ca := rotate(t)
	cluster.AwaitCAs(t, bystander.namespace, ca)
	revision := cluster.AwaitCAs(t, newcomer.namespace, ca).Annotations[v1alpha1.AnnotationRevision]
	cluster.AwaitStatus(t, v1alpha1.DefaultBundle, `"deliveredRevision":"`+revision)
	t.Logf("a new namespace took %.1f s and a new CA %.1f s; pods of another namespace: %d", served.Sub(started).Seconds(), time.Since(served).Seconds(), admitted.Load())
	if awaitCount(t, admitted, 1); missed.Load() > 0 {
		t.Errorf("%d pods of another namespace were not injected", missed.Load())
	}
	// Nothing starts a program again here, so one that is ready has never ended.
	for _, role := range cluster.Roles {
		kubetest.Must(t, role.AwaitReady())
	}
}

func watchMemory() map[string]*process.Peaks {
	peaks := map[string]*process.Peaks{}
	for name := range memoryLimits {
		peaks[name] = process.WatchPeaks(cluster.Roles[name].PID())
	}
	return peaks
}

func checkMemory(t *testing.T, peaks map[string]*process.Peaks) {
	t.Helper()
	for name, limit := range memoryLimits {
		t.Logf("%s: %s", name, peaks[name])
		if peak := peaks[name].Anonymous.Load(); peak > limit || peak == 0 && runtime.GOOS == "linux" {
			t.Errorf("the %s took %s, and may take %d MB", name, peaks[name], limit/1e6)
		}
	}
}
