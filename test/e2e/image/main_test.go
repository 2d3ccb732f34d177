//go:build e2e

package image

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli/survey"
	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/policy/drift"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

var (
	cluster *node.Cluster
	// corp is in the bundles, and vendor is built into the images.
	corp, vendor = testca.New("corp"), testca.New("vendor")
)

func TestMain(m *testing.M) {
	// The servers would log each handshake that is meant to fail.
	log.SetOutput(io.Discard)
	node.Main(m, &cluster, node.Options{Flags: node.ProjectionFlags(), KubeletConfig: "maxPods: 200\n"})
}

func TestTheImageTarget(t *testing.T) {
	install(t)
	loadClientsImage(t)
	loadSmallImage(t, "plain", withVendorsBundle)
	t.Run("one edit takes three CAs out of everything", testDistrust)
	t.Run("with the agent at work", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T){
			"every client gains the CA and loses nothing": testClients,
			"the other targets reach fewer, or hide a CA": testOtherTargets,
			"so with a read-only root and another user":   testLockedDown,
			"the remedies for env work too":               testRemediesUnderEnv,
			"running containers follow the bundle":        testRotation,
			"every kind of container, and no other":       testKindsOfContainer,
			"hostile images start and reach nothing":      testHostileImages,
			"a forged volume hurts only its pod":          testForgedVolumes,
			"the agent may write only in its own name":    testAgentsLimits,
			"pinned stores stay as they are":              testPinnedStores,
			"a store in a volume is judged by content":    testCopiedStore,
			"a new virtual environment gains the CA":      testVirtualEnvironments,
			"a store outlives the container that made it": testStoreOfAnInitContainer,
			"Node.js loses a distrusted public root":      testNodeJSLosesADistrustedRoot,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	})
	if agentField(t, "status.containerStatuses[*].restartCount") != "0" {
		t.Error("the agent has restarted")
	}
	t.Run("no image ends the agent", testCostlyImages)
	t.Run("an upgrade hands over", testHandover)
	t.Run("the agent hangs", testHungAgent)
	t.Run("the agent is killed in a write, and stays away", testKilledAgent)
	t.Run("the node has no NRI", testNoNRI)
	t.Run("the node reboots", testReboots)
	t.Run("the CAs come by a projection", testProjection)
	t.Run("cleanup removes the gate", testCleanup)
}

// install leaves the node's own store out, so that the agent has only what mergeImages gives it.
func install(t testing.TB) {
	t.Helper()
	switch runtime := cluster.Kubectl(t, "get", "node", node.Name, "--output=jsonpath={.status.nodeInfo.containerRuntimeVersion}"); {
	case strings.HasPrefix(runtime, "containerd://1.6"):
		t.Skip("containerd 1.6 has no NRI")
	case strings.HasPrefix(runtime, "containerd://1.7"):
		restartContainerd(t, "disable = false")
	}
	cluster.Helm(t, "upgrade", "--install", "--set-file=ca="+kubetest.WriteFile(t, "ca.pem", corp.CertPEM),
		"--set=webhook.replicas=1,nodeAgent.enabled=true,nodeAgent.mergeImages=true,nodeAgent.systemStore=false,injection.targets={image}")
	kubetest.Must(t, kubetest.Contains(cluster.Kubectl(t, "describe", "nodetrust", node.Name), "MergesImages", "Connected"))
}

// restartContainerd gives it this setting for NRI.
func restartContainerd(t testing.TB, setting string) {
	const table = "[plugins.\"io.containerd.nri.v1.nri\"]\n"
	others, _, _ := strings.Cut(text(node.ContainerdConfig), table)
	kubetest.Must(t, errors.Join(os.WriteFile(node.ContainerdConfig, []byte(others+table+setting), 0o644), cluster.Restart("containerd")))
}

// newTeam returns a namespace whose pods go when the test ends, and a function that sets the CAs of its own bundle.
func newTeam(t testing.TB, annotations ...string) (namespace string, setCAs func(...*testca.CA)) {
	t.Helper()
	bundle := strings.ToLower(rand.Text())
	setCAs = func(cas ...*testca.CA) {
		t.Helper()
		cluster.ApplyYAML(t, fmt.Sprintf("apiVersion: trustloom.dev/v1alpha1\nkind: TrustBundle\nmetadata: {name: %q}\nspec: {sources: [{inline: %q}]}", bundle, pemOf(cas...)))
	}
	setCAs(corp)
	namespace = cluster.NewNamespace(t, append(annotations, "bundles="+bundle)...)
	cluster.AwaitCAs(t, namespace, corp)
	t.Cleanup(func() {
		kubetest.Must(t, cluster.DeleteAllOf(context.Background(), &corev1.Pod{}, client.InNamespace(namespace), client.GracePeriodSeconds(0)))
	})
	return namespace, setCAs
}

func pemOf(cas ...*testca.CA) (all string) {
	for _, ca := range cas {
		all += string(ca.CertPEM)
	}
	return all
}

// podOf returns a pod with a container of each image, named after it.
func podOf(namespace string, images ...string) *corev1.Pod {
	pod := node.NewPod(namespace)
	pod.Spec.Containers, pod.Spec.TerminationGracePeriodSeconds = nil, new(int64(0))
	for _, image := range images {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: image, Image: imageName(image), Command: []string{"sleep", "1d"}})
	}
	return pod
}

func mountHostPath(pod *corev1.Pod, container int, folder, at string, readOnly bool) {
	name := fmt.Sprint("host-", len(pod.Spec.Volumes))
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: folder}}})
	c := &pod.Spec.Containers[container]
	c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: at, ReadOnly: readOnly})
}

// start waits until every container runs.
func start(t testing.TB, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	kubetest.Must(t, cluster.Create(t.Context(), pod))
	awaitContainers(t, pod)
	return pod
}

func awaitContainers(t testing.TB, pod *corev1.Pod) {
	t.Helper()
	kubetest.Eventually(t, func() error {
		cluster.AwaitRunning(t, pod)
		if i := slices.IndexFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running == nil }); i >= 0 {
			return fmt.Errorf("not running: %+v", pod.Status.ContainerStatuses[i])
		}
		return nil
	})
	for _, container := range pod.Status.ContainerStatuses {
		if container.RestartCount > 0 {
			t.Errorf("container %s did not start at the first attempt: %+v", container.Name, container.LastTerminationState.Terminated)
		}
	}
}

const bundles = "/run/containerd/io.containerd.runtime.v2.task/k8s.io"

// pathOf returns where a file is in the own layer of a pod's container. Its name must have no link in it.
func pathOf(pod *corev1.Pod, container, name string) string {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.Name == container {
			return filepath.Join(bundles, strings.TrimPrefix(c.ContainerID, "containerd://"), "rootfs", name)
		}
	}
	return ""
}

func fileOf(pod *corev1.Pod, container, name string) string {
	return text(pathOf(pod, container, name))
}

func text(file string) string {
	content, _ := os.ReadFile(file)
	return string(content)
}

func awaitFile(t testing.TB, pod *corev1.Pod, container, name, want string) time.Duration {
	t.Helper()
	return kubetest.Eventually(t, func() error {
		if got := fileOf(pod, container, name); got != want {
			return fmt.Errorf("%s of container %s has %d bytes, and should have %d", name, container, len(got), len(want))
		}
		return nil
	})
}

// awaitStatus waits until trustloom status gives a pod this state and reason, and returns whether it finds the namespace safe.
func awaitStatus(t *testing.T, pod *corev1.Pod, state drift.PodState, code string) (safe bool) {
	t.Helper()
	var report survey.Report
	kubetest.Eventually(t, func() error {
		result := cluster.Try("", cluster.Binary, "status", "--namespace", pod.Namespace, "--output=json")
		report = survey.Report{}
		if err := json.Unmarshal([]byte(result.Stdout), &report); err != nil {
			return errors.Join(err, result.Err)
		}
		got := drift.PodVerdict{State: drift.PodCurrent}
		if i := slices.IndexFunc(report.Pods.Items, func(listed survey.Pod) bool { return listed.Name == pod.Name }); i >= 0 {
			got = report.Pods.Items[i].PodVerdict
		}
		if got.State != state || got.Reason != code || report.Pods.Counts[state] == 0 {
			return fmt.Errorf("status says %+v, and should say %s %s", got, state, code)
		}
		return nil
	})
	return report.OK
}
