//go:build e2e

package upgrade

import (
	"errors"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
	"github.com/trustloom/trustloom/test/internal/process"
)

const (
	advised    = "--set=injection.targets={env}"
	oneReplica = "--set=webhook.replicas=1"
)

var chart = process.InRepo("charts", "trustloom")

func TestTheDefaultWithoutNRI(t *testing.T) {
	cluster.UseContainerd16(t)
	step(t, "the install is refused, and the advised one works", refusedByOldRuntime)
	step(t, "an upgrade is refused, unless it reuses the values", upgradeWithoutNRI)
}

func TestTheDefaultWithNRI(t *testing.T) {
	if _, err := os.Stat("/run/nri/nri.sock"); err != nil {
		t.Skip("this needs a runtime with NRI on")
	}
	loadVendorsImage(t)
	step(t, "the install is refused under Pod Security baseline, and the advised one works", refusedByPodSecurity)
	step(t, "one install merges the next pod, on a read-only node", installOnReadOnlyNode)
	step(t, "an upgrade moves to image, unless it reuses the values", upgradeWithNRI)
}

func step(t *testing.T, name string, run func(*testing.T)) {
	if !t.Run(name, run) {
		t.FailNow()
	}
}

// helm chooses no target, unless args do.
func helm(verb string, args ...string) error {
	return cluster.Try("", "helm", node.PlainHelmArgs(chart, verb, args...)...).Err
}

// expectAdvice checks that a refusal has these causes, the ways to mend them, and the way to do without.
func expectAdvice(t *testing.T, refusal error, causes ...string) {
	t.Helper()
	kubetest.Refused(t, refusal, append(causes, "disable = false", "enforce=privileged", "--set 'injection.targets={env}'", "Java")...)
}

func expectNoWorkloads(t *testing.T, kinds string) {
	t.Helper()
	if found := cluster.Kubectl(t, "get", kinds, "--namespace", kubetest.Release, "--output=name"); found != "" {
		t.Errorf("the release should have no %s, and has %s", kinds, found)
	}
}

// runHook does what Argo CD does before a sync: it renders the chart with no cluster, and runs the hook.
// The hook must fail, and the error is what its pod had to say.
func runHook(t *testing.T) error {
	rendered := process.Run("", append([]string{"helm"}, node.PlainHelmArgs(chart, "template", "--show-only=templates/node-check.yaml")...)...)
	kubetest.Must(t, rendered.Err)
	cluster.ApplyYAML(t, rendered.Stdout)
	cluster.Kubectl(t, "wait", "job/trustloom-node-check", "--namespace", kubetest.Release, "--for=condition=Failed", "--timeout", kubetest.Patience.String())
	message := cluster.Kubectl(t, "get", "pods", "--namespace", kubetest.Release, "--selector=job-name=trustloom-node-check",
		"--output=jsonpath={.items[*].status.containerStatuses[*].state.terminated.message}")
	kubetest.Must(t, cluster.Try(rendered.Stdout, "kubectl", "delete", "--filename=-").Err)
	return errors.New(message)
}

func createReleaseNamespace(t *testing.T) {
	kubetest.Must(t, client.IgnoreAlreadyExists(cluster.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: kubetest.Release}})))
}

// nextPod waits for nothing but the pod.
func nextPod(t *testing.T, image, wantTargets string) *corev1.Pod {
	t.Helper()
	pod := node.NewPod(cluster.NewNamespace(t))
	pod.Spec.Containers[0].Image, pod.Spec.Containers[0].Command = image, []string{"probe", "idle"}
	cluster.StartPod(t, pod)
	kubetest.Must(t, podTrusts(pod, corp))
	if got := pod.Annotations["trustloom.dev/injected"]; got != wantTargets {
		t.Errorf("the pod has the targets %q, and should have %s", got, wantTargets)
	}
	return pod
}

// removeAll leaves the cluster as it was before the install, with no pod in the namespaces.
func removeAll(t *testing.T, namespaces ...string) string {
	t.Helper()
	for _, namespace := range namespaces {
		cluster.Kubectl(t, "delete", "daemonsets,pods", "--namespace", namespace, "--all", "--wait=false")
	}
	cluster.Kubectl(t, "delete", "jobs", "--namespace", kubetest.Release, "--all")
	cluster.Uninstall(t)
	for _, namespace := range namespaces {
		cluster.AwaitNoPods(t, namespace)
	}
	result := cluster.Try("", cluster.Binary, "cleanup")
	kubetest.Must(t, result.Err)
	return result.Stdout
}

func refusedByOldRuntime(t *testing.T) {
	expectAdvice(t, helm("install", setCA(t, corp)), node.Name+" cannot merge", "containerd://1.6")
	createReleaseNamespace(t)
	expectAdvice(t, runHook(t), node.Name+" cannot merge", "NRI does not answer", "containerd://1.6")
	expectNoWorkloads(t, "deployments,daemonsets")

	kubetest.Must(t, helm("install", setCA(t, corp), oneReplica, advised))
	expectNoWorkloads(t, "daemonsets")
	removeAll(t, nextPod(t, node.ProbeImage, "env").Namespace)
}

func refusedByPodSecurity(t *testing.T) {
	const enforce = "pod-security.kubernetes.io/enforce"
	createReleaseNamespace(t)
	cluster.Kubectl(t, "label", "namespace", kubetest.Release, enforce+"=baseline")
	expectAdvice(t, helm("install", setCA(t, corp)), "the agent's pod would be refused", "baseline")
	expectAdvice(t, runHook(t), "the agent's pod would be refused", "baseline", "hostPath")
	expectNoWorkloads(t, "deployments,daemonsets")

	kubetest.Must(t, helm("install", setCA(t, corp), oneReplica, advised))
	removeAll(t, nextPod(t, node.ProbeImage, "env").Namespace)
	cluster.Kubectl(t, "label", "namespace", kubetest.Release, enforce+"-")
}

// makeReadOnly changes only the sandbox's own view of these folders, and of the mounts below them.
func makeReadOnly(t *testing.T) {
	for _, folder := range []string{"/etc", "/usr", "/opt"} {
		// A copy on top leaves alone the mounts that programs have open. It must not spread back to those.
		kubetest.Must(t, process.Run("", "sh", "-ec", `
			mount --rbind --make-rprivate "$0" "$0"
			findmnt --list --noheadings --output TARGET | grep -E "^$0(/|$)" | xargs -n 1 mount -o remount,bind,ro`, folder).Err)
		t.Cleanup(func() { kubetest.Must(t, process.Run("", "umount", "--lazy", folder).Err) })
		kubetest.Refused(t, os.Mkdir(folder+"/new", 0o755), "read-only")
	}
}

func installOnReadOnlyNode(t *testing.T) {
	makeReadOnly(t)
	kubetest.Must(t, helm("install", setCA(t, corp)))
	pod := nextPod(t, vendorsImage, "image")
	kubetest.Must(t, podTrusts(pod, vendor))
	awaitReport(t, `"reason":"Connected"`, "NoBootGate")
	if _, err := os.Stat("/var/lib/trustloom/state.json"); err == nil {
		t.Error("an agent that only merges has begun to keep the node")
	}

	cluster.Helm(t, "upgrade", "--reuse-values", "--set=nodeAgent.enabled=true,nodeAgent.kubeletTLS.enabled=true,nodeAgent.kubeletTLS.configDir=/etc/missing")
	awaitReport(t, "/etc/containerd/certs.d/_default is read-only", "/usr/local/share/ca-certificates is read-only", "/etc/missing is read-only")
	second := nextPod(t, vendorsImage, "image")

	if cleaned := removeAll(t, pod.Namespace, second.Namespace); !strings.Contains(cleaned, "cleaned Node "+node.Name) {
		t.Errorf("cleanup says: %s", cleaned)
	}
	if left, _ := os.ReadDir("/var/lib/trustloom"); len(left) > 0 {
		t.Errorf("the node still has %v", left)
	}
}
