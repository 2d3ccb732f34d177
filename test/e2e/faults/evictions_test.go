//go:build e2e

package faults

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

func applyWorkload(t *testing.T, kind, namespace string) {
	cluster.ApplyYAML(t, fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {namespace: %s, name: app}, spec: {selector: {matchLabels: {app: app}},
  template: {metadata: {labels: {app: app}}, spec: {containers: [{name: probe, image: %q}]}}}}`, kind, namespace, node.ProbeImage))
}

// removeWorkloads spares the later steps their pods.
func removeWorkloads(t *testing.T, namespaces ...string) {
	for _, namespace := range namespaces {
		cluster.Kubectl(t, "delete", "deployments,statefulsets,daemonsets", "--all", "-n", namespace, "--wait=false")
	}
	for _, namespace := range namespaces {
		cluster.AwaitNoPods(t, namespace)
	}
}

// awaitMerged waits until a namespace has so many pods, and each had the CAs and Node's variable from its start.
func awaitMerged(t *testing.T, namespace string, count int) {
	t.Helper()
	var pods corev1.PodList
	kubetest.Eventually(t, func() error {
		if err := cluster.List(t.Context(), &pods, client.InNamespace(namespace)); err != nil || len(pods.Items) != count {
			return errors.Join(err, fmt.Errorf("%s has %d pods, and should have %d", namespace, len(pods.Items), count))
		}
		if left := uninjected(t, namespace); len(left) > 0 {
			return fmt.Errorf("still without CAs: %q", left)
		}
		for _, pod := range pods.Items {
			// Only the agent sets this, and only when a container is created.
			if err := kubetest.Contains(cluster.Exec(&pod, "", "sh", "-c", "echo $NODE_EXTRA_CA_CERTS").Stdout, "/etc/trustloom"); err != nil {
				return fmt.Errorf("pod %s: %w", pod.Name, err)
			}
		}
		return nil
	})
	for _, pod := range pods.Items {
		kubetest.Must(t, cluster.Exec(&pod, string(corp.Server("example.com").CertPEM), "probe", "verify").Err)
	}
}

func evictions(t *testing.T, namespace string) string {
	return cluster.Kubectl(t, "get", "events", "-n", namespace, "--field-selector=reason=MissedPodEvicted", "-o=jsonpath={.items[*].message}")
}

func moveToImage(t *testing.T) {
	cluster.Helm(t, "upgrade", "--set=controller.replicas=2",
		"--set=injection.targets={image},nodeAgent.enabled=true,nodeAgent.mergeImages=true,nodeAgent.systemStore=false")
	replicas(t, "controller")
}

func evictAfterTheAgentComes(t *testing.T) {
	namespace := cluster.NewNamespace(t)
	cluster.AwaitCAs(t, namespace, corp)
	cluster.SetAgentRunning(t, false)
	applyWorkload(t, "DaemonSet", namespace)
	early := cluster.PodOf(t, namespace, "app")
	cluster.SetAgentRunning(t, true)
	awaitMerged(t, namespace, 1)
	cluster.AwaitEvent(t, namespace, "app", "evicted pod "+early.Name, "while its node's agent was away")
	removeWorkloads(t, namespace)
}

func evictAfterColdStart(t *testing.T) {
	shop, bank := cluster.NewNamespace(t), cluster.NewNamespace(t)
	never, stateful, budgeted := cluster.NewNamespace(t, "restart=never"), cluster.NewNamespace(t), cluster.NewNamespace(t)
	cluster.Kubectl(t, "create", "poddisruptionbudget", "app", "-n", budgeted, "--selector=app=app", "--min-available=1")
	cluster.AwaitCAs(t, budgeted, corp)
	stop := createDeployments(t, shop, bank)
	defer stop()
	powerCycle(t, func() {
		applyWorkload(t, "Deployment", never)
		applyWorkload(t, "StatefulSet", stateful)
		applyWorkload(t, "Deployment", budgeted)
		awaitMissed(t, shop, bank, never, stateful, budgeted)
	})
	kept := map[string]string{never: "its restart policy is never", stateful: "no ReplicaSet or DaemonSet", budgeted: "disruption budget"}
	missed := map[string][]string{}
	for namespace := range kept {
		missed[namespace] = uninjected(t, namespace)
	}
	replicas(t, "webhook")
	back := time.Now()
	kubetest.Eventually(t, func() error { return kubetest.Contains(evictions(t, shop), "evicted pod") })
	stop()

	for _, namespace := range []string{shop, bank} {
		var deployments appsv1.DeploymentList
		kubetest.Must(t, cluster.List(t.Context(), &deployments, client.InNamespace(namespace)))
		awaitMerged(t, namespace, len(deployments.Items))
		kubetest.Must(t, cluster.Try("", cluster.Binary, "status", "-n", namespace, "--wait", "--timeout", kubetest.Patience.String()).Err)
		evicted := strings.Count(evictions(t, namespace), "could not inject it")
		t.Logf("%d of %d pods were evicted, and all were merged %.0f s after the webhook was back", evicted, len(deployments.Items), time.Since(back).Seconds())
		if evicted == 0 || evicted > len(deployments.Items) || restarts(t, namespace) > 0 {
			t.Errorf("%d pods were evicted, and %d Deployments restarted", evicted, restarts(t, namespace))
		}
	}
	for namespace, why := range kept {
		cluster.AwaitEvent(t, namespace, missed[namespace][0], "MissedPodKept", why)
		if named := missedByStatus(t, namespace); !slices.Equal(named, missed[namespace]) || evictions(t, namespace) != "" {
			t.Errorf("%q should be left alone, and status names %q; evictions: %s", missed[namespace], named, evictions(t, namespace))
		}
	}
	removeWorkloads(t, shop, bank, never, stateful, budgeted)
}
