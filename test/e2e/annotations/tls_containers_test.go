//go:build e2e

package annotations

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/v1alpha1"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

// flagPrinter prints the flags that the kubelet has expanded, and exits when /tmp/stop appears.
func flagPrinter(namespace string) *corev1.Pod {
	pod := node.NewPod(namespace)
	pod.Spec.Containers[0].Command = []string{"sh", "-c", `echo "$@"; until [ -e /tmp/stop ]; do sleep 1; done`, "sh"}
	pod.Spec.Containers[0].Args = []string{"--tls-min-version=$(TLS_MIN_VERSION)", "--tls-cipher-suites=$(TLS_CIPHER_SUITES)"}
	return pod
}

func awaitFlags(t *testing.T, pod *corev1.Pod, profile string) {
	t.Helper()
	want := cluster.Try("", cluster.Binary, "tls-profile", profile, "-o", "flags")
	kubetest.Must(t, want.Err)
	kubetest.Eventually(t, func() error {
		logs := cluster.Try("", "kubectl", "logs", "-n", pod.Namespace, pod.Name)
		return errors.Join(logs.Err, kubetest.Contains(logs.Stdout, want.Stdout))
	})
}

func setEdge(t *testing.T, kind string) {
	t.Helper()
	cluster.ApplyYAML(t, "apiVersion: trustloom.dev/v1alpha1\nkind: TLSProfile\nmetadata: {name: edge}\nspec: {type: "+kind+"}")
}

func restartOnceWritten(t *testing.T, pod *corev1.Pod, version string) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		result := cluster.Try("", "kubectl", "get", "configmap", v1alpha1.TLSConfigMapName, "-n", pod.Namespace, "-o", "jsonpath={.data}")
		return errors.Join(result.Err, kubetest.Contains(result.Stdout, version))
	})
	// The container may end before exec has reported back. The next wait shows whether it did.
	_ = cluster.Exec(pod, "", "sh", "-c", ": >/tmp/stop")
}

func TestContainersFollowTheirNamespacesProfile(t *testing.T) {
	cluster.Helm(t, "install", "--set-file=ca="+kubetest.WriteFile(t, "ca.pem", testca.New("corp").CertPEM))
	defer cluster.Uninstall(t)
	setEdge(t, "Old")
	following := cluster.StartPod(t, flagPrinter(cluster.NewNamespace(t, "tls-profile=edge")))
	awaitFlags(t, following, "Old")

	// A pod starts with both variables even where the ConfigMap cannot be written.
	full := cluster.NewNamespace(t, "inject=false")
	cluster.Kubectl(t, "create", "quota", "full", "-n", full, "--hard=configmaps=0")
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(fmt.Sprint(cluster.Try("", "kubectl", "create", "configmap", "x", "-n", full, "--dry-run=server").Err), "exceeded quota")
	})
	cluster.Kubectl(t, "annotate", "namespace", full, v1alpha1.AnnotationTLSProfile+"=edge")
	cluster.AwaitEvent(t, full, v1alpha1.TLSConfigMapName, "NotWritten", "exceeded quota")
	unsupplied := flagPrinter(full)
	warnings := cluster.CreateWithWarnings(t, unsupplied)
	kubetest.Must(t, kubetest.Contains(warnings, "ConfigMap trustloom-tls is missing"))
	t.Log(strings.ReplaceAll(warnings, "\n", " | "))
	cluster.AwaitRunning(t, unsupplied)
	awaitFlags(t, unsupplied, "Old")

	// Both follow a change at their next start, and Modern's empty list is defined too.
	cluster.Kubectl(t, "delete", "quota", "full", "-n", full)
	setEdge(t, "Modern")
	for _, pod := range []*corev1.Pod{following, unsupplied} {
		restartOnceWritten(t, pod, "VersionTLS13")
		awaitFlags(t, pod, "Modern")
	}
}
