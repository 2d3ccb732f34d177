package node

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// UseContainerd16 gives the node the machine's own containerd until the test ends, and skips the test unless that is 1.6.
// No pod may be on the node at either time.
func (c *Cluster) UseContainerd16(t testing.TB) {
	t.Helper()
	machines := []string{"env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", "containerd"}
	if version := process.Run("", append(machines, "--version")...).Stdout; !strings.Contains(version, " 1.6.") {
		t.Skip("this needs containerd 1.6, as in Debian 12, and the machine has ", version)
	}
	usual, usualVersion := c.commands["containerd"], c.runtimeVersion(t)
	// One release cannot read what another has stored.
	c.swapRuntime(t, append(machines, "--root=/var/lib/containerd/1.6", "--state=/run/containerd-1.6"), "containerd://1.6.")
	t.Cleanup(func() { c.swapRuntime(t, usual, usualVersion) })
}

func (c *Cluster) swapRuntime(t testing.TB, command []string, version string) {
	c.Processes["kubelet"].Kill()
	c.commands["containerd"] = command
	kubetest.Must(t, errors.Join(os.RemoveAll("/run/nri"), c.Restart("containerd"), loadImages(), c.Restart("kubelet")))
	kubetest.Eventually(t, func() error { return kubetest.Contains(c.runtimeVersion(t), version) })
	kubetest.Must(t, c.await("wait", "node/"+Name, "--for=condition=Ready", "--timeout=2s"))
}

func (c *Cluster) runtimeVersion(t testing.TB) string {
	var node corev1.Node
	kubetest.Must(t, c.Get(context.Background(), client.ObjectKey{Name: Name}, &node))
	return node.Status.NodeInfo.ContainerRuntimeVersion
}
