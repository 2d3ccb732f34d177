//go:build e2e

package faults

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

// createDeployments adds one every two seconds, to each namespace in turn, until stop is called.
func createDeployments(t *testing.T, namespaces ...string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		// The node takes only so many pods.
		for created := 0; ctx.Err() == nil && created < 30; time.Sleep(2 * time.Second) {
			name := fmt.Sprint("web-", created)
			labels := map[string]string{"app": name}
			deployment := &appsv1.Deployment{
				ObjectMeta: metav1.ObjectMeta{Namespace: namespaces[created%len(namespaces)], Name: name},
				Spec: appsv1.DeploymentSpec{
					Selector: &metav1.LabelSelector{MatchLabels: labels},
					Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: node.NewPod("").Spec},
				},
			}
			// It fails while the API server is away.
			if client.IgnoreAlreadyExists(cluster.Create(ctx, deployment)) == nil {
				created++
			}
		}
	})
	return func() { cancel(); running.Wait() }
}

func uninjected(t *testing.T, namespace string) (names []string) {
	var pods corev1.PodList
	kubetest.Must(t, cluster.List(t.Context(), &pods, client.InNamespace(namespace)))
	for _, pod := range pods.Items {
		if !kubetest.Injected(&pod.Spec) {
			names = append(names, pod.Name)
		}
	}
	return names
}

// awaitMissed waits until each namespace has a pod without the CAs.
func awaitMissed(t *testing.T, namespaces ...string) {
	kubetest.Eventually(t, func() error {
		for _, namespace := range namespaces {
			if len(uninjected(t, namespace)) == 0 {
				return fmt.Errorf("no pod of %s has been missed yet", namespace)
			}
		}
		return nil
	})
}

// restarts counts the Deployments whose template has changed, and fails if one has changed twice.
func restarts(t *testing.T, namespace string) (count int) {
	var sets appsv1.ReplicaSetList
	kubetest.Must(t, cluster.List(t.Context(), &sets, client.InNamespace(namespace)))
	for _, set := range sets.Items {
		if revision := set.Annotations["deployment.kubernetes.io/revision"]; revision == "2" {
			count++
		} else if revision != "1" {
			t.Errorf("ReplicaSet %s has revision %s", set.Name, revision)
		}
	}
	return count
}

func mendAfterColdStart(t *testing.T) {
	shop, bank, never := cluster.NewNamespace(t), cluster.NewNamespace(t), cluster.NewNamespace(t, "restart=never")
	stop := createDeployments(t, shop, bank, never)
	defer stop()
	powerCycle(t, func() { awaitMissed(t, shop, bank, never) })
	replicas(t, "webhook")
	stop()
	took := kubetest.Eventually(t, func() error {
		if left := append(uninjected(t, shop), uninjected(t, bank)...); len(left) > 0 {
			return fmt.Errorf("still without CAs: %q", left)
		}
		return nil
	})
	restarted := restarts(t, shop) + restarts(t, bank)
	t.Logf("%d Deployments were mended %.0f s after the webhook was back", restarted, took.Seconds())
	if restarted < 2 || restarts(t, never) > 0 || len(uninjected(t, never)) == 0 {
		t.Errorf("%d were restarted, and %d in the namespace with never", restarted, restarts(t, never))
	}
	told := cluster.Kubectl(t, "get", "events", "-n", shop, "--field-selector=reason=Restarting", "-o=jsonpath={.items[*].message}")
	if strings.Count(told, "is missed: created while the webhook was down") != restarts(t, shop) {
		t.Errorf("each of %d restarts should have an Event: %s", restarts(t, shop), told)
	}
	kubetest.Must(t, cluster.Try("", cluster.Binary, "status", "-n", shop, "--wait", "--timeout", kubetest.Patience.String()).Err)
	removeWorkloads(t, shop, bank, never)
}
