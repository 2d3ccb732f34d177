//go:build e2e

package inject

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

// settingVariable shows in a pod which chart values it was admitted under.
const settingVariable = "SETTING"

func withSetting(value string) string {
	return fmt.Sprintf(`--set-json=injection.env=[{"name":%q,"value":%q}]`, settingVariable, value)
}

// settingOfNextPod fails if the pod is missed.
func settingOfNextPod(ctx context.Context, namespace string) (string, error) {
	pod := node.NewPod(namespace)
	if err := cluster.Create(ctx, pod, client.DryRunAll); err != nil {
		return "", err
	}
	for _, variable := range pod.Spec.Containers[0].Env {
		if variable.Name == settingVariable && kubetest.Injected(&pod.Spec) {
			return variable.Value, nil
		}
	}
	return "", errors.New("a pod was missed")
}

func TestASettingIsInEffectWhenHelmReturns(t *testing.T) {
	shop := cluster.NewNamespace(t)
	cluster.Helm(t, "install", setCA(t, testca.New("corp root").CertPEM), withSetting("first"))
	defer cluster.Uninstall(t)

	// A steady stream of pods keeps the API server's connections to the old replicas alive.
	ctx, stop := context.WithCancel(t.Context())
	var streams sync.WaitGroup
	defer streams.Wait()
	defer stop()
	for range 2 {
		streams.Go(func() {
			for pace := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-pace {
				if _, err := settingOfNextPod(ctx, shop); err != nil && ctx.Err() == nil {
					t.Errorf("at %s: %v", time.Now().Format(time.StampMilli), err)
				}
			}
		})
	}

	for _, change := range []struct {
		helm string
		args []string
		want string
	}{
		{"helm", node.HelmArgs("upgrade", "--reuse-values", withSetting("second")), "second"},
		{"helm", []string{"rollback", kubetest.Release, "--namespace", kubetest.Release, "--wait"}, "first"},
		{"helm3", node.HelmArgs("upgrade", "--reuse-values", withSetting("third")), "third"},
	} {
		started := time.Now()
		kubetest.Must(t, cluster.Try("", change.helm, change.args...).Err)
		t.Logf("%s %s took %.1f s", change.helm, change.args[0], time.Since(started).Seconds())
		// Pods at once take several connections, and so reach each replica that still answers.
		var burst sync.WaitGroup
		for range 8 {
			burst.Go(func() {
				if got, err := settingOfNextPod(ctx, shop); got != change.want {
					t.Errorf("after %s %s a pod got the setting %q, want %q: %v", change.helm, change.args[0], got, change.want, err)
				}
			})
		}
		burst.Wait()
		// The controller's replicas change places just now, and a new namespace needs one of them.
		if got, err := settingOfNextPod(ctx, cluster.NewNamespace(t)); got != change.want {
			t.Errorf("after %s %s a new namespace's pod got the setting %q, want %q: %v", change.helm, change.args[0], got, change.want, err)
		}
	}
}
