//go:build e2e

package faults

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/policy/install"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

func decoded(t *testing.T, kubectlArgs ...string) string {
	text, err := base64.StdEncoding.DecodeString(cluster.Kubectl(t, append([]string{"get", "--ignore-not-found", "-n", kubetest.Release}, kubectlArgs...)...))
	kubetest.Must(t, err)
	return string(text)
}

func servingCA(t *testing.T) string {
	return decoded(t, "secret/"+install.ServingSecret, `-o=jsonpath={.data.ca\.crt}`)
}

func awaitRenewal(t *testing.T) {
	old := servingCA(t)
	kubetest.Eventually(t, func() error {
		if strings.Contains(decoded(t, "mutatingwebhookconfiguration/trustloom", "-o=jsonpath={.webhooks[0].clientConfig.caBundle}"), old) {
			return errors.New("the old CA is still registered")
		}
		return nil
	})
}

func upgrade(t *testing.T) {
	old := replicas(t, "webhook")
	cluster.Helm(t, "upgrade", "--set=controller.replicas=2,pods.annotations.release=next,restart.enabled=true")
	for _, pod := range replicas(t, "webhook") {
		if pod.Name == old[0].Name || pod.Name == old[1].Name {
			t.Fatalf("pod %s was not replaced", pod.Name)
		}
	}
}

func deleteServingSecret(t *testing.T) {
	old := servingCA(t)
	cluster.Kubectl(t, "delete", "-n", kubetest.Release, "secret/"+install.ServingSecret)
	kubetest.Eventually(t, func() error {
		if now := servingCA(t); now == "" || now == old {
			return errors.New("there is no new Secret")
		}
		return nil
	})
}

func kill(t *testing.T, container string) {
	kubetest.Must(t, ctr("tasks", "kill", "--signal=KILL", container).Err)
}

func killReplica(t *testing.T) { kill(t, containerID(replicas(t, "webhook")[0])) }

func killLeader(t *testing.T) {
	holder := cluster.Kubectl(t, "get", "-n", kubetest.Release, "lease/"+install.Lease, "-o=jsonpath={.spec.holderIdentity}")
	for _, pod := range replicas(t, "controller") {
		if strings.HasPrefix(holder, pod.Name+"_") {
			kill(t, containerID(pod))
			return
		}
	}
	t.Fatalf("no pod is the leader %s", holder)
}

func awaitAPIServer(t *testing.T) {
	kubetest.Eventually(t, func() error { return cluster.Try("", "kubectl", "get", "--raw=/readyz").Err })
}

func restartAPIServer(t *testing.T) {
	kubetest.Must(t, cluster.Restart("kube-apiserver"))
	awaitAPIServer(t)
}

func startCold(t *testing.T) {
	var early *corev1.Pod
	powerCycle(t, func() {
		early = node.NewPod(cluster.NewNamespace(t))
		kubetest.Must(t, cluster.Create(t.Context(), early))
	})
	cluster.AwaitRunning(t, early)
	replicas(t, "controller")
	cluster.AwaitCAs(t, early.Namespace, corp)
	if named := missedByStatus(t, early.Namespace); len(named) != 1 || named[0] != early.Name {
		t.Errorf("status names %q as missed, not %s", named, early.Name)
	}
}

// powerCycle ends every process of the cluster at once. The node, and so the webhook, comes back after meanwhile has run.
func powerCycle(t *testing.T, meanwhile func()) {
	controlPlane := []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
	for _, name := range append(controlPlane, "kubelet") {
		cluster.Processes[name].Kill()
	}
	kubetest.Eventually(t, func() error {
		running := tasks()
		for container := range running {
			// One may have ended with its pod's first process.
			ctr("tasks", "kill", "--signal=KILL", container)
		}
		if len(running) > 0 {
			return fmt.Errorf("%d containers still run", len(running))
		}
		return nil
	})
	cluster.Processes["containerd"].Kill()

	for _, name := range controlPlane {
		kubetest.Must(t, cluster.Restart(name))
		if name == "kube-apiserver" {
			awaitAPIServer(t)
		}
	}
	meanwhile()
	kubetest.Must(t, cluster.Restart("containerd"))
	// A kubelet exits if its runtime is not ready, and here no init system starts it again.
	kubetest.Eventually(t, func() error {
		select {
		case <-cluster.Processes["kubelet"].Exited():
			kubetest.Must(t, cluster.Restart("kubelet"))
		default:
		}
		if len(tasks()) == 0 {
			return errors.New("no container runs")
		}
		return nil
	})
}
