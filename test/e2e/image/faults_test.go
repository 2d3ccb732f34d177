//go:build e2e

package image

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

func testHungAgent(t *testing.T) {
	namespace, _ := newTeam(t)
	agent := cluster.ReadyAgent(t)
	kubetest.Must(t, syscall.Kill(agent, syscall.SIGSTOP))
	pod := start(t, podOf(namespace, "plain"))
	before := fileOf(pod, "plain", systemBundle)
	kubetest.Must(t, syscall.Kill(agent, syscall.SIGCONT))
	if before != pemOf(vendor) {
		t.Errorf("the store is not the image's: %q", before)
	}
	awaitFile(t, pod, "plain", systemBundle, pemOf(vendor, corp))
	// The runtime has dropped the agent, which must connect again.
	kubetest.Eventually(t, func() error {
		return kubetest.Contains(fileOf(start(t, podOf(namespace, "plain")), "plain", systemBundle), pemOf(corp))
	})
	awaitStatus(t, pod, drift.PodStale, "MergedLate")
}

func testKilledAgent(t *testing.T) {
	namespace, setCAs := newTeam(t)
	// Many large stores make a merge long enough to catch.
	const stores = 40
	original := publicRoots + strings.Repeat(pemOf(vendor), 600)
	store := func(i int) string { return fmt.Sprintf("/opt/%d/certifi/cacert.pem", i) }
	loadSmallImage(t, "many", func(image tree) {
		for i := range stores {
			image.file(store(i), original)
		}
	})
	bystanders, _ := newTeam(t)
	bystander := start(t, podOf(bystanders, "plain"))
	awaitStatus(t, bystander, drift.PodCurrent, "")

	agent := cluster.ReadyAgent(t)
	var interrupted *corev1.Pod
	kubetest.Eventually(t, func() error {
		interrupted = podOf(namespace, "many")
		kubetest.Must(t, cluster.Create(t.Context(), interrupted))
		if node.FreezeInAWrite(t, agent, bundles+"/*/rootfs/opt/*/certifi") == "" {
			return errors.New("the agent was never caught writing")
		}
		return nil
	})
	kubetest.Must(t, syscall.Kill(agent, syscall.SIGKILL))
	cluster.SetAgentRunning(t, false)
	awaitContainers(t, interrupted)
	for i := range stores {
		if got := fileOf(interrupted, "many", store(i)); got != original && got != original+pemOf(corp) {
			t.Errorf("%s is not whole: it has %d bytes", store(i), len(got))
		}
	}

	missed, jailed := start(t, podOf(namespace, "plain")), podOf(namespace, "plain")
	// To the agent this looks as gVisor and Kata do: the process's root is not the one that the runtime has mounted.
	jailed.Spec.Containers[0].Command = []string{"chroot", "/usr", "/bin/sleep", "1d"}
	start(t, jailed)
	awaitFile(t, missed, "plain", systemBundle, pemOf(vendor))
	awaitStatus(t, missed, drift.PodBehind, "MergePending")
	// With a container unread, finding nothing proves nothing.
	awaitHolders(t, fingerprintOf(testca.New("nobody's")), 3, []string{"--namespace", namespace})
	next := testca.New("next")
	setCAs(next)

	// The next agent finishes the work, and knows which CAs its forerunner had added.
	cluster.SetAgentRunning(t, true)
	for i := range stores {
		awaitFile(t, interrupted, "many", store(i), original+pemOf(next))
		if _, err := os.Lstat(pathOf(interrupted, "many", fmt.Sprintf("/opt/%d/certifi/.trustloom.tmp", i))); err == nil {
			t.Errorf("a half-written file is left beside %s", store(i))
		}
	}
	awaitFile(t, missed, "plain", systemBundle, pemOf(vendor, next))
	cluster.AwaitEvent(t, namespace, interrupted.Name, "MergedLate")
	cluster.AwaitEvent(t, namespace, missed.Name, "MergedLate", "while the node agent was away")
	cluster.AwaitEvent(t, namespace, jailed.Name, "OutOfReach")
	awaitStatus(t, jailed, drift.PodUnmerged, "OutOfReach")
	if !awaitStatus(t, bystander, drift.PodCurrent, "") {
		t.Error("the agent's restart has made an earlier pod's namespace unsafe")
	}
}

func testNoNRI(t *testing.T) {
	alone, _ := newTeam(t)
	withFallback, _ := newTeam(t, "targets=env,image")
	restartContainerd(t, "disable = true")
	pod, other := start(t, podOf(alone, "plain")), start(t, podOf(withFallback, "plain"))

	cluster.AwaitEvent(t, alone, pod.Name, "NoNRI", "disable = false")
	kubetest.Must(t, kubetest.Contains(cluster.Kubectl(t, "describe", "nodetrust", node.Name), "NoNRI", "disable = false"))
	if awaitStatus(t, pod, drift.PodUnmerged, "NoNRI") || !awaitStatus(t, other, drift.PodUnmerged, "OtherTargetsOnly") {
		t.Error("status should ask for attention only where there is no other target")
	}

	restartContainerd(t, "disable = false\nplugin_path = \"/opt/elsewhere\"")
	awaitFile(t, pod, "plain", systemBundle, pemOf(vendor, corp))
	awaitStatus(t, pod, drift.PodStale, "MergedLate")
	awaitGateReported(t, true)
	restartContainerd(t, "disable = false")
	awaitGateReported(t, false)
}

func awaitGateReported(t *testing.T, want bool) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		report := cluster.Kubectl(t, "get", "nodetrust", node.Name, "--output=jsonpath={.status.problems}")
		if strings.Contains(report, "the runtime did not run it") != want {
			return fmt.Errorf("that the gate is reported should be %t:\n%s", want, report)
		}
		return nil
	})
}
