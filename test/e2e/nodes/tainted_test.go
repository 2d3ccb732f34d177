//go:build e2e

package nodes

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/testca"
	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/node"
)

const (
	startupTaint = "trustloom.dev/not-ready"
	sentinel     = "/run/trustloom/reboot-required"
	theirFile    = certsD + registry + "/hosts.toml"
	theirHosts   = `# The platform team keeps this file.
server = "https://` + registry + `"

[host."https://` + mirror + `"]
  capabilities = ["pull", "resolve"]
  [host."https://` + mirror + `".header]
    x-team = "platform"
`
)

// TestTaintedNode has someone else's hosts.toml, no system store, and every option.
func TestTaintedNode(t *testing.T) {
	options := []string{
		"nodeAgent.systemStore=false", "nodeAgent.startupTaint=" + startupTaint, "nodeAgent.rebootSentinel=" + sentinel,
		"nodeAgent.kubeletTLS.enabled=true", "nodeAgent.windows.enabled=true", "nodeAgent.windows.image=e2e.test/trustloom:windows",
	}
	put(t, theirFile, theirHosts)
	t.Cleanup(func() { kubetest.Must(t, os.RemoveAll(certsD+registry)) })
	untouched := func(t *testing.T) {
		if got := text(theirFile); got != theirHosts {
			t.Errorf("their hosts.toml is now:\n%s", got)
		}
	}
	inOrder(t,
		step{"pulls work from the registry and from its mirror", func(t *testing.T) {
			cluster.Kubectl(t, "taint", "node", node.Name, "CriticalAddonsOnly=true:NoSchedule", startupTaint+":NoSchedule")
			pullIsRefused(t, image)
			pullIsRefused(t, mirroredImage)
			install(t, corp, options...)
			ready := time.Now()
			kubetest.Must(t, pull(t, image))
			t.Logf("the first pull had succeeded %.1f s after helm --wait returned", time.Since(ready).Seconds())
			kubetest.Must(t, pull(t, mirroredImage))
			kubetest.Must(t, kubetest.Contains(text(theirFile), "# The platform team", `x-team = "platform"`))
			containerdStillRuns(t)
		}},
		step{"only the startup taint is lifted", func(t *testing.T) {
			cluster.AwaitEvent(t, "default", node.Name, "TaintLifted")
			if keys := cluster.Kubectl(t, "get", "node", node.Name, "--output=jsonpath={.spec.taints[*].key}"); keys != "CriticalAddonsOnly" {
				t.Errorf("the taints are %q", keys)
			}
		}},
		step{"the Windows agent is told the API server's own address", func(t *testing.T) {
			got := cluster.Kubectl(t, "get", "--namespace", kubetest.Release, "daemonset/trustloom-node-agent-windows", "--output=jsonpath={..env[*].value}")
			kubetest.Must(t, kubetest.Contains(got, node.Address+" 443"))
		}},
		step{"virtual nodes get no agent, and are not waited for", virtualNodesAreLeftOut},
		step{"an agent may write only for its own node", agentsAreLimited},
		step{"killed in the middle of a write, the agent leaves pulls working", killedWhileWriting},
		step{"the kubelet follows its TLS profile", kubeletFollowsProfiles},
		step{"pulls fail again once the CA is taken out", func(t *testing.T) {
			setCAs(t, testca.New("other"))
			awaitCurrent(t)
			pullIsRefused(t, image)
			pullIsRefused(t, mirroredImage)
			containerdStillRuns(t)
		}},
		step{"a named registry keeps the mirrors of _default", func(t *testing.T) {
			setCAs(t, corp)
			put(t, certsD+"_default/hosts.toml", fmt.Sprintf("[host.\"https://%s\"]\n", mirror))
			editBundle(t, `{"nodes":{"registries":["named.test"]}}`)
			awaitCurrent(t)
			kubetest.Must(t, pull(t, "named.test/mirrored:1"))
			pullIsRefused(t, image)
			untouched(t)
			kubetest.Must(t, os.RemoveAll(certsD+"_default"))
		}},
		step{"a missing config_path is reported, and holds the taint", func(t *testing.T) {
			working := text(node.ContainerdConfig)
			put(t, node.ContainerdConfig, "version = 2\n")
			cluster.Kubectl(t, "taint", "node", node.Name, startupTaint+":NoSchedule")
			awaitReport(t, `"state":"Failed"`, "ConfigPathUnusable", `config_path = \"/etc/containerd/certs.d\"`)
			cluster.Kubectl(t, "wait", "trustbundle/default", "--for=jsonpath={.status.nodes.failed}=1", "--timeout", kubetest.Patience.String())
			cluster.AwaitEvent(t, "default", node.Name, "ConfigPathUnusable")
			kubetest.Must(t, kubetest.Contains(cluster.Kubectl(t, "get", "node", node.Name, "--output=jsonpath={.spec.taints}"), startupTaint))
			put(t, node.ContainerdConfig, working)
			editBundle(t, `{"nodes":{"registries":["*"]}}`)
			awaitCurrent(t)
		}},
		step{"cleanup gives their file back as it was", func(t *testing.T) {
			uninstallAndClean(t)
			untouched(t)
			if left := leftovers(); left != "" {
				t.Errorf("left on the node: %s", left)
			}
			cluster.Kubectl(t, "taint", "node", node.Name, "CriticalAddonsOnly-")
		}},
	)
}

func virtualNodesAreLeftOut(t *testing.T) {
	// The ordinary node comes last, so that its counts show that the others have been seen.
	for i, label := range [][2]string{{"eks.amazonaws.com/compute-type", "fargate"}, {"type", "virtual-kubelet"}, {"type", "ordinary"}} {
		labels := map[string]string{corev1.LabelOSStable: "linux", "made-up": "true", label[0]: label[1]}
		kubetest.Must(t, cluster.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("made-up-", i), Labels: labels}}))
	}
	pods := func() string {
		return cluster.Kubectl(t, "get", "pods", "--namespace", kubetest.Release, "--output=jsonpath={..matchFields[*].values}")
	}
	kubetest.Eventually(t, func() error { return kubetest.Contains(pods(), "made-up-2") })
	if got := pods(); strings.Count(got, "made-up") != 1 {
		t.Errorf("there are agents for %s", got)
	}
	cluster.AwaitStatus(t, "default", `"nodes":{"current":1,"pending":1,"failed":0}`)
	cluster.Kubectl(t, "delete", "nodes", "--selector=made-up")
	cluster.Kubectl(t, "delete", "pods", "--namespace", kubetest.Release, "--field-selector=status.phase=Pending", "--force")
}
