//go:build e2e

package rotation

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/projection"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

func expectNoConfigMap(t *testing.T, namespace string) {
	t.Helper()
	if _, err := cluster.Holds(t, namespace); !apierrors.IsNotFound(err) {
		t.Fatalf("namespace %s should have no ConfigMap: %v", namespace, err)
	}
}

func trustWithNoConfigMap(t *testing.T) {
	kubetest.Must(t, setInline(t, newCA))
	awaitSafe(t)
	namespace, server := cluster.NewNamespace(t), node.ServeHTTPS(t, newCA)
	deploy(t, "Deployment", namespace, "client", "idle")
	pod := cluster.PodOf(t, namespace, "client")
	kubetest.Must(t, cluster.Exec(pod, "", "probe", "get", server).Err)
	expectNoConfigMap(t, namespace)
	for file, want := range map[string]int{v1alpha1.KeyPrivate: 1, v1alpha1.KeyAll: 1 + len(certs.PublicRoots())} {
		if got := strings.Count(cluster.Exec(pod, "", "cat", "/etc/trustloom/"+file).Stdout, "BEGIN CERTIFICATE"); got != want {
			t.Errorf("%s has %d certificates, want %d", file, got, want)
		}
	}
	explained := mustRun(t, "explain", "-n", namespace, pod.Name, "--server", strings.TrimPrefix(server, "https://"))
	kubetest.Must(t, kubetest.Contains(explained, "is current", "ClusterTrustBundle trustloom.dev:bundles:bundle-default", "Verified    yes"))

	t.Log("a team's CA moves the namespace to the ConfigMap")
	team := testca.New("team CA")
	cluster.Kubectl(t, "create", "configmap", "-n", namespace, v1alpha1.TeamConfigMapName, "--from-literal=ca.crt="+string(team.CertPEM))
	cluster.AwaitCAs(t, namespace, newCA, team)
	awaitUnsafe(t, "1 missed", "1 by ConfigMap", namespace+": the namespace has CAs of its own", "Next: trustloom restart")
	mustRun(t, "restart")
	pod = cluster.PodOf(t, namespace, "client")
	kubetest.Must(t, verifies(pod, team))
	kubetest.Must(t, kubetest.Contains(mustRun(t, "explain", "-n", namespace, pod.Name), "ConfigMap trustloom-ca, since the namespace has CAs of its own"))
	cluster.Kubectl(t, "delete", "deployment", "-n", namespace, "client")
}

// switchAndBack has a DaemonSet from each delivery, so that templates name both.
func switchAndBack(t *testing.T) {
	namespace := cluster.NewNamespace(t)
	var pods []*corev1.Pod
	start := func(name string, projected bool) {
		deploy(t, "DaemonSet", namespace, name, "idle")
		pod := cluster.PodOf(t, namespace, name)
		if pods = append(pods, pod); (projection.PartsIn(&pod.Spec) != nil) != projected {
			t.Fatalf("pod %s has the volumes %v", name, pod.Spec.Volumes)
		}
	}
	switchTo := func(delivery string) {
		cluster.Helm(t, "upgrade", "--reuse-values", "--force-conflicts", "--set=injection.delivery="+delivery)
		// The earlier replicas still serve for a moment.
		kubetest.Eventually(t, func() error {
			if ending := cluster.Kubectl(t, "get", "pods", "-n", kubetest.Release, "-o=jsonpath={.items[*].metadata.deletionTimestamp}"); ending != "" {
				return errors.New("a replica is still ending")
			}
			return nil
		})
	}
	allFollow := func() {
		next := testca.New("a further CA")
		kubetest.Must(t, setInline(t, newCA, next))
		for _, pod := range pods {
			kubetest.Eventually(t, func() error { return verifies(pod, next) })
			kubetest.Must(t, verifies(pod, newCA))
		}
	}

	start("first", true)
	switchTo("configMap")
	start("second", false)
	kubetest.Must(t, kubetest.Contains(awaitSafe(t), "2 current"))
	allFollow()
	cluster.Kubectl(t, "delete", "pod", "-n", namespace, pods[0].Name)
	pods[0] = cluster.PodOf(t, namespace, "first")
	kubetest.Must(t, verifies(pods[0], newCA))
	switchTo("clusterTrustBundle")
	start("third", true)
	allFollow()

	t.Log("each template still gives a pod that starts")
	cluster.Kubectl(t, "delete", "pods", "-n", namespace, "--all")
	for _, name := range []string{"first", "second", "third"} {
		kubetest.Must(t, verifies(cluster.PodOf(t, namespace, name), newCA))
	}
	awaitSafe(t)
	if generations := cluster.Kubectl(t, "get", "daemonsets", "-n", namespace, "-o=jsonpath={.items[*].metadata.generation}"); generations != "1 1 1" {
		t.Errorf("a switch must roll no DaemonSet, and their generations are %s", generations)
	}
	cluster.Kubectl(t, "delete", "daemonsets", "-n", namespace, "--all")
}

func uninstall(t *testing.T) {
	namespace := cluster.NewNamespace(t)
	deploy(t, "DaemonSet", namespace, "agent", "idle")
	deploy(t, "Deployment", namespace, "web", "idle")
	cluster.PodOf(t, namespace, "agent")
	web := cluster.PodOf(t, namespace, "web")
	expectNoConfigMap(t, namespace)
	cluster.Kubectl(t, "delete", "signers,csrpolicies", "--all")
	cluster.Kubectl(t, "delete", "secrets", "-n", kubetest.Release, "first-ca", "old-ca", "new-ca")
	cluster.Uninstall(t)

	kubetest.Must(t, verifies(web, newCA))
	cluster.Exec(web, "", "busybox", "kill", "1")
	kubetest.Eventually(t, func() error {
		if status := cluster.PodOf(t, namespace, "web").Status.ContainerStatuses[0]; status.RestartCount == 0 {
			return errors.New("the container has not been restarted")
		}
		return verifies(web, newCA)
	})
	cluster.Kubectl(t, "delete", "pods", "-n", namespace, "-l", "app=agent")
	kubetest.Must(t, verifies(cluster.PodOf(t, namespace, "agent"), newCA))

	cluster.Kubectl(t, "delete", "trustbundles", "--all")
	kept := trustloom("cleanup")
	kubetest.Refused(t, kept.Err, "still in use")
	kubetest.Must(t, kubetest.Contains(kept.Stdout, "kept ClusterTrustBundle trustloom.dev:bundles:bundle-default", "Pod "+namespace+"/"+web.Name))
	mustRun(t, "restart")
	kubetest.Eventually(t, func() error { return trustloom("cleanup").Err })
	if left := cluster.Kubectl(t, "get", "clustertrustbundles", "-o=name", "-l", projection.LabelPart); left != "" {
		t.Errorf("cleanup left %s", left)
	}
	cluster.Kubectl(t, "delete", "daemonsets,deployments", "-n", namespace, "--all")
	cluster.AwaitNoPods(t, namespace)
}
