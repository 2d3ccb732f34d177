//go:build e2e

package faults

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

var (
	cluster *node.Cluster
	corp    = testca.New("corp root")
)

func TestMain(m *testing.M) { node.Main(m, &cluster, node.Options{}) }

func TestFaults(t *testing.T) {
	cluster.Helm(t, "install", "--set-literal=ca="+string(corp.CertPEM), "--set=webhook.servingCert.lifetime=36s,controller.replicas=2")
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"the serving certificate and its CA are renewed", missesNoPod(awaitRenewal)},
		{"a rolling upgrade", missesNoPod(upgrade)},
		{"the serving Secret is deleted", missesNoPod(deleteServingSecret)},
		{"a replica stops, and finishes what is in flight", missesNoPod(stopReplica)},
		{"a replica is killed", recovers(killReplica)},
		{"the leader is killed", recovers(killLeader)},
		{"slow clients and a flood", recovers(flood)},
		{"the API server restarts", recovers(restartAPIServer)},
		{"the cluster starts cold", recovers(startCold)},
		{"it does so again, and mends its own pods", mendAfterColdStart},
		{"restarts go off, so that pods are evicted instead", moveToImage},
		{"a pod that starts before the node agent is evicted", evictAfterTheAgentComes},
		{"after a cold start, missed pods are evicted", evictAfterColdStart},
	} {
		if !t.Run(step.name, step.run) {
			return
		}
	}
}

// replicas waits until a role has two ready pods and no other, and returns them.
func replicas(t *testing.T, role string) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	kubetest.Eventually(t, func() error {
		if err := cluster.List(t.Context(), &pods, client.InNamespace(kubetest.Release), client.MatchingLabels{"app.kubernetes.io/component": role}); err != nil {
			return err
		}
		if len(pods.Items) != 2 || slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pid(pod) == 0 }) {
			return fmt.Errorf("the %s does not have just two ready pods", role)
		}
		return nil
	})
	return pods.Items
}

func containerID(pod corev1.Pod) string {
	return strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
}

// pid is 0 unless the pod is ready. It asks containerd, since a pod's status outlives its process.
func pid(pod corev1.Pod) int {
	if pod.DeletionTimestamp != nil || len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready {
		return 0
	}
	return tasks()[containerID(pod)]
}

// tasks returns the process of each running container, by its id.
func tasks() map[string]int {
	running := map[string]int{}
	for line := range strings.Lines(ctr("tasks", "list").Stdout) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[2] == "RUNNING" {
			running[fields[0]], _ = strconv.Atoi(fields[1])
		}
	}
	return running
}

func ctr(args ...string) process.Result {
	return process.Run("", append([]string{"ctr", "--namespace=k8s.io"}, args...)...)
}
